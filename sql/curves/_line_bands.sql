-- The mean and spread of each line of a chart, on a grid of its own, so that a short line is not lost on the grid of a
-- long one. `source` names a query of a WITH clause that has line, run_id, step, x and value. Where `is_paired`, x is a
-- metric, which may turn back: runs are then aligned by step, and x is averaged too. Runs are never averaged with
-- those that have another variant of one of `keys`.
-- Grain: one row per line, variant and grid point.
create macro _line_bands(source, keys, is_paired, points) as table
    with line_points as materialized (select * from query_table(source)),

    coordinates as (
        select ys.line as grid_id, ys.run_id, 'y' as key, if(is_paired, ys.step, ys.x) as x, ys.value
        from line_points as ys
        union all
        select xs.line as grid_id, xs.run_id, 'x' as key, xs.step as x, xs.x as value
        from line_points as xs
        where is_paired
    ),

    owners as (select distinct line_points.run_id, line_points.line from line_points),

    gridded as (
        select
            owners.line,
            aligned.run_id,
            aligned.x as place,
            any_value(aligned.value) filter (where aligned.key = 'x') as x,
            any_value(aligned.value) filter (where aligned.key = 'y') as y
        from _on_grids('coordinates', points) as aligned
        inner join owners on aligned.run_id = owners.run_id
        group by owners.line, aligned.run_id, aligned.x
    ),

    variants as (
        select series.run_id, string_agg(distinct series.variant, '; ' order by series.variant) as variant
        from series
        where _curve_key(series.split, series.dataset, series.metric) in (select unnest(keys))
        group by series.run_id
    )

    select
        gridded.line,
        variants.variant,
        gridded.place,
        coalesce(avg(gridded.x), gridded.place) as x,
        count(*) as n,
        avg(gridded.y) as mean,
        _std(gridded.y) as std,
        _margin(gridded.y) as margin
    from gridded
    inner join variants on gridded.run_id = variants.run_id
    group by gridded.line, variants.variant, gridded.place
