-- Curves in buckets of steps. All runs share a metric's buckets, so they can be averaged by step.
-- Grain: one row per run, metric and bucket that holds a point.
-- Columns:
-- step: The step at which the bucket ends.
-- first_step: Step of the bucket's first point.
-- last_step: Step of its last point.
-- mean: Mean of its finite values.
-- min: The lowest of them.
-- max: The highest of them.
-- n: How many there are.
-- non_finite_points: Points in it that were NaN or infinite.
create macro _export_curves(run_ids, buckets, grid_table) as table
    -- Rows of _export_grids, which come from all exported runs and not only from these.
    with grids as (
        select * from query_table(grid_table)
    ),

    -- Buckets widen beyond the median run.
    placed as (
        select
            metrics.run_id,
            grids.metric_id,
            metrics.step as logged_step,
            metrics.value,
            metrics.non_finite,
            if(metrics.step / buckets <= grids.width, grids.width, _round_width(metrics.step / buckets)) as width
        from metrics
        inner join grids
            on metrics.split = grids.split and metrics.dataset = grids.dataset and metrics.metric = grids.metric
        where metrics.run_id in (select unnest(run_ids))
    ),

    bucketed as (
        select
            run_id,
            metric_id,
            -- Rounded up, so that a run that logs every tenth step keeps its steps in buckets of ten.
            -- The last bucket ends at the largest bigint.
            logged_step + least(
                if(logged_step % width > 0, width, 0) - logged_step % width,
                9223372036854775807 - greatest(logged_step, 0)
            ) as step,
            min(logged_step) as first_step,
            max(logged_step) as last_step,
            -- Scaling by a power of two is exact, and keeps a diverged run's sum from overflowing.
            avg(value / 4294967296) * 4294967296 as mean,
            min(value) as min,
            max(value) as max,
            count(value) as n,
            count(non_finite) as non_finite_points
        from placed
        group by run_id, metric_id, step
    )

    select
        bucketed.run_id,
        bucketed.metric_id,
        grids.split,
        grids.dataset,
        grids.metric,
        bucketed.* exclude (run_id, metric_id)
    from bucketed
    inner join grids on bucketed.metric_id = grids.metric_id
