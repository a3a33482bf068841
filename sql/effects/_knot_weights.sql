-- The model's columns. It has an unknown result at each knot, which is a value of a term. Every value is a knot, but a
-- curve has two to five, and the polynomial through them gives the numbers between.
-- Grain: one row per sweep, term, knot, and value in whose result that knot has a part.
create macro _knot_weights(run_values, settings, configurations) as table
    with all_settings as (select * from query_table(settings)),

    valued as (select * from query_table(run_values)),

    modelled as (
        select named.*, count(*) filter (where named.role = 'free') over (partition by named.sweep) as free_terms
        from all_settings as named
        where named.param = named.term and named.role != 'unfit'
    ),

    sizes as (select sweep, count(*) as size from query_table(configurations) group by sweep),

    seen as materialized (
        select
            modelled.sweep, modelled.term, valued.level,
            min(if(modelled.is_curve, valued.value_number, null)) as number
        from modelled
        inner join valued on modelled.sweep = valued.sweep and modelled.term = valued.param
        group by modelled.sweep, modelled.term, valued.level
    ),

    -- The scale on which the values lie more evenly is taken for the one on which they were drawn.
    scales as (
        select
            seen.sweep, seen.term,
            min(seen.number) filter (where seen.number > 0) as low,
            max(seen.number) filter (where seen.number > 0) as high,
            coalesce(min(seen.number) >= 0 and high > 5 * low and count(*) filter (where seen.number > 0) > 2 and (
                abs(avg(ln(if(seen.number > 0, seen.number, null))) - (ln(low) + ln(high)) / 2) / ln(high / low)
                < abs(avg(if(seen.number > 0, seen.number, null)) - (low + high) / 2) / (high - low)
            ), false) as is_log
        from seen
        group by seen.sweep, seen.term
    ),

    placed as (
        select
            seen.sweep, seen.term, seen.level,
            if(scales.is_log, ln(if(seen.number > 0, seen.number, null)), seen.number) as x
        from seen
        inner join scales on seen.sweep = scales.sweep and seen.term = scales.term
    ),

    -- Curves get about half of the configurations to fit, and 120 columns in all.
    curves_of as (
        select
            placed.sweep, placed.term,
            min(placed.level) as first_level,
            count(*) - 1 as span,
            greatest(1, least(4, count(*) // 3, round(
                least(min(sizes.size) / 2, 120) / min(modelled.free_terms)
            )))::integer as degree
        from placed
        inner join modelled on placed.sweep = modelled.sweep and placed.term = modelled.term
        inner join sizes on placed.sweep = sizes.sweep
        where placed.x is not null
        group by placed.sweep, placed.term
    ),

    curve_knots as (
        select placed.sweep, placed.term, placed.level, placed.x
        from curves_of
        cross join range(5) as steps (step)
        inner join placed
            on
                curves_of.sweep = placed.sweep and curves_of.term = placed.term
                and placed.level = curves_of.first_level + (curves_of.span * steps.step) // curves_of.degree
    )

    select placed.sweep, placed.term, placed.level as knot, placed.level, 1.0::double as weight
    from placed
    where placed.x is null
    union all
    select
        placed.sweep, placed.term, own.level as knot, placed.level,
        product((placed.x - other.x) / (own.x - other.x)) as weight
    from curve_knots as own
    inner join curve_knots as other on own.sweep = other.sweep and own.term = other.term and own.level != other.level
    inner join placed on own.sweep = placed.sweep and own.term = placed.term
    where placed.x is not null
    group by placed.sweep, placed.term, own.level, placed.level
