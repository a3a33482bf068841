-- The width of each metric's buckets. The median run sets it: one long run must not flatten the others.
-- Grain: one row per split, dataset and metric.
create macro _export_grids(run_ids, buckets) as table
    select
        split,
        dataset,
        metric,
        _metric_id(split, dataset, metric) as metric_id,
        _round_width(quantile_disc(last_step, 0.5) / buckets) as width
    from series
    where run_id in (select unnest(run_ids))
    group by split, dataset, metric
