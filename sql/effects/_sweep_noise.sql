-- The variance of one run's result, and its degrees of freedom: from seeds, and from the misfit of configurations.
-- Seeds that agree exactly add no degree of freedom. The variance is NULL where nothing measures it.
-- Grain: one row per sweep.
create macro _sweep_noise(configurations, settings, fit) as table
    with all_configurations as (select * from query_table(configurations)),

    all_settings as (select * from query_table(settings)),

    all_fit as (select * from query_table(fit)),

    seeds as (
        select
            tried.sweep,
            count(*) as size,
            min(tried.runs) = max(tried.runs) as is_balanced,
            sum(tried.squares) as seed_squares,
            sum(tried.runs - 1) as repeats,
            sum(if(tried.squares > 0, tried.runs - 1, 0)) as seed_df,
            -- Rounding, also to 32 bits, leaves about this much of a perfect fit.
            (1e-12 * var_pop(tried.mean) + 1e-14 * avg(tried.mean * tried.mean)) * sum(tried.runs) as rounding
        from all_configurations as tried
        group by tried.sweep
    ),

    grids as (
        select named.sweep, sum(ln(named.levels)) as log_size, bool_or(named.is_curve) as has_curve
        from all_settings as named
        where named.role = 'free' and named.param = named.term
        group by named.sweep
    ),

    misfits as (
        select
            fitted.sweep,
            min(fitted.cell) filter (where fitted.i = 0) as squares,
            count(*) filter (where fitted.has_entered) as used
        from all_fit as fitted
        where fitted.i = fitted.j
        group by fitted.sweep
    ),

    sources as (
        select
            seeds.*,
            seeds.size - 1 - misfits.used as misfit_df,
            if(misfit_df > 0 and misfits.squares > seeds.rounding, misfits.squares, 0) as misfit_squares,
            case
                when seeds.seed_df = 0 then 'misfit'
                -- Roughly the F test of lack of fit, at 5%.
                when
                    misfit_df = 0
                    or misfit_squares / misfit_df
                    < seeds.seed_squares / seeds.repeats * (1 + 2 * sqrt(2 / misfit_df + 2 / seeds.seed_df))
                    then 'both'
                -- A curve is too stiff, or settings interact. More seeds average out neither; a full grid, the latter.
                when grids.has_curve or grids.log_size > ln(seeds.size) + 1e-9 then 'misfit'
                else if(seeds.is_balanced, 'seeds', 'both')
            end as source
        from seeds
        inner join misfits on seeds.sweep = misfits.sweep
        inner join grids on seeds.sweep = grids.sweep
    )

    select
        sources.sweep,
        sources.repeats > 0 and sources.seed_df = 0 as seeds_agree,
        (if(sources.source = 'seeds', 0, sources.misfit_df) + if(sources.source = 'misfit', 0, sources.seed_df))::bigint
            as df,
        nullif(case sources.source
            when 'seeds' then sources.seed_squares / sources.repeats
            when 'misfit' then sources.misfit_squares / nullif(sources.misfit_df, 0)
            else (sources.seed_squares + sources.misfit_squares) / (sources.repeats + sources.misfit_df)
        end, 0) as variance
    from sources
