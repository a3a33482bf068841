-- The reward or loss improved by no more than its noise, or by next to nothing, and no evaluation improved either.
-- Grain: one row per run that logs its objective, or whose loss is stuck.
with judged as (
    select
        checked.run_id,
        checked.mean_grad_norm,
        checked.learns_without_reward,
        curves.* exclude (run_id),
        stuck.* exclude (run_id),
        coalesce(checked.mean_grad_norm = 0, false) as has_no_gradient,
        coalesce(checked.status != 'finished' and checked.steps_done < 0.2 * checked.steps_planned, false) as is_early,
        case
            when has_no_gradient and finite_points >= min_points then 'critical'
            when is_guessing or (stuck.run_id is not null and not coalesce(has_improved, false))
                then if(is_early, 'info', 'warning')
            when finite_points < min_points then 'too_short'
            when checked.has_teacher and min_value = max_value then 'not_applicable'
            when checked.learns_without_reward then 'info'
            when has_improved then 'ok'
            when judged_points < 2 * min_points then 'too_short'
            -- A sizeable gain that noise could explain needs more points to be told from none.
            when gain > greatest(change_error, 0.1 * abs(head_mean)) then 'too_short'
            when is_early or (judged_points < 5 * min_points and evaluations < 3) then 'info'
            else 'warning'
        end as verdict
    from _checked_runs as checked
    left join _progress as curves on checked.run_id = curves.run_id
    left join _stuck_losses as stuck on checked.run_id = stuck.run_id and not checked.is_rl
    where curves.run_id is not null or stuck.run_id is not null
)

select
    run_id,
    verdict,
    coalesce(stuck_split, split) as split,
    coalesce(stuck_dataset, dataset) as dataset,
    coalesce(metric, 'loss') as metric,
    coalesce(stuck_step, last_step) as step,
    coalesce(stuck_tail, tail_mean) as observed,
    coalesce(stuck_head, head_mean) as baseline,
    case
        when has_no_gradient and metric is not null
            then format('grad_norm is 0 throughout, and {} averages {}.', metric, _figure(mean_value))
        when stuck_evidence is not null then stuck_evidence
        when min_value = max_value then format('{} is {} at all {} points.', metric, _figure(min_value), judged_points)
        when was_redefined then format('reward shows no upward trend since it was redefined at step {}.', first_step)
        else format(
            '{} went from {} in the first tenth to {} in the last, a change of {} with a standard error of {}: {}.',
            metric, _figure(head_mean), _figure(tail_mean), _figure(tail_mean - head_mean), _figure(change_error),
            case
                when -gain > no_learning_standard_errors * change_error then 'it got worse'
                when gain > no_learning_standard_errors * change_error
                    then format('that is only {}% of its level', _figure(100 * gain / abs(head_mean)))
                else 'noise can explain that'
            end
        )
    end || if(learns_without_reward, format(' Yet grad_norm averages {}.', _figure(mean_grad_norm)), '') as evidence,
    case
        when learns_without_reward
            then 'Something else drives training, such as distillation. If not, check the reward function.'
        when metric = 'reward'
            then 'Check that the reward tells better completions from worse, then try a higher learning rate.'
        when has_no_gradient then 'Check that some labels are unmasked and some weights trainable.'
        when is_guessing then 'Check the labels. Too high a learning rate can also leave a model that only guesses.'
        else 'Try a higher learning rate, and check the labels and which weights are trainable.'
    end as advice
from judged
