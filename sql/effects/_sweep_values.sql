-- The value that each run of _sweep_runs has for each setting that varies in its sweep. Unset is a value. `level`
-- numbers a setting's values from 1: unset, then texts, then numbers in rising order.
-- Grain: one row per run and setting.
create macro _sweep_values(members, recorded) as table
    with all_recorded as (select * from query_table(recorded)),

    taken as (select * from query_table(members)),

    -- Where settings do not tell experiments apart, something unrecorded may differ, such as the data.
    blocked as (
        select taken.sweep
        from taken
        group by taken.sweep
        having count(distinct taken.experiment) > count(distinct taken.held) and count(taken.varied) > 0
    ),

    given as materialized (
        select taken.sweep, varying.*, false as is_block
        from taken
        inner join all_recorded as varying on taken.run_id = varying.run_id
        union all by name
        select
            taken.sweep, taken.run_id, 'experiment' as param, taken.experiment as value_text,
            taken.experiment as compared, hash('experiment=' || taken.experiment) as mark, true as is_block
        from taken
        where taken.sweep in (select blocked.sweep from blocked)
    ),

    sizes as (select distinct taken.sweep, taken.sweep_runs from taken),

    differing as (
        select given.sweep, given.param, given.is_block
        from given
        inner join sizes on given.sweep = sizes.sweep
        group by given.sweep, given.param, given.is_block
        having min(given.mark) != max(given.mark) or count(*) < min(sizes.sweep_runs)
    ),

    filled as materialized (
        select
            differing.sweep, differing.param, differing.is_block, taken.run_id, taken.model,
            given.value_text, given.value_number, given.compared,
            coalesce(given.mark, 0) as mark
        from differing
        inner join taken on differing.sweep = taken.sweep
        left join given on taken.run_id = given.run_id and differing.param = given.param
    ),

    numbered as (
        select
            filled.sweep, filled.param, filled.mark,
            min(filled.value_text) as shown,
            row_number() over (
                partition by filled.sweep, filled.param
                order by min(filled.value_number) nulls first, min(filled.compared) nulls first
            ) as level
        from filled
        group by filled.sweep, filled.param, filled.mark
    )

    select
        filled.sweep, filled.param, filled.is_block, filled.run_id, filled.model, filled.value_number, filled.mark,
        numbered.shown, numbered.level
    from filled
    inner join numbered
        on filled.sweep = numbered.sweep and filled.param = numbered.param and filled.mark = numbered.mark
