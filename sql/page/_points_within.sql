-- _curve_points between two places on the axis, with the nearest point on either side, so that lines reach the edges.
-- Grain: one row per run, key and step.
create macro _points_within(keys, axis, smoothing, run_ids, low, high) as table
    select logged.run_id, logged.key, logged.step, logged.x, logged.value, logged.smoothed
    from _curve_points(keys, axis, smoothing, run_ids) as logged
    where isfinite(logged.x)
    window curve as (partition by logged.run_id, logged.key order by logged.step)
    qualify
        low is null
        or (lead(logged.x, 1, logged.x) over curve >= low and lag(logged.x, 1, logged.x) over curve <= high)
