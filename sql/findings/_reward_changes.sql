-- Reward functions that began or ceased to be logged in mid-run.
-- Grain: one row per run, function and change.
with rewards as (
    select
        run_id,
        metric,
        first_step,
        last_step,
        if(points > 1, spacing, null) as own_spacing,
        min(first_step) over run as run_first_step,
        max(last_step) over run as run_last_step,
        arg_max(spacing, points) over run as run_spacing
    from _checked_series
    where split = 'train' and (metric = 'reward' or metric like 'rewards/%/mean')
    window run as (partition by run_id)
),

functions as (
    select
        *,
        -- A function that scores only some batches has gaps of its own, so its absence must last longer to count.
        if(own_spacing > 1.2 * run_spacing, 10 * own_spacing, 2.5 * run_spacing) as least_absence
    from rewards
    where metric != 'reward'
)

select run_id, metric, 'starts' as change, first_step as step
from functions
where first_step - least_absence > run_first_step
union all
select run_id, metric, 'stops' as change, (last_step + run_spacing)::bigint as step
from functions
where last_step + least_absence < run_last_step
