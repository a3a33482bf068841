-- Every point with its run's name and a key that names the curve.
-- Grain: one row per run, key and step.
-- Columns:
-- key: Split, dataset and metric, such as train/reward or eval/g0/reward. The default dataset is left out.
with logged as (
    -- Joined, and not computed for each point, so that a filter on key skips the points of other metrics.
    select distinct split, dataset, metric from series
)

select
    metrics.run_id,
    runs.name,
    _curve_key(logged.split, logged.dataset, logged.metric) as key,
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
inner join logged
    on metrics.metric = logged.metric and metrics.split = logged.split and metrics.dataset = logged.dataset
inner join runs on metrics.run_id = runs.run_id
