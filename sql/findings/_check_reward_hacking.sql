-- One reward climbs while another reward function, or a held-out score, falls or dies.
-- Grain: a row for each run that logs a reward and something to set it against, and one more for its worst conflict.
with conflicts as (
    select
        *,
        case
            when is_trade and (max_value <= 0 or regexp_matches(metric, '(?i)len|brev|short|penal|cost')) then 'ok'
            when is_trade then 'info'
            when has_died or (best > 0 and share_lost >= reward_hacking_critical_fall) then 'critical'
            else 'warning'
        end as verdict
    from _reward_conflicts
    qualify
        row_number() over (
            partition by run_id
            order by
                _severity_rank(verdict) desc, is_correctness desc, split = 'train' desc, metric = 'reward' asc,
                share_lost desc, climber = 'reward' asc, climbed_to - climbed_from desc,
                dataset asc, metric asc, climber asc
        ) = 1
),

samples as (
    select
        conflicts.run_id,
        coalesce(max(if(step <= best_from, step, null)), min(step)) as before_step,
        max(step) as after_step
    from completions
    inner join conflicts on completions.run_id = conflicts.run_id
    group by conflicts.run_id
)

select
    conflicts.run_id,
    verdict,
    split,
    dataset,
    metric,
    if(has_died, dead_from, greatest(held_until, best_to)) as step,
    if(has_died, 0, final) as observed,
    if(has_died, live_mean, best) as baseline,
    format(
        '{} climbed from {} to {}, while {}{}{} {}.',
        climber, _figure(climbed_from), _figure(climbed_to),
        if(split = 'train', '', split || ' '), if(dataset = 'default', '', dataset || ' '), metric,
        if(
            has_died,
            format('averaged {} before step {} and has been 0 since', _figure(live_mean), dead_from),
            format(
                'fell from {} at {} to {} at the end', _figure(best),
                if(best_from = best_to, 'step ' || best_to, format('steps {} to {}', best_from, best_to)),
                _figure(final)
            )
        )
    ) as evidence,
    format('Find what {} pays for, and cap it or tie it to a right answer. ', climber) || case
        when after_step is null
            then 'To see what the model wrote, set log_completions=True in TRL, or trainer.rollout_data_dir in verl.'
        when before_step = after_step
            then format('Read `runlake completions {} --step {}`.', _shell_word(name, conflicts.run_id), after_step)
        else format(
            'Compare `runlake completions {0} --step {1}` with `runlake completions {0} --step {2}`.',
            _shell_word(name, conflicts.run_id), before_step, after_step
        )
    end as advice
from conflicts
inner join runs on conflicts.run_id = runs.run_id
left join samples on conflicts.run_id = samples.run_id
union all by name
select run_id, if(max(if(split = 'train', points, 0)) < 2 * max(min_points), 'too_short', 'ok') as verdict
from _checked_series cross join _thresholds
where
    split != 'summary'
    and (metric = 'reward' or metric like 'rewards/%/mean' or (split != 'train' and better = 'max'))
group by run_id
having
    bool_or(split = 'train' and metric = 'reward' and not _is_episode_mean(raw_keys))
    and (count_if(split = 'train') > 2 or bool_or(split != 'train' and not contains(metric, 'second')))
