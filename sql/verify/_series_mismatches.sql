-- The curves whose row in series is missing, left over, or not what their points give.
-- Grain: one row per run, split, dataset and metric.
with recounted as (
    select
        run_id,
        split,
        dataset,
        metric,
        count(*) as points,
        count(non_finite) as non_finite_points,
        min(step) as first_step,
        max(step) as last_step,
        arg_min(value, step) as first_value,
        arg_max(value, step) as last_value,
        min(value) as min_value,
        max(value) as max_value,
        avg(value) as mean_value
    from metrics
    group by run_id, split, dataset, metric
)

select
    coalesce(series.run_id, recounted.run_id) as run_id,
    coalesce(series.split, recounted.split) as split,
    coalesce(series.dataset, recounted.dataset) as dataset,
    coalesce(series.metric, recounted.metric) as metric
from series
full join recounted
    on
        series.run_id = recounted.run_id
        and series.split = recounted.split
        and series.dataset = recounted.dataset
        and series.metric = recounted.metric
where
    series.points is distinct from recounted.points
    or series.non_finite_points is distinct from recounted.non_finite_points
    or series.first_step is distinct from recounted.first_step
    or series.last_step is distinct from recounted.last_step
    or series.first_value is distinct from recounted.first_value
    or series.last_value is distinct from recounted.last_value
    or series.min_value is distinct from recounted.min_value
    or series.max_value is distinct from recounted.max_value
    or (
        isfinite(recounted.mean_value)
        and abs(series.mean_value - recounted.mean_value)
        > 1e-9 * greatest(abs(series.min_value), abs(series.max_value))
    )
