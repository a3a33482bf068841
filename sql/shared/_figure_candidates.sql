-- Every series, with a closing figure such as eval_loss under the split and metric that its name gives.
-- Grain: one row per run, split, dataset, metric and from_summary.
with marked as (
    select *, if(split = 'summary', regexp_matches(metric, '^(train|eval|test)_.'), false) as from_summary
    from series
)

select
    * replace (
        if(from_summary, split_part(metric, '_', 1), split) as split,
        if(from_summary, substr(metric, strpos(metric, '_') + 1), metric) as metric
    )
from marked
