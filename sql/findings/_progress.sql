-- Whether each run's objective has improved: from its first tenth to its last, in a drop right at the start, in its
-- trend, or in an evaluation. A loss must also have fallen by a share of its level, as on a smooth curve any drift is
-- many standard errors.
-- Grain: one row per run that logs its objective.
with curves as (
    select
        *,
        direction * (tail_mean - head_mean) as gain,
        if(metric = 'loss', no_learning_loss_share * abs(head_mean), 0) as least_gain,
        not was_redefined and (
            coalesce(gain > no_learning_standard_errors * change_error and gain > least_gain, false)
            or coalesce(
                metric = 'loss' and first_value - tail_mean > 3 * least(std_value, 2 * tail_std)
                and first_value > 1.1 * tail_mean, false
            )
        ) as has_gained
    from _objectives cross join _thresholds
),

-- Of the objective in training, and of the reward or accuracy in each evaluation.
trends as (
    select
        metrics.run_id,
        metrics.split = 'train' as is_training,
        count(*) as trend_points,
        corr(if(metrics.metric = 'loss', -1, 1) * least(greatest(value, -1e100), 1e100), step) as correlation,
        correlation * sqrt(12) * stddev_pop(least(greatest(value, -1e100), 1e100)) as rise,
        isfinite(correlation)
        and rise > max(if(metrics.split = 'train', least_gain, 0)) + if(is_training, 0, 0.01 * abs(avg(value)))
        -- A handful of evaluations line up by chance more easily.
        and correlation * sqrt(greatest(trend_points - 2, 0)) > sqrt(greatest(1 - correlation * correlation, 0))
        * max(no_learning_standard_errors) * if(is_training, 1, 1 + 4 / trend_points) as rises
    from metrics
    inner join curves on metrics.run_id = curves.run_id
    where
        metrics.metric in ('accuracy', 'loss', 'reward') and value is not null and not has_gained
        and step >= if(was_redefined, first_step, step)
        and if(metrics.split = 'train', metrics.metric = curves.metric, metrics.metric != 'loss')
    group by metrics.run_id, metrics.split, metrics.dataset, metrics.metric
),

signs as (
    select run_id, rises as improved, if(is_training, trend_points, null) as trend_points, 0 as evaluations
    from trends
    union all
    select
        run_id,
        tail_mean < (1 - no_learning_loss_share) * greatest(head_mean, first_value) as improved,
        null as trend_points,
        points as evaluations
    from _checked_series cross join _thresholds
    where split in ('eval', 'test') and metric = 'loss' and better = 'min'
    union all
    select
        run_id,
        direction * (tail_mean - head_mean) > case
            when points < 5 then 0.1 * abs(head_mean)
            when metric not in ('accuracy', 'reward') then greatest(0.01 * abs(head_mean), 2.5 * std_value)
        end as improved,
        null as trend_points,
        points as evaluations
    from _held_out_scores
    where metric not like 'rewards/%/mean'
),

summed as (
    select run_id, bool_or(improved) as improved, max(trend_points) as trend_points, max(evaluations) as evaluations
    from signs
    group by run_id
)

select
    curves.*,
    has_gained or coalesce(improved, false) as has_improved,
    coalesce(trend_points, finite_points) as judged_points,
    coalesce(evaluations, 0) as evaluations
from curves
left join summed on curves.run_id = summed.run_id
