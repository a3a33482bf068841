-- Reward functions that began or ceased to give rewards in mid-run.
-- Grain: one row per run, function and change.
with curves as (
    select * from _checked_series
    where split = 'train' and (metric = 'reward' or metric like 'rewards/%/mean') and window_points > 0
),

-- TRL logs NaN or null for a function that scored nothing.
scored as (
    select metrics.run_id, metrics.metric, min(step) as first_step, max(step) as last_step, count(*) as points
    from metrics
    inner join curves on metrics.run_id = curves.run_id and metrics.metric = curves.metric
    where
        metrics.metric like 'reward%' and metrics.split = 'train' and value is not null
        and (non_finite_points > 0 or curves.points > 10 * window_points + 9)
    group by all
),

extents as (
    select
        curves.run_id,
        curves.metric,
        coalesce(scored.first_step, curves.first_step) as first_step,
        coalesce(scored.last_step, curves.last_step) as last_step,
        coalesce(scored.points, curves.points) as points,
        coalesce((scored.last_step::double - scored.first_step) / nullif(scored.points - 1, 0), spacing) as spacing
    from curves
    left join scored on curves.run_id = scored.run_id and curves.metric = scored.metric
),

rewards as (
    select
        run_id,
        metric,
        first_step,
        last_step,
        if(points > 1, spacing, null) as own_spacing,
        min(first_step) over run as run_first_step,
        max(last_step) over run as run_last_step,
        arg_max(spacing, points) over run as run_spacing
    from extents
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
