-- NaN or infinite values. A few in the gradient norm are how fp16 finds its loss scale, and a reward function logs
-- NaN for a batch that it did not score, so the severity depends on the metric and on whether it recovered.
-- Grain: one row per run that logs anything.
with affected as (
    select
        curves.run_id,
        curves.split,
        curves.dataset,
        curves.metric,
        curves.points,
        curves.non_finite_points,
        min(metrics.step) as step,
        max(metrics.step) = max(curves.last_step) as is_last,
        count_if(metrics.step > curves.last_step - 2.5 * curves.spacing) >= 3 as are_last_three,
        min(metrics.step) > max(curves.last_step - 1.5 * curves.non_finite_points * curves.spacing) as are_all_late
    from metrics
    inner join _checked_series as curves
        on
            metrics.run_id = curves.run_id and metrics.split = curves.split
            and metrics.dataset = curves.dataset and metrics.metric = curves.metric
    where curves.non_finite_points > 0 and metrics.non_finite is not null
    group by all
),

judged as (
    select
        affected.*,
        case
            -- A loss that is NaN now and then must not turn critical whenever a load happens to end on one.
            when split = 'train' and metric = 'loss'
                then if(is_last and (are_last_three or are_all_late), 'critical', 'warning')
            when split = 'train' and metric = 'grad_norm' and are_last_three then 'critical'
            -- A GAN or a detector logs several losses in place of one.
            when split = 'train' and contains(metric, 'loss') and not has_loss and are_last_three then 'critical'
            when metric not in ('grad_norm', 'reward', 'kl', 'entropy') and not contains(metric, 'loss') then 'info'
            when metric = 'grad_norm' and non_finite_points < 3 then 'info'
            when non_finite_points >= non_finite_share * points then 'warning'
            else 'info'
        end as verdict,
        count(*) over (partition by affected.run_id) - 1 as other_curves
    from affected
    inner join _checked_runs as checked on affected.run_id = checked.run_id
    cross join _thresholds
)

select
    run_id,
    verdict,
    split,
    dataset,
    metric,
    step,
    non_finite_points as observed,
    points as baseline,
    format(
        '{}{} {} is NaN or infinite at {}.{}',
        split, if(dataset = 'default', '', ' ' || dataset), metric,
        case
            when points = 1 then format('its only point, step {}', step)
            when points = non_finite_points then format('all {} points', points)
            else format(
                '{} of {} points, first at step {}{}', non_finite_points, points, step,
                if(is_last, ', and at the last', '')
            )
        end,
        case other_curves
            when 0 then '' when 1 then ' One other curve has such values.'
            else format(' {} other curves have such values.', other_curves)
        end
    ) as evidence,
    case
        when verdict = 'critical'
            then 'Resume from a checkpoint before that step with a lower learning rate, or bf16 in place of fp16.'
        when metric = 'grad_norm' then 'fp16 skips such steps while it finds its loss scale. If they recur, use bf16.'
        when split != 'train' then 'Look for evaluation batches with no labels, or groups of one completion.'
        else 'Look for batches that are empty or fully masked, a division by zero, or fp16 overflow.'
    end as advice
from judged
qualify
    row_number() over (
        partition by run_id
        order by _severity_rank(verdict) desc, split = 'train' desc, step asc, dataset asc, metric asc
    ) = 1
union all by name
select run_id, 'ok' as verdict
from _checked_series
group by run_id
having sum(non_finite_points) = 0
