-- The seeds of each combination of free settings, under the run_id of one of them.
-- Grain: one row per sweep and combination.
create macro _configurations(members, run_values, settings) as table
    with all_run_values as (select * from query_table(run_values)),

    all_settings as (select * from query_table(settings)),

    all_members as (select * from query_table(members)),

    run_recipes as (
        select valued.run_id, bit_xor(valued.mark) as recipe
        from all_run_values as valued
        inner join all_settings as named on valued.sweep = named.sweep and valued.param = named.param
        where named.role = 'free'
        group by valued.run_id
    )

    select
        taken.sweep,
        min(taken.run_id) as run_id,
        count(*) as runs,
        avg(taken.result) as mean,
        if(_all_agree(taken.result), 0, var_pop(taken.result) * count(*)) as squares
    from all_members as taken
    inner join run_recipes on taken.run_id = run_recipes.run_id
    group by taken.sweep, run_recipes.recipe
