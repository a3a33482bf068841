-- aligned_curves for a list of keys, each with a grid of its own.
-- Grain: one row per run, key and grid point.
create macro _aligned_curves(keys, axis, points, smoothing, run_ids) as table
    with unaligned as (
        select logged.key as grid_id, logged.run_id, logged.key, logged.x, logged.smoothed as value
        from _curve_points(keys, axis, smoothing, run_ids) as logged
    )

    select aligned.run_id, runs.name, aligned.key, aligned.x, aligned.value
    from _on_grids('unaligned', points) as aligned
    inner join runs on aligned.run_id = runs.run_id
