-- The metrics that the exported runs have.
-- Grain: one row per split, dataset and metric.
-- Columns:
-- metric_id: The metric in its split and dataset. It is the same in every export.
-- key: Split, dataset and metric, such as train/reward or eval/g0/reward.
-- better: min or max; NULL where neither direction is better, or runs differ in it.
-- run_count: Runs that have it.
create macro _export_metrics(run_ids) as table
    -- A closing figure is summary/eval_loss in series, and eval/loss in the leaderboard.
    with named as (
        select run_id, split, dataset, metric, better from series
        union all
        select run_id, split, dataset, metric, better from _figure_candidates
        where from_summary
    )

    select
        _metric_id(split, dataset, metric) as metric_id,
        _curve_key(split, dataset, metric) as key,
        split,
        dataset,
        metric,
        if(min(better) = max(better), min(better), null) as better,
        count(distinct run_id) as run_count
    from named
    where run_id in (select unnest(run_ids))
    group by split, dataset, metric
