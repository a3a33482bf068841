-- Many completions are cut off at the length limit, so they are scored without their answer.
-- Grain: one row per run that logs completions/clipped_ratio.
with curves as (
    select
        *,
        case
            when points < 3 then 'too_short'
            when recent_mean >= truncation_critical_share then 'critical'
            when recent_mean >= truncation_share then 'warning'
            when mean_value >= truncation_share then 'info'
            -- TRL 0.18.0 and 0.18.1 log too low a share on several GPUs, often a negative one.
            when min_value < 0 then 'not_logged'
            else 'ok'
        end as verdict
    from _training_series cross join _thresholds
    where metric = 'completions/clipped_ratio'
),

suspects as (
    select * from curves where _severity_rank(verdict) > 0
),

onsets as (
    select run_id, min(from_step) as step
    from _stretches('suspects', 'completions/clipped_ratio') cross join _thresholds
    where mean_value >= least(truncation_share, truncation_critical_share)
    group by run_id
)

select
    curves.run_id,
    verdict,
    split,
    dataset,
    metric,
    coalesce(step, step_at_max) as step,
    recent_mean as observed,
    mean_value as baseline,
    format(
        '{} of completions were cut off at the length limit{}.',
        _percent(mean_value),
        if(recent_mean = mean_value, '', format(', and {} in the last tenth', _percent(tail_mean)))
    ) as evidence,
    'Raise max_completion_length, and check that the model emits the end token that the trainer waits for.' as advice
from curves
left join onsets on curves.run_id = onsets.run_id
