-- Each run's curve on one shared grid, interpolated and never extrapolated. The grid is the logged places if there
-- are no more than `points`, else that many, evenly spaced. Other arguments are those of smoothed_curves.
-- Grain: one row per run and grid point within that run's range.
-- Columns:
-- run_id: The run.
-- name: Its name.
-- key: The curve.
-- x: The grid point.
-- value: The smoothed curve's value there.
create macro aligned_curves(curve, axis := 'step', points := 100, smoothing := 1, run_ids := null) as table
    select aligned.run_id, aligned.name, aligned.key, aligned.x, aligned.value
    from _aligned_curves([_key_of(curve)], axis, points, smoothing, run_ids) as aligned
