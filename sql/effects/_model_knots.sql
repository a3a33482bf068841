-- Numbers the knots of _knot_weights, and gives each a run that has its value. Terms with more values come first, as
-- they can carry the effects of those that changed along with them.
-- Grain: one row per sweep, term and knot.
create macro _model_knots(run_values, settings, weights) as table
    with all_settings as (select * from query_table(settings)),

    all_run_values as (select * from query_table(run_values)),

    knotted as (select distinct sweep, term, knot from query_table(weights))

    select
        named.sweep, named.term, named.role, knotted.knot,
        min(valued.run_id) as run_id,
        row_number() over (
            partition by named.sweep order by named.is_block asc, named.levels desc, named.term asc, knotted.knot asc
        ) as i
    from knotted
    inner join all_settings as named on knotted.sweep = named.sweep and knotted.term = named.param
    inner join all_run_values as valued
        on knotted.sweep = valued.sweep and knotted.term = valued.param and knotted.knot = valued.level
    group by named.sweep, named.term, named.role, named.is_block, named.levels, knotted.knot
