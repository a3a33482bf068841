-- The rows of param_effects.
-- Grain: one row per sweep and setting that varies in it.
create macro _effect_verdicts(members, run_values, settings, term_effects) as table
    with all_members as (select * from query_table(members)),

    all_settings as (select * from query_table(settings)),

    all_term_effects as (select * from query_table(term_effects)),

    sweeps as (
        select
            taken.sweep,
            count(*) as runs,
            min(taken.key) as key,
            min(taken.variant) as variant,
            min(taken.better) as better,
            string_agg(distinct taken.experiment, ', ' order by taken.experiment) as experiments
        from all_members as taken
        group by taken.sweep
    ),

    described as (
        select
            named.sweep, named.param, named.levels, partners.confounded_with,
            estimates.effect, estimates.margin, estimates.std_error, estimates.df,
            if(estimates.effect is null, null, estimates.from_run) as from_run,
            if(estimates.effect is null, null, estimates.to_run) as to_run,
            case
                when named.role = 'derived' then 'derived'
                when named.role = 'unfit' then 'too many values'
                when estimates.df = 0 and not estimates.seeds_agree then 'too few runs'
                when partners.has_twin or estimates.tangled is not null then 'confounded'
                when estimates.margin is null then 'no spread'
                when estimates.is_clear and sweeps.better is null then if(estimates.effect > 0, 'higher', 'lower')
                when estimates.is_clear then if((estimates.effect > 0) = (sweeps.better = 'max'), 'better', 'worse')
                when estimates.df < 3 then 'too few runs'
                when estimates.near is not null then 'confounded'
                else 'within noise'
            end as verdict,
            case
                when verdict in ('better', 'worse') and estimates.is_untangled
                    then if(sweeps.better = 'max', estimates.highest_run, estimates.lowest_run)
            end as best_run,
            sweeps.runs, sweeps.key, sweeps.variant, sweeps.experiments
        from all_settings as named
        inner join sweeps on named.sweep = sweeps.sweep
        left join all_term_effects as estimates on named.sweep = estimates.sweep and named.term = estimates.term
        left join _setting_partners(settings, term_effects) as partners
            on named.sweep = partners.sweep and named.param = partners.param
        where not named.is_block
    ),

    texts as (select run_id, param, coalesce(shown, '(unset)') as shown from query_table(run_values))

    select
        described.param,
        at_from.shown as from_value,
        at_to.shown as to_value,
        described.effect,
        described.effect - described.margin as ci_low,
        described.effect + described.margin as ci_high,
        described.verdict,
        described.runs,
        described.confounded_with,
        at_best.shown as best_at,
        described.levels as distinct_values,
        described.std_error,
        described.df as degrees_of_freedom,
        described.sweep,
        described.experiments,
        described.key,
        described.variant
    from described
    left join texts as at_from on described.from_run = at_from.run_id and described.param = at_from.param
    left join texts as at_to on described.to_run = at_to.run_id and described.param = at_to.param
    left join texts as at_best on described.best_run = at_best.run_id and described.param = at_best.param
