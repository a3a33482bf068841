-- The steps from _run_results to the rows of param_effects, which have a `param`, beside a row for each run, which has
-- a `name`. The steps are text because DuckDB 1.1 forgets `materialized` in a stored macro, and would then repeat each
-- of them hundreds of times.
-- Grain: one row per sweep and setting, and one per run.
create macro _explained(results) as table
    with given_results as (select * from query_table(results))

    select * from query($$
        with of_results as materialized (from given_results),
        of_recorded as materialized (from _varying_settings('of_results')),
        of_judged as materialized (from _judged_runs('of_results', 'of_recorded')),
        of_members as materialized (from _sweep_runs('of_judged', 'of_recorded')),
        of_values as materialized (from _sweep_values('of_members', 'of_recorded')),
        of_roles as materialized (from _setting_roles('of_values')),
        of_settings as materialized (from _effect_terms('of_values', 'of_roles')),
        of_tried as materialized (from _configurations('of_members', 'of_values', 'of_settings')),
        of_weights as materialized (from _knot_weights('of_values', 'of_settings', 'of_tried')),
        of_knots as materialized (from _model_knots('of_values', 'of_settings', 'of_weights')),
        of_products as materialized (from _column_products('of_values', 'of_tried', 'of_knots', 'of_weights')),
        of_fit as materialized (from _least_squares('of_products')),
        of_noise as materialized (from _sweep_noise('of_tried', 'of_settings', 'of_fit')),
        of_contrasts as materialized (from _knot_contrasts('of_knots', 'of_products', 'of_fit')),
        of_effects as materialized (from _term_effects('of_contrasts', 'of_noise'))

        from (
            from _effect_verdicts('of_members', 'of_values', 'of_settings', 'of_effects')
            union all by name
            select of_members.sweep, run.run_id, run.name, run.steps_done, run.left_out, run.is_short
            from of_judged as run
            left join of_members on run.run_id = of_members.run_id
        )
    $$)
