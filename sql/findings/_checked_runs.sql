-- What the health checks need to know of a run.
-- Grain: one row per run.
with logged as (
    select
        run_id,
        -- The rewards of chosen and rejected replies are those of DPO and its like, which minimize a loss.
        bool_or(contains(metric, 'reward') and not regexp_matches(metric, 'chosen|reject|margin|accuracies'))
            as has_reward,
        bool_or(contains(metric, 'teacher')) as has_teacher,
        bool_or(split = 'train' and metric = 'loss') as has_loss,
        max(if(split = 'train' and metric = 'grad_norm', mean_value, null)) as mean_grad_norm,
        bool_or(split = 'train' and metric = 'reward' and min_value = max_value and points > 1) as reward_is_constant
    from _checked_series
    group by run_id
)

select
    runs.run_id,
    runs.name,
    runs.trainer,
    runs.status,
    runs.steps_done,
    runs.steps_planned,
    coalesce(
        runs.trainer in ('grpo', 'rloo', 'ppo', 'online_dpo', 'verl', 'openrlhf', 'sb3'), logged.has_reward, false
    ) as is_rl,
    logged.has_loss,
    logged.has_teacher,
    logged.mean_grad_norm,
    -- Distillation in a GRPO trainer, say. A KL penalty alone leaves far smaller gradients than this.
    coalesce(logged.reward_is_constant and logged.mean_grad_norm > 1e-3, false) as learns_without_reward
from runs
left join logged on runs.run_id = logged.run_id
