-- Fits each sweep by least squares, as a sum of its terms' effects, and gives the contrast that says most of each term.
-- The 5% chance of a false claim is shared among the sweep's terms, and within a term among its contrasts.
-- Grain: one row per sweep and term.
create macro _term_effects(members, run_values, settings) as table
    with run_recipes as (
        select valued.run_id, bit_xor(valued.mark) as recipe
        from query_table(run_values) as valued
        inner join query_table(settings) as named on valued.sweep = named.sweep and valued.param = named.param
        where named.role = 'free'
        group by valued.run_id
    ),

    fit_configurations as materialized (
        select
            taken.sweep,
            min(taken.run_id) as run_id,
            count(*) as runs,
            avg(taken.result) as mean,
            -- Means of one constant can differ in their last bit.
            if(max(taken.result) - min(taken.result) > 1e-12 * abs(mean), var_pop(taken.result) * count(*), 0) as squares
        from query_table(members) as taken
        inner join run_recipes on taken.run_id = run_recipes.run_id
        group by taken.sweep, run_recipes.recipe
    ),

    fit_weights as materialized (select * from _knot_weights(run_values, settings, 'fit_configurations')),

    -- Terms with more values enter first, as they can carry the effects of those that changed along with them.
    fit_knots as materialized (
        select
            named.sweep, named.term, named.role, knotted.knot,
            min(valued.run_id) as run_id,
            row_number() over (
                partition by named.sweep order by named.is_block asc, named.levels desc, named.term asc, knotted.knot asc
            ) as i
        from (select distinct sweep, term, knot from fit_weights) as knotted
        inner join query_table(settings) as named on knotted.sweep = named.sweep and knotted.term = named.param
        inner join query_table(run_values) as valued
            on knotted.sweep = valued.sweep and knotted.term = valued.param and knotted.knot = valued.level
        group by named.sweep, named.term, named.role, named.is_block, named.levels, knotted.knot
    ),

    fit_products as materialized (
        select * from _column_products(run_values, 'fit_configurations', 'fit_knots', 'fit_weights')
    ),

    fit_cells as materialized (select * from _least_squares('fit_products')),

    shared_out as (
        select
            contrasts.*,
            noise.df,
            noise.seeds_agree,
            sqrt(noise.variance * if(contrasts.effect is not null and contrasts.leverage > 0, contrasts.leverage, null))
                as std_error,
            0.05 / greatest(1, count(contrasts.effect) over (partition by contrasts.sweep, contrasts.term)) / greatest(
                1, count(distinct if(contrasts.effect is null or contrasts.term = 'experiment', null, contrasts.term))
                    over (partition by contrasts.sweep)
            ) as chance
        from _knot_contrasts('fit_knots', 'fit_products', 'fit_cells') as contrasts
        inner join _sweep_noise('fit_configurations', settings, 'fit_cells') as noise on contrasts.sweep = noise.sweep
    ),

    bounded as (
        select shared_out.*, shared_out.std_error * _t_beyond(shared_out.chance, shared_out.df) as margin from shared_out
    )

    select
        bounded.*,
        coalesce(abs(bounded.effect) > bounded.margin, false) as is_clear,
        bool_and(bounded.tangled is null) over same_term as is_untangled,
        arg_max(
            if(bounded.effect > 0, bounded.to_run, bounded.from_run),
            greatest(bounded.from_height, bounded.to_height)
        ) over same_term as highest_run,
        arg_min(
            if(bounded.effect < 0, bounded.to_run, bounded.from_run),
            least(bounded.from_height, bounded.to_height)
        ) over same_term as lowest_run
    from bounded
    window same_term as (partition by bounded.sweep, bounded.term)
    qualify row_number() over (
        partition by bounded.sweep, bounded.term
        order by
            is_clear desc, bounded.tangled is null desc, abs(bounded.effect)::float desc nulls last,
            bounded.low_i asc, bounded.high_i asc
    ) = 1
