-- param_differences among some runs, with the params that only some of them record.
-- Grain: one row per run and param that it records.
create macro _param_differences(run_ids) as table
    with chosen as materialized (
        select _settings.*
        from _settings
        where _settings.run_id in (select unnest(run_ids))
    ),

    counts as (
        select
            chosen.param,
            count(distinct chosen.compared) + (count(*) > count(chosen.compared))::integer as distinct_values,
            count(*) as runs_recording,
            count(chosen.compared) as runs_setting
        from chosen
        group by chosen.param
    )

    select
        chosen.run_id,
        chosen.param,
        chosen.kind,
        chosen.value_text,
        chosen.value_number,
        counts.distinct_values,
        counts.runs_recording
    from chosen
    inner join counts on chosen.param = counts.param
    where counts.distinct_values > 1 or (counts.runs_setting > 0 and counts.runs_recording < (select len(run_ids)))
