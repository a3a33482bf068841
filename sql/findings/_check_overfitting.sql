-- The last two evaluations are clearly worse than the best, while training went on improving. It is only info where
-- a score such as accuracy held up: the loss also rises when a model merely grows more confident.
-- Grain: one row per run and evaluation set with the run's objective.
with curves as (
    select
        evals.*,
        training.direction,
        training.head_mean as training_head,
        training.tail_mean as training_tail,
        if(direction > 0, evals.max_value, evals.min_value) as best,
        if(direction > 0, evals.step_at_max, evals.step_at_min) as best_step,
        -- A rise is small against the best value, or against all that the run had gained before it.
        -- A reward is sampled, so it must fall twice as far, and beyond its spread among the last evaluations.
        greatest(
            if(direction > 0, 2, 1) * overfitting_worsening * greatest(abs(best), abs(best - evals.first_value) / 2),
            if(direction > 0 and evals.window_points >= 5, 3 * evals.tail_std, 0)
        ) as margin,
        not training.was_redefined and direction * (training_tail - training_head) > 0
        and if(direction > 0, training.step_at_max, training.step_at_min) > best_step
        and direction * (best - evals.last_value) > margin as is_suspect
    from _checked_series as evals
    inner join _objectives as training on evals.run_id = training.run_id and evals.metric = training.metric
    cross join _thresholds
    where evals.split = 'eval' and evals.window_points > 0
),

evaluations as (
    select
        metrics.run_id,
        metrics.dataset,
        metrics.step,
        -- Higher is better in these.
        direction * value as level,
        direction * coalesce(lag(value) over curve, value) as level_before,
        abs(value - lag(value) over curve / 2 - lead(value) over curve / 2) as wobble
    from metrics
    inner join curves
        on metrics.run_id = curves.run_id and metrics.dataset = curves.dataset and metrics.metric = curves.metric
    where metrics.metric in ('loss', 'reward') and metrics.split = 'eval' and is_suspect and value is not null
    window curve as (partition by metrics.run_id, metrics.dataset order by metrics.step)
),

endings as (
    select
        run_id,
        dataset,
        -- Among many evaluations one will be lucky, so a level counts once it was held twice in a row.
        if(count(*) >= 6, max(least(level, level_before)), max(level)) as peak,
        arg_max(greatest(level, level_before), step) as final,
        if(count(*) >= 6, median(wobble), 0) as noise
    from evaluations
    group by run_id, dataset
),

scores as (
    select
        run_id,
        dataset,
        min(metric) as score,
        bool_and(if(direction > 0, last_value >= 0.98 * max_value, last_value <= 1.02 * min_value)) as held_up
    from _held_out_scores
    where split = 'eval' and points >= 3 and (metric not like 'reward%' or contains(metric, 'acc'))
    group by run_id, dataset
)

select
    curves.run_id,
    case
        when points < 3 then 'too_short'
        when peak - greatest(final, direction * tail_mean) > greatest(margin, 3 * noise)
            then if(held_up, 'info', 'warning')
        else 'ok'
    end as verdict,
    split,
    curves.dataset,
    metric,
    best_step as step,
    last_value as observed,
    best as baseline,
    format(
        'eval {}{} was best at step {} with {} and ends at {}, while training {} went from {} to {}.{}',
        if(curves.dataset = 'default', '', curves.dataset || ' '), metric, best_step, _figure(best),
        _figure(last_value), metric, _figure(training_head), _figure(training_tail),
        if(held_up, format(' Yet eval {} ends within 2% of its best.', score), '')
    ) as evidence,
    'Take the checkpoint nearest that step. Next time stop earlier, or add data or regularization.' as advice
from curves
left join endings on curves.run_id = endings.run_id and curves.dataset = endings.dataset
left join scores on curves.run_id = scores.run_id and curves.dataset = scores.dataset
