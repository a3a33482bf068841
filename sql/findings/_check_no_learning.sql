-- The reward or loss improved by no more than its noise: neither from its first tenth to its last, nor in its trend,
-- nor in a drop right at the start, and no evaluation improved either.
-- Grain: one row per run that logs its objective.
with curves as (
    select
        *,
        direction * (tail_mean - head_mean) as gain,
        coalesce(mean_grad_norm = 0, false) as has_no_gradient,
        not was_redefined and window_points >= 3 and (
            gain > no_learning_standard_errors * change_error
            or (
                metric = 'loss' and first_value - tail_mean > 3 * least(std_value, 2 * tail_std)
                and first_value > 1.1 * tail_mean
            )
        ) as has_gained
    from _objectives cross join _thresholds
),

trends as (
    select
        metrics.run_id,
        count(*) as trend_points,
        corr(curves.direction * least(greatest(metrics.value, -1e100), 1e100), metrics.step) as correlation
    from metrics
    inner join curves on metrics.run_id = curves.run_id and metrics.metric = curves.metric
    where
        metrics.metric in ('loss', 'reward') and metrics.split = 'train' and metrics.value is not null
        and not curves.has_gained and curves.min_value < curves.max_value and metrics.step >= curves.first_step
    group by metrics.run_id
),

judged as (
    select
        curves.*,
        case
            when points < min_points then 'too_short'
            when has_no_gradient then 'critical'
            when learns_without_reward then 'info'
            when has_gained then 'ok'
            when
                isfinite(correlation) and correlation * sqrt(greatest(trend_points - 2, 0))
                > no_learning_standard_errors * sqrt(greatest(1 - correlation * correlation, 0)) then 'ok'
            when
                curves.run_id in (
                    select run_id from _checked_series
                    where split = 'eval' and metric = 'loss' and better = 'min' and tail_mean < 0.99 * head_mean
                ) then 'ok'
            when coalesce(trend_points, points) < 2 * min_points then 'too_short'
            -- A real gain may not show yet: early in a run, with few points, or under much noise.
            when gain > greatest(change_error, 0.1 * abs(head_mean)) then 'info'
            when points < 5 * min_points or (status != 'finished' and steps_done < 0.2 * steps_planned) then 'info'
            else 'warning'
        end as verdict
    from curves
    left join trends on curves.run_id = trends.run_id
)

select
    run_id,
    verdict,
    split,
    dataset,
    metric,
    last_step as step,
    tail_mean as observed,
    head_mean as baseline,
    case
        when has_no_gradient then format('grad_norm is 0 throughout, and {} averages {}.', metric, _figure(mean_value))
        when min_value = max_value then format('{} is {} at all {} points.', metric, _figure(min_value), points)
        when was_redefined then format('reward shows no upward trend since it was redefined at step {}.', first_step)
        else format(
            '{} went from {} in the first tenth to {} in the last, a change of {} with a standard error of {}.',
            metric, _figure(head_mean), _figure(tail_mean), _figure(tail_mean - head_mean), _figure(change_error)
        )
    end || if(learns_without_reward, format(' Yet grad_norm averages {}.', _figure(mean_grad_norm)), '') as evidence,
    case
        when learns_without_reward
            then 'Something else drives training, such as distillation. If not, check the reward function.'
        when has_no_gradient and metric = 'loss' then 'Check that some labels are unmasked and some weights trainable.'
        when metric = 'loss' then 'Try a higher learning rate, and check the labels and which weights are trainable.'
        else 'Check that the reward tells better completions from worse, then try a higher learning rate.'
    end as advice
from judged
