-- The curve that each run is meant to improve: the reward in reinforcement learning, else the training loss.
-- first_step is moved up to the last change of reward functions, since earlier rewards are on another scale.
-- Grain: one row per run that logs it.
with changes as (
    select run_id, max(step) as step from _reward_changes group by run_id
)

select
    curves.* exclude (first_step),
    coalesce(changes.step, curves.first_step) as first_step,
    changes.step is not null as was_redefined,
    -- Multiplied by this, higher is better.
    if(curves.metric = 'reward', 1, -1) as direction
from _training_series as curves
inner join _checked_runs as checked on curves.run_id = checked.run_id
left join changes on curves.run_id = changes.run_id
where curves.metric in ('loss', 'reward') and checked.is_rl = (curves.metric = 'reward') and curves.better is not null
