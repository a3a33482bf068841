-- The runs of _run_results, and why some cannot stand for their settings.
-- Grain: one row per run.
create macro _judged_runs(results, recorded) as table
    with all_results as (select * from query_table(results)),

    all_recorded as (select * from query_table(recorded)),

    recipes as (
        select
            scored.run_id,
            count(varying.mark) > 0 as has_settings,
            concat(scored.kind, ' ', bit_xor(varying.mark)) as group_name
        from all_results as scored
        left join all_recorded as varying on scored.run_id = varying.run_id
        group by scored.run_id, scored.kind
    )

    select
        scored.*,
        grouped.steps_done,
        grouped.is_short,
        case
            when not recipes.has_settings and scored.run_id not in (select params.run_id from params) then 'no settings'
            when grouped.stopped_early or behind.run_id is not null then 'stopped early'
            when not coalesce(abs(scored.result) < 1e100, false) then 'no figure'
        end as left_out
    from all_results as scored
    inner join recipes on scored.run_id = recipes.run_id
    inner join _group_members('recipes') as grouped on scored.run_id = grouped.run_id
    left join _left_behind(results) as behind on scored.run_id = behind.run_id
