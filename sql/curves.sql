-- Every point with its run's name and a key that names the curve.
-- Grain: one row per run, key and step.
-- Columns:
-- key: Split, dataset and metric, such as train/reward or eval/g0/reward. The default dataset is left out.
select
    metrics.run_id,
    runs.name,
    metrics.split || if(metrics.dataset = 'default', '', '/' || metrics.dataset) || '/' || metrics.metric as key,
    metrics.split,
    metrics.dataset,
    metrics.metric,
    metrics.step,
    metrics.value,
    metrics.non_finite,
    metrics.epoch,
    metrics.tokens,
    metrics.wall_time,
    metrics.elapsed_seconds
from metrics
inner join runs on metrics.run_id = runs.run_id
