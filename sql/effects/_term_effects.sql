-- The contrast that says most of each term. The 5% chance of a false claim is shared among a sweep's terms, and within
-- a term among its contrasts.
-- Grain: one row per sweep and term.
create macro _term_effects(knot_contrasts, sweep_noise) as table
    with all_knot_contrasts as (select * from query_table(knot_contrasts)),

    all_sweep_noise as (select * from query_table(sweep_noise)),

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
        from all_knot_contrasts as contrasts
        inner join all_sweep_noise as noise on contrasts.sweep = noise.sweep
    ),

    bounded as (
        select tested.*, tested.std_error * tested.critical as margin from _critical_values('shared_out') as tested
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
            len(bounded.tangled) desc, bounded.low_i asc, bounded.high_i asc
    ) = 1
