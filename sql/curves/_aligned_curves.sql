-- aligned_curves for a list of keys, each with a grid of its own.
-- Grain: one row per run, key and grid point.
create macro _aligned_curves(keys, axis, points, smoothing, run_ids) as table
    with placed as materialized (
    -- Rounded epochs and times repeat.
        select logged.run_id, logged.name, logged.key, logged.x, avg(logged.smoothed) as value
        from _curve_points(keys, axis, smoothing, run_ids) as logged
        where logged.x is not null
        group by logged.run_id, logged.name, logged.key, logged.x
    ),

    spans as (
        select placed.key, min(placed.x) as low, max(placed.x) as high, count(distinct placed.x) as places
        from placed
        group by placed.key
    ),

    grid as (
        select distinct placed.key, placed.x
        from placed
        inner join spans on placed.key = spans.key
        where spans.places <= points
        union all
        select
            spans.key,
            case
                when ticks.tick = points - 1 then spans.high
                else spans.low + (spans.high - spans.low) * ticks.tick / (points - 1)
            end as x
        from spans
        cross join range(points) as ticks (tick)
        where spans.places > points
    ),

    segments as (
        select
            placed.*,
            lead(placed.x) over (partition by placed.run_id, placed.key order by placed.x) as next_x,
            lead(placed.value) over (partition by placed.run_id, placed.key order by placed.x) as next_value
        from placed
    ),

    wanted as (
        select logging.run_id, grid.key, grid.x
        from (select distinct placed.run_id, placed.key from placed) as logging
        inner join grid on logging.key = grid.key
    )

    select
        segments.run_id,
        segments.name,
        segments.key,
        wanted.x,
        _interpolated(wanted.x, segments.x, segments.value, segments.next_x, segments.next_value) as value
    from wanted
    asof join segments on wanted.run_id = segments.run_id and wanted.key = segments.key and wanted.x >= segments.x
    where wanted.x = segments.x or segments.next_x is not null
