-- param_differences among some runs, with the params that only some of them record.
-- Grain: one row per run and param that it records.
create macro _param_differences(run_ids) as table
    with chosen as not materialized (
        select _settings.*
        from _settings
        where _settings.run_id in (select unnest(run_ids))
    ),

    -- Most runs share most values, so each is compared once.
    spellings as (
        select chosen.param, _compared(chosen.value_text, any_value(chosen.value_number)) as compared, count(*) as runs
        from chosen
        group by chosen.param, chosen.value_text
    ),

    counts as (
        select
            spellings.param,
            count(distinct spellings.compared) + bool_or(spellings.compared is null)::integer as distinct_values,
            sum(spellings.runs)::bigint as runs_recording
        from spellings
        group by spellings.param
        having
            distinct_values > 1 or (count(spellings.compared) > 0 and runs_recording < (select len(run_ids)))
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
