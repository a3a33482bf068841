-- Each run's headline figures. Training figures are means over the last tenth of the curve, and evaluation
-- figures are the last value on the default dataset.
-- Grain: one row per run.
-- Columns:
-- loss: Training loss. A closing figure that stands in for it is the mean over the whole run.
-- eval_loss: Evaluation loss.
-- reward: Training reward. Rewards compare only between runs with the same reward functions.
-- reward_gain: reward less its mean over the first tenth.
-- eval_reward: Evaluation reward.
-- eval_accuracy: Evaluation accuracy.
-- kl: Divergence from the reference model.
-- entropy: Entropy of the model's predictions.
-- completion_length: Mean tokens in a completion.
-- runtime_seconds: Training time, summed over launches: as each stated it, else by its logged times.
-- closing_figures: The columns in which a closing figure stands in for a curve that the run lacks.
-- gpu_hours: Each launch's hours times its GPUs, summed. NULL on a CPU, and where they are not recorded.
-- progress: The share of its planned steps that it has done, from 0 to 1. A finished run has 1.
-- seconds_left: From its last logged step to its last planned one, at its recent pace. NULL unless it was running.
with headlines as (
    select
        run_id,
        any_value(tail_mean) filter (where metric = 'loss' and split = 'train') as loss,
        any_value(last_value) filter (where metric = 'loss' and split = 'eval') as eval_loss,
        any_value(tail_mean) filter (where metric = 'reward' and split = 'train') as reward,
        any_value(tail_mean - head_mean) filter (
            where metric = 'reward' and split = 'train' and points > 1
        ) as reward_gain,
        any_value(last_value) filter (where metric = 'reward' and split = 'eval') as eval_reward,
        any_value(last_value) filter (where metric = 'accuracy' and split = 'eval') as eval_accuracy,
        any_value(tail_mean) filter (where metric = 'kl' and split = 'train') as kl,
        any_value(tail_mean) filter (where metric = 'entropy' and split = 'train') as entropy,
        any_value(tail_mean) filter (where metric = 'completions/mean_length' and split = 'train') as length,
        any_value(last_value) filter (where metric = 'train_loss' and split = 'summary') as closing_loss,
        any_value(last_value) filter (where metric = 'eval_loss' and split = 'summary') as closing_eval_loss,
        any_value(last_value) filter (where metric = 'eval_reward' and split = 'summary') as closing_reward,
        any_value(last_value) filter (where metric = 'eval_accuracy' and split = 'summary') as closing_accuracy,
        any_value(last_value) filter (where metric = 'train_runtime' and split = 'summary') as runtime_seconds
    from series
    where
        dataset = 'default'
        and metric in (
            'loss', 'reward', 'accuracy', 'kl', 'entropy', 'completions/mean_length',
            'train_loss', 'eval_loss', 'eval_reward', 'eval_accuracy', 'train_runtime'
        )
    group by run_id
),

spent as (
    select
        run_id,
        sum(seconds) as seconds,
        sum(seconds * gpus) / 3600 as gpu_hours,
        arg_max(ended_because is not null, launch) as has_died
    from launches
    group by run_id
)

select
    runs.run_id,
    runs.name,
    runs.experiment,
    runs.trainer,
    runs.model,
    runs.status,
    runs.steps_done,
    runs.steps_planned,
    coalesce(headlines.loss, headlines.closing_loss) as loss,
    coalesce(headlines.eval_loss, headlines.closing_eval_loss) as eval_loss,
    headlines.reward,
    headlines.reward_gain,
    coalesce(headlines.eval_reward, headlines.closing_reward) as eval_reward,
    coalesce(headlines.eval_accuracy, headlines.closing_accuracy) as eval_accuracy,
    headlines.kl,
    headlines.entropy,
    headlines.length as completion_length,
    coalesce(spent.seconds, headlines.runtime_seconds) as runtime_seconds,
    nullif(concat_ws(
        ', ',
        if(headlines.loss is null and headlines.closing_loss is not null, 'loss', null),
        if(headlines.eval_loss is null and headlines.closing_eval_loss is not null, 'eval_loss', null),
        if(headlines.eval_reward is null and headlines.closing_reward is not null, 'eval_reward', null),
        if(headlines.eval_accuracy is null and headlines.closing_accuracy is not null, 'eval_accuracy', null)
    ), '') as closing_figures,
    runs.last_activity_at,
    spent.gpu_hours,
    case
        when runs.status = 'finished' then 1
        when runs.steps_planned > 0 and runs.steps_done >= 0 then least(runs.steps_done / runs.steps_planned, 1)
    end as progress,
    if(
        _silences.was_alive and not _silences.is_stalled and not spent.has_died
        and runs.source_present and runs.steps_planned >= runs.steps_done,
        (runs.steps_planned::double - runs.steps_done) * _silences.step_seconds,
        null
    ) as seconds_left
from runs
left join headlines on runs.run_id = headlines.run_id
left join spent on runs.run_id = spent.run_id
left join _silences on runs.run_id = _silences.run_id
order by runs.name
