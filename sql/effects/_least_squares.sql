-- Regresses columns on each other, given their sums of products: sweep, i, j, cell, and whether column i `may_enter`.
-- Columns enter in order, unless those before explain them wholly. Afterwards a cell holds, where i has entered,
-- the inverse matrix if j has too, and else i's coefficient for j. Where neither has, it is what stays unexplained.
-- Grain: one row per sweep and pair of columns.
create macro _least_squares(products) as table
    with recursive all_products as (select * from query_table(products)),

    partialled as (
        select
            given.sweep, given.i, given.j, given.cell,
            if(given.may_enter and given.i = given.j, 1e-9 * given.cell, null) as negligible,
            false as has_entered,
            false as is_done
        from all_products as given
        union all
        select
            cells.sweep, cells.i, cells.j,
            case
                when entering.k is null then cells.cell
                when cells.i = entering.k then if(cells.j = entering.k, 1, cells.cell) / entering.cell
                when cells.j = entering.k then -cells.cell / entering.cell
                else cells.cell - in_column.cell * in_row.cell / entering.cell
            end as cell,
            cells.negligible,
            cells.has_entered or coalesce(cells.i = entering.k, false) as has_entered,
            entering.k is null as is_done
        from partialled as cells
        left join ( -- noqa: ST05
            select waiting.sweep, min(waiting.i) as k, arg_min(waiting.cell, waiting.i) as cell
            from partialled as waiting
            where not waiting.has_entered and waiting.cell > waiting.negligible
            group by waiting.sweep
        ) as entering on cells.sweep = entering.sweep
        left join partialled as in_column
            on cells.sweep = in_column.sweep and cells.i = in_column.i and entering.k = in_column.j
        left join partialled as in_row
            on cells.sweep = in_row.sweep and entering.k = in_row.i and cells.j = in_row.j
        where not cells.is_done
    )

    select partialled.sweep, partialled.i, partialled.j, partialled.cell, partialled.has_entered
    from partialled
    where partialled.is_done
