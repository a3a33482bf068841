-- The KL per token from the reference model has grown to a high level. Growth alone means nothing, as it starts at 0.
-- Grain: one row per reinforcement learning run that logs kl. Some trainers log a constant 0 when they compute none.
with curves as (
    select * from _training_series cross join _thresholds
    where
        metric in ('kl', 'actor/kl_loss') and (min_value != 0 or max_value != 0)
        and run_id in (select run_id from _checked_runs where is_rl)
    qualify row_number() over (partition by run_id order by metric desc) = 1
),

suspects as (
    select *, kl_blowup_level as onset_level from curves
    where points >= min_points and max_value >= least(kl_blowup_level, kl_blowup_critical_level)
),

stretches as (
    select
        *,
        -- A level counts once it has held for two stretches in a row, or to the end.
        least(median_value, lead(median_value) over (partition by run_id order by from_step)) as held
    from _stretches('suspects', 'kl', other_name := 'actor/kl_loss')
),

levels as (
    select
        run_id,
        arg_min(median_value, from_step) as opening,
        -- The lowest of the last three points shows a rise that is too recent to move a median.
        greatest(arg_max(median_value, from_step), min(closing_min)) as final,
        greatest(max(held), min(closing_min)) as highest,
        min(if(held >= kl_blowup_level, step_at_level, null)) as high_step,
        arg_max(step_at_level, from_step) as recent_step
    from stretches cross join _thresholds
    group by run_id
),

judged as (
    select
        curves.*,
        levels.* exclude (run_id),
        -- A KL that is high from the first point has not grown: training began away from the reference.
        least(opening, first_value) as start,
        case
            when points < min_points then 'too_short'
            when final >= greatest(kl_blowup_critical_level, kl_blowup_factor * start) then 'critical'
            when highest >= greatest(kl_blowup_level, kl_blowup_factor * start) then 'warning'
            when start is not null and max_value >= greatest(kl_blowup_critical_level, kl_blowup_factor * highest)
                then 'info'
            -- Some versions of verl log it scaled down, so a low value says nothing.
            when metric != 'kl' then 'not_logged'
            else 'ok'
        end as verdict
    from curves
    left join levels on curves.run_id = levels.run_id
)

select
    run_id,
    verdict,
    split,
    dataset,
    metric,
    if(verdict = 'info', step_at_max, coalesce(high_step, recent_step, step_at_max)) as step,
    if(verdict = 'info', max_value, highest) as observed,
    start as baseline,
    format(
        '{} began at {}, {} {} at step {}, {}and ends near {}.',
        metric, _figure(start), if(verdict = 'info', 'briefly reached', 'passed'),
        _figure(if(verdict = 'info', max_value, kl_blowup_level)), step,
        if(verdict != 'info' and highest > 1.1 * final, format('rose to about {} ', _figure(highest)), ''),
        _figure(final)
    ) as evidence,
    if(
        verdict = 'info',
        'A single unlikely token can do this. If it recurs, lower the learning rate.',
        'The policy is far from its reference. Raise beta or lower the learning rate, and read some completions.'
    ) as advice
from judged
