-- Which runs log what, under which keys and with which meaning. Contained and excluded runs are left out.
-- Grain: one row per split, dataset, metric, variant and spelling.
-- Columns:
-- runs: Runs that log it so.
-- share: Those as a share of all runs, from 0 to 1.
-- points: Their points.
-- run_names: Their names.
select
    _curve_key(series.split, series.dataset, series.metric) as key,
    series.split,
    series.dataset,
    series.metric,
    series.variant,
    series.raw_keys,
    count(*) as runs,
    count(*) / (select count(*) from _counted_runs) as share,
    sum(series.points)::bigint as points,
    list_sort(list(counted.name)) as run_names
from series
inner join _counted_runs as counted on series.run_id = counted.run_id
group by series.split, series.dataset, series.metric, series.variant, series.raw_keys
