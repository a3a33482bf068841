-- Each run's curve with a moving average. `curve` is a key, or a metric's name for its training curve. `axis` is
-- step, epoch, tokens, time or progress. Points that are not finite are left out.
-- Grain: one row per run and step.
-- Columns:
-- run_id: The run.
-- name: Its name.
-- key: The curve.
-- step: The point's step.
-- x: Its place on the axis: seconds for time, 0 to 1 of the planned steps for progress. NULL where not logged.
-- value: As logged.
-- smoothed: Mean of this value and those before it, `smoothing` in all.
create macro smoothed_curves(curve, smoothing := 20, axis := 'step', run_ids := null) as table
    select logged.run_id, logged.name, logged.key, logged.step, logged.x, logged.value, logged.smoothed
    from _curve_points([_key_of(curve)], axis, smoothing, run_ids) as logged
