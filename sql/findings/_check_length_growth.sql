-- Completions grew much longer, by more than noise. That is expected of a model that learns to reason, so it is only
-- info while the reward rose too and the growth stays under twice the threshold.
-- Grain: one row per run that logs completions/mean_length.
with gainers as (
    select run_id from _training_series where metric = 'reward' and tail_mean - head_mean > 2 * change_error
),

curves as (
    select
        lengths.*,
        _thresholds.length_growth_factor,
        gainers.run_id is not null as reward_rose,
        case
            when points < 2 * min_points then 'too_short'
            when head_mean <= 0 or tail_mean < length_growth_factor * head_mean then 'ok'
            when tail_mean - head_mean < 4 * coalesce(change_error, 0) then 'ok'
            when reward_rose and tail_mean < 2 * length_growth_factor * head_mean then 'info'
            else 'warning'
        end as verdict
    from _training_series as lengths
    left join gainers on lengths.run_id = gainers.run_id
    cross join _thresholds
    where metric = 'completions/mean_length'
),

suspects as (
    select *, length_growth_factor * head_mean as onset_level from curves where _severity_rank(verdict) > 0
),

onsets as (
    select stretches.run_id, min(stretches.step_at_level) as step
    from _stretches('suspects', 'completions/mean_length') as stretches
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
    coalesce(step, step_at_max) as step,
    tail_mean as observed,
    head_mean as baseline,
    format(
        'Completions grew from {} to {} tokens, {} times as long, {}.',
        _figure(head_mean), _figure(tail_mean), _figure(tail_mean / head_mean),
        if(reward_rose, 'while the reward rose', 'with no clear gain in reward')
    ) as evidence,
    'Read some late completions for padding or repetition. If the reward favours length, add a length penalty.'
        as advice
from curves
left join onsets on curves.run_id = onsets.run_id
