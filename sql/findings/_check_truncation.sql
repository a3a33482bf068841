-- Many completions are cut off at the length limit, so they are scored without their answer.
-- Grain: one row per run that logs completions/clipped_ratio, or verl's or OpenRLHF's share at the limit.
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
            -- ms-swift 3.2 counts only what is longer than the limit, which nothing is.
            when metric = 'response_clip_ratio' and max_value = 0 then 'not_logged'
            else 'ok'
        end as verdict
    from _training_series cross join _thresholds
    where metric in ('completions/clipped_ratio', 'response_length/clip_ratio', 'response_clip_ratio')
    qualify row_number() over (partition by run_id order by metric) = 1
),

suspects as (
    select *, least(truncation_share, truncation_critical_share) as onset_level
    from curves
    where _severity_rank(verdict) > 0
),

onsets as (
    select stretches.run_id, min(stretches.step_at_level) as step
    from _stretches('suspects', 'completions/clipped_ratio', other_name := 'response_length/clip_ratio') as stretches
    inner join suspects on stretches.run_id = suspects.run_id
    where stretches.mean_value >= suspects.onset_level
    group by stretches.run_id
)

select
    curves.run_id,
    verdict,
    split,
    dataset,
    metric,
    coalesce(step, if(first_value >= truncation_share, first_step, step_at_max)) as step,
    recent_mean as observed,
    mean_value as baseline,
    format(
        '{} of completions were cut off at the length limit{}.',
        _percent(mean_value),
        if(
            recent_mean = mean_value and abs(tail_mean - mean_value) < 0.2,
            '', format(', and {} in the last tenth', _percent(tail_mean))
        )
    ) as evidence,
    case
        when verdict = 'info' then 'The model has learned to end sooner. Check that its answers lost nothing by it.'
        -- More room would only serve a model that is paid for going on.
        when tail_mean > first_value + 0.1 and tail_mean > head_mean + 0.05
            then 'Completions grew into the limit. Read some: if they pad or repeat, fix the reward before all else.'
        else format(
            'Raise {}, and check that the model emits the end token that the trainer waits for.',
            case metric
                when 'completions/clipped_ratio' then 'max_completion_length'
                when 'response_length/clip_ratio' then 'data.max_response_length'
                else 'the length limit'
            end
        )
    end as advice
from curves
left join onsets on curves.run_id = onsets.run_id
