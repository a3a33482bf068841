-- Completions grew much longer, by more than noise. That is expected of a model that learns to reason, so it is only
-- info while the reward rose too and the growth stays under twice the threshold.
-- Grain: one row per run that logs completions/mean_length.
with gainers as (
    select run_id from _training_series
    where metric = 'reward' and (tail_mean - head_mean > 2 * change_error or tail_mean - first_value > 3 * std_value)
),

curves as (
    select
        lengths.*,
        _thresholds.length_growth_factor,
        gainers.run_id is not null as reward_rose,
        -- Growth that is under way within the first tenth would pass for noise there.
        window_points >= 3 and head_std > 3 * tail_std and first_value < head_mean - head_std / 2
        and tail_mean > head_mean + change_error as grew_at_once,
        if(grew_at_once, first_value, head_mean) as opening,
        case
            when points < 2 * min_points then 'too_short'
            when opening <= 0 or tail_mean < length_growth_factor * opening then 'ok'
            when tail_mean - opening < 4 * coalesce(if(grew_at_once, tail_std, change_error), 0) then 'ok'
            when reward_rose and tail_mean < 2 * length_growth_factor * opening then 'info'
            else 'warning'
        end as verdict
    from _training_series as lengths
    left join gainers on lengths.run_id = gainers.run_id
    cross join _thresholds
    where metric = 'completions/mean_length'
),

suspects as (
    select *, length_growth_factor * opening as onset_level from curves where _severity_rank(verdict) > 0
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
    opening as baseline,
    format(
        'Completions grew from {} to {} tokens, {} times as long, {}.',
        _figure(opening), _figure(tail_mean), _figure(tail_mean / opening),
        if(reward_rose, 'while the reward rose', 'with no clear gain in reward')
    ) as evidence,
    'Read some late completions for padding or repetition. If the reward favours length, add a length penalty.'
        as advice
from curves
left join onsets on curves.run_id = onsets.run_id
