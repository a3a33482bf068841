-- Every series, and each closing figure again under the split and metric that its name gives.
-- Grain: one row per run, split, dataset, metric and from_summary.
select *, false as from_summary
from series
union all
-- A branch of its own, so that a filter on metric still reaches the Parquet scan of the other.
select
    * replace (
        split_part(metric, '_', 1) as split,
        substr(metric, strpos(metric, '_') + 1) as metric
    ),
    true as from_summary
from series
where split = 'summary' and regexp_matches(metric, '^(train|eval|test)_.')
