-- A policy's entropy fell to a small share of its opening level. Zeros are left out: TRL logs them for batches that
-- are fully masked, which takes cut-off completions. Entropy on given text, as in SFT, is meant to fall.
-- Grain: one row per reinforcement learning run that logs entropy.
with curves as (
    select
        *,
        tail_mean = 0 and window_points >= 3 and run_id not in (
            select cut.run_id from _training_series as cut
            where cut.metric = 'completions/clipped_ratio' and cut.tail_mean >= 0.8
        ) as is_gone
    from _training_series cross join _thresholds
    where metric = 'entropy' and max_value > 0 and run_id in (select run_id from _checked_runs where is_rl)
),

suspects as (
    select * from curves where points >= min_points and tail_mean < 1.5 * entropy_collapse_share * max_value
),

stretches as (
    select
        run_id,
        step_at_positive_min,
        positive_mean,
        arg_min(positive_mean, from_step) over run as opening,
        min(to_step) over run as opening_step,
        cume_dist() over (partition by run_id order by from_step) > 0.9 as is_tail
    from _stretches('suspects', 'entropy')
    where positive_mean is not null
    window run as (partition by run_id)
),

levels as (
    select
        run_id,
        max(opening) as opening,
        max(opening_step) as opening_step,
        avg(if(is_tail, positive_mean, null)) as last_level,
        min(if(positive_mean < entropy_collapse_share * opening, step_at_positive_min, null)) as low_step
    from stretches cross join _thresholds
    group by run_id
)

select
    curves.run_id,
    case
        when points < min_points then 'too_short'
        when is_gone and opening is not null then 'warning'
        -- A run stays collapsed until it has clearly recovered, or the finding would come and go as it grows.
        when low_step is not null and last_level < 1.5 * entropy_collapse_share * opening then 'warning'
        else 'ok'
    end as verdict,
    split,
    dataset,
    metric,
    coalesce(low_step, step_at_min) as step,
    if(is_gone, 0, last_level) as observed,
    opening as baseline,
    format(
        'entropy fell from {} to {}, which is {} of it. These are its means up to step {} and at the end. '
        || 'It was below {} by step {}.',
        _figure(opening), _figure(observed), _percent(observed / opening), opening_step,
        _percent(entropy_collapse_share), step
    ) as evidence,
    'The policy has almost stopped exploring. If the reward has stalled, raise epsilon_high or the temperature, '
    || 'or lower the learning rate.' as advice
from curves
left join levels on curves.run_id = levels.run_id
