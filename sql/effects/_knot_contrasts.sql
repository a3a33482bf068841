-- The fitted difference between each two knots of a term, with the terms whose effects cannot be taken out of it
-- (`tangled`) and those that nearly always changed along (`near`). Its variance is `leverage` times that of a run.
-- Grain: one row per sweep, term and pair of knots.
create macro _knot_contrasts(knots, products, fit) as table
    with all_knots as (select * from query_table(knots)),

    all_products as (select * from query_table(products)),

    fitted as (select * from query_table(fit)),

    knotted as materialized (
        select
            given.*,
            coalesce(own.has_entered, false) as has_entered,
            own.cell as inverse,
            sqrt(raw.cell) as spread,
            if(own.has_entered, slope.cell, 0) as height,
            bool_and(coalesce(own.has_entered, given.knot = 1)) over (partition by given.sweep, given.term) as is_whole
        from all_knots as given
        left join fitted as own on given.sweep = own.sweep and given.i = own.i and given.i = own.j
        left join fitted as slope on given.sweep = slope.sweep and given.i = slope.i and slope.j = 0
        left join all_products as raw on given.sweep = raw.sweep and given.i = raw.i and given.i = raw.j
    ),

    -- Each column j that stayed out, as a sum of those that entered.
    makeup as materialized (
        select fitted.sweep, fitted.j, part.term, part.i, whole.role, if(fitted.i = fitted.j, -1, fitted.cell) as share
        from fitted
        inner join knotted as part on fitted.sweep = part.sweep and fitted.i = part.i
        inner join knotted as whole on fitted.sweep = whole.sweep and fitted.j = whole.i
        where
            not whole.has_entered and (
                fitted.i = fitted.j
                or part.has_entered
                and abs(fitted.cell) * part.spread > if(whole.role = 'free', 1e-4, 0.2) * whole.spread
            )
    ),

    pairs as materialized (
        select
            low.sweep, low.term, low.role, low.is_whole, low.i as low_i, high.i as high_i,
            low.run_id as from_run, high.run_id as to_run, low.height as from_height, high.height as to_height,
            if(low.has_entered, low.inverse, 0) + if(high.has_entered, high.inverse, 0)
            - if(low.has_entered and high.has_entered, 2 * shared.cell, 0) as leverage
        from knotted as low
        inner join knotted as high on low.sweep = high.sweep and low.term = high.term and low.knot < high.knot
        left join fitted as shared on low.sweep = shared.sweep and low.i = shared.i and high.i = shared.j
    ),

    ends as (select pairs.*, unnest([pairs.low_i, pairs.high_i]) as i, unnest([-1, 1]) as sign from pairs),

    blurred as (
        select ends.sweep, ends.term, ends.low_i, ends.high_i, makeup.j
        from ends
        inner join makeup on ends.sweep = makeup.sweep and ends.i = makeup.i and ends.role = makeup.role
        group by ends.sweep, ends.term, ends.low_i, ends.high_i, makeup.j
        having abs(sum(ends.sign * makeup.share)) > 1e-6
    ),

    tangles as (
        select blurred.sweep, blurred.low_i, blurred.high_i, list(distinct makeup.term) as terms
        from blurred
        inner join makeup on blurred.sweep = makeup.sweep and blurred.j = makeup.j
        group by blurred.sweep, blurred.low_i, blurred.high_i
    ),

    alike as (
        select distinct one.sweep, one.term, other.term as other_term
        from all_products as raw
        inner join knotted as one on raw.sweep = one.sweep and raw.i = one.i
        inner join knotted as other on raw.sweep = other.sweep and raw.j = other.i
        where one.term != other.term and abs(raw.cell) > 0.67 * one.spread * other.spread
    ),

    -- Estimates that trade off against each other. In a thin sweep, those of unlike terms do so by chance.
    rivals as (
        select ends.sweep, ends.low_i, ends.high_i, other.term
        from ends
        inner join fitted on ends.sweep = fitted.sweep and ends.i = fitted.i and fitted.has_entered
        inner join knotted as other on fitted.sweep = other.sweep and fitted.j = other.i
        inner join alike on ends.sweep = alike.sweep and ends.term = alike.term and other.term = alike.other_term
        where other.has_entered
        group by ends.sweep, ends.low_i, ends.high_i, other.term, other.i
        having pow(sum(ends.sign * fitted.cell), 2) > 0.6 * min(ends.leverage) * min(other.inverse)
    ),

    nearly as (
        select rivals.sweep, rivals.low_i, rivals.high_i, list(distinct rivals.term) as terms
        from rivals
        group by rivals.sweep, rivals.low_i, rivals.high_i
    )

    select
        pairs.*,
        tangles.terms as tangled,
        nearly.terms as near,
        if(pairs.is_whole or tangles.terms is null, pairs.to_height - pairs.from_height, null) as effect
    from pairs
    left join tangles on pairs.sweep = tangles.sweep and pairs.low_i = tangles.low_i and pairs.high_i = tangles.high_i
    left join nearly on pairs.sweep = nearly.sweep and pairs.low_i = nearly.low_i and pairs.high_i = nearly.high_i
