-- The metrics that the exported runs have.
-- Grain: one row per split, dataset and metric.
-- Columns:
-- metric_id: The metric in its split and dataset. It is the same in every export.
-- key: Split, dataset and metric, such as train/reward or eval/g0/reward.
-- better: min or max; NULL where neither direction is better, or runs differ in it.
-- run_count: Runs that have it.
create macro _export_metrics(run_ids) as table
select
    _metric_id(split, dataset, metric) as metric_id,
    key,
    split,
    dataset,
    metric,
    if(min(better) = max(better), min(better), null) as better,
    count(*) as run_count
from _figures
where run_id in (select unnest(run_ids))
group by key, split, dataset, metric
