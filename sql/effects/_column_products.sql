-- The centred sums of products of the model's columns, over runs. Column 0 is the result. A term's first knot is its
-- zero, and has no column.
-- Grain: one row per sweep and pair of columns.
create macro _column_products(run_values, configurations, knots, weights) as table
    with all_run_values as (select * from query_table(run_values)),

    all_knots as (select * from query_table(knots)),

    all_weights as (select * from query_table(weights)),

    tried as (select * from query_table(configurations)),

    entries as (
        select tried.sweep, 0 as i, false as may_enter, tried.run_id, tried.runs, tried.mean as x
        from tried
        union all
        select
            knotted.sweep, knotted.i, knotted.role = 'free' as may_enter, tried.run_id, tried.runs,
            coalesce(weighted.weight, 0) as x
        from tried
        inner join all_run_values as valued on tried.run_id = valued.run_id
        inner join all_knots as knotted on valued.sweep = knotted.sweep and valued.param = knotted.term
        left join all_weights as weighted
            on
                knotted.sweep = weighted.sweep and knotted.term = weighted.term and knotted.knot = weighted.knot
                and valued.level = weighted.level
        where knotted.knot > 1
    ),

    centred as (
        select
            entries.sweep, entries.i, entries.may_enter, entries.run_id,
            sqrt(entries.runs) * (
                entries.x - sum(entries.runs * entries.x) over same_column / sum(entries.runs) over same_column
            ) as x
        from entries
        window same_column as (partition by entries.sweep, entries.i)
    ),

    vectors as materialized (
        select centred.sweep, centred.i, centred.may_enter, list(centred.x order by centred.run_id) as xs
        from centred
        group by centred.sweep, centred.i, centred.may_enter
    )

    select one.sweep, one.i, other.i as j, one.may_enter, list_dot_product(one.xs, other.xs) as cell
    from vectors as one
    inner join vectors as other on one.sweep = other.sweep
