-- All completions of a prompt got the same reward, so the prompt gave no gradient. Older logs lack that share, but a
-- reward_std of 0 shows that it was all of them. Tinker logs the share of the other prompts.
-- Grain: one row per run that logs such a share, or a reward_std that ends at 0.
with shares as (
    select * from _training_series
    where
        metric in ('frac_reward_zero_std', 'env/all/by_group/frac_mixed')
        or (metric = 'reward_std' and tail_mean = 0 and (window_points >= 3 or max_value = 0))
    qualify row_number() over (partition by run_id order by metric) = 1
),

-- With these settings TRL tests whole batches. A high share still holds for the prompts, but a low one says nothing.
by_batch as (
    select run_id from params
    where
        param in ('scale_rewards', 'multi_objective_aggregation') and value_text in ('batch', 'normalize_then_sum')
),

curves as (
    select
        shares.*,
        zero_variance_groups_info_share,
        zero_variance_groups_share,
        metric like '%mixed' as is_inverse,
        if(metric = 'reward_std', 1, abs(is_inverse::int - recent_mean)) as recent_share,
        if(metric = 'reward_std', if(max_value = 0, 1, null), abs(is_inverse::int - mean_value)) as whole_share,
        case
            when learns_without_reward or (has_teacher and whole_share = 1) then 'not_applicable'
            when points < min_points then 'too_short'
            when least(coalesce(whole_share, 0), recent_share) >= zero_variance_groups_critical_share then 'critical'
            when recent_share >= zero_variance_groups_share then 'warning'
            when recent_share >= zero_variance_groups_info_share then 'info'
            when shares.run_id in (select run_id from by_batch) then 'not_logged'
            else 'ok'
        end as verdict
    from shares
    inner join _checked_runs as checked on shares.run_id = checked.run_id
    cross join _thresholds
),

suspects as (
    select *, if(verdict = 'info', zero_variance_groups_info_share, zero_variance_groups_share) as onset_level
    from curves
    where _severity_rank(verdict) > 0
),

onsets as (
    select stretches.run_id, min(stretches.step_at_level) as step
    from _stretches('suspects', 'frac_reward_zero_std') as stretches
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
    coalesce(step, if(metric = 'frac_reward_zero_std', step_at_max, step_at_min)) as step,
    recent_share as observed,
    whole_share as baseline,
    concat_ws(
        ', and ',
        _percent(whole_share) || ' over the whole run',
        case
            when recent_share is distinct from whole_share then _percent(recent_share) || ' in the last tenth'
            when metric = 'frac_reward_zero_std' and abs(tail_mean - whole_share) >= 0.2
                then _percent(tail_mean) || ' in the last tenth'
        end
    ) as shares,
    'Prompts whose completions all got the same reward: ' || shares || '.' as evidence,
    'Check the reward function, drop prompts that are always or never solved, '
    || 'or raise num_generations.' as advice
from curves
left join onsets on curves.run_id = onsets.run_id
