-- Curves on shared grids, interpolated and never extrapolated. A grid is the places that its curves logged if there
-- are no more than `points`, else that many, evenly spaced. `source` names a query of a WITH clause that has run_id,
-- key, x, value and grid_id, which is equal for curves that share a grid.
-- Grain: one row per run, key and grid point.
create macro _on_grids(source, points) as table
    with given as (select * from query_table(source)),

    placed as materialized (
    -- Rounded epochs and times repeat.
        select given.grid_id, given.run_id, given.key, given.x, avg(given.value) as value
        from given
        where given.x is not null
        group by given.grid_id, given.run_id, given.key, given.x
    ),

    spans as (
        select placed.grid_id, min(placed.x) as low, max(placed.x) as high, count(distinct placed.x) as places
        from placed
        group by placed.grid_id
    ),

    grid as (
        select distinct placed.grid_id, placed.x
        from placed
        inner join spans on placed.grid_id = spans.grid_id
        where spans.places <= points
        union all
        select
            spans.grid_id,
            case
                when ticks.tick = points - 1 then spans.high
                else spans.low + (spans.high - spans.low) * ticks.tick / (points - 1)
            end as x
        from spans
        cross join range(points) as ticks (tick)
        where spans.places > points
    ),

    wanted as (
        select logging.run_id, logging.key, grid.x
        from (select distinct placed.grid_id, placed.run_id, placed.key from placed) as logging
        inner join grid on logging.grid_id = grid.grid_id
    )

    select found.run_id, found.key, found.x, found.value
    from _values_at('placed', 'wanted') as found
