-- The values of curves at given places, interpolated and never extrapolated. `curves` and `places` name queries of a
-- WITH clause. Both have run_id, key and x, and `curves` has value too.
-- Grain: one row per place that lies within its curve.
create macro _values_at(curves, places) as table
    with known_points as (select * from query_table(curves)),

    asked_points as (select * from query_table(places)),

    merged as (
        select known_points.run_id, known_points.key, known_points.x, known_points.x as known_x, known_points.value
        from known_points
        union all
        select asked_points.run_id, asked_points.key, asked_points.x, null as known_x, null as value
        from asked_points
    ),

    -- Not an ASOF join, which DuckDB runs as a nested loop when it expects few rows, as it does after many filters.
    flanked as (
        select
            merged.*,
            last_value(merged.known_x ignore nulls) over earlier as x0,
            last_value(merged.value ignore nulls) over earlier as y0,
            lead(merged.known_x ignore nulls) over earlier as x1,
            lead(merged.value ignore nulls) over earlier as y1
        from merged
        window earlier as (
            partition by merged.run_id, merged.key order by merged.x, merged.known_x is null
            rows between unbounded preceding and current row
        )
    )

    select
        flanked.run_id,
        flanked.key,
        flanked.x,
        _interpolated(flanked.x, flanked.x0, flanked.y0, flanked.x1, flanked.y1) as value,
        flanked.x != flanked.x0 as is_interpolated
    from flanked
    where flanked.known_x is null and (flanked.x = flanked.x0 or (flanked.x > flanked.x0 and flanked.x < flanked.x1))
