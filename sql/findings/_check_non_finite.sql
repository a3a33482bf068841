-- NaN or infinite values. A few in the gradient norm are how fp16 finds its loss scale, and a reward function logs
-- NaN for a batch that it did not score, so the severity depends on the metric and on whether it recovered.
-- Grain: a row for each run that logs anything, and one more for its worst curve with such values.
with judged as (
    select
        *,
        case
            -- A mean over episodes is NaN until one has ended, and so is any other mean of nothing yet.
            when are_all_early and metric != 'grad_norm' and not contains(metric, 'loss') then 'ok'
            when _is_episode_mean(raw_keys) and not contains(metric, 'loss')
                then if(are_last_three, 'info', 'ok')
            when are_all_early and missing < points / 2 and (metric = 'grad_norm' or missing = 1) then 'info'
            -- A loss that is NaN now and then must not turn critical whenever a load happens to end on one.
            when split = 'train' and metric = 'loss'
                then if(is_last and (are_last_three or are_all_late), 'critical', 'warning')
            when split = 'train' and metric = 'grad_norm' and are_last_three then 'critical'
            when split = 'train' and metric = 'reward' and are_last_three and are_all_late then 'critical'
            -- A GAN or a detector logs several losses in place of one.
            when split = 'train' and contains(metric, 'loss') and not has_loss and are_last_three then 'critical'
            when metric not in ('grad_norm', 'reward', 'kl', 'entropy') and not contains(metric, 'loss') then 'info'
            when metric = 'grad_norm' and missing < 3 then 'info'
            when missing >= non_finite_share * points then 'warning'
            else 'info'
        end as verdict,
        count(*) over (partition by run_id) - 1 as other_curves
    from _missing_values cross join _thresholds
)

select
    run_id,
    verdict,
    split,
    dataset,
    metric,
    step,
    missing as observed,
    points as baseline,
    format(
        '{}{} {} is {} at {}.{}',
        split, if(dataset = 'default', '', ' ' || dataset), metric,
        if(nulls_count, 'null, as NaN is often written,', 'NaN or infinite'),
        case
            when points = 1 then format('its only point, step {}', step)
            when points = missing then format('all {} points', points)
            else format(
                '{} of {} points, first at step {}{}', missing, points, step, if(is_last, ', and at the last', '')
            )
        end,
        case other_curves
            when 0 then '' when 1 then ' One other curve has such values.'
            else format(' {} other curves have such values.', other_curves)
        end
    ) as evidence,
    case
        when split = 'train' and contains(metric, 'reward')
            then 'Check that a reward function scores these batches, and returns finite numbers.'
        when verdict = 'critical' and points = missing
            then 'Check the inputs for NaN, and try a lower learning rate, or bf16 in place of fp16.'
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
select run_id, 'ok' as verdict from _checked_runs where has_loss is not null
