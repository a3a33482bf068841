-- The settings that may differ among the runs in `chosen`, a relation with run_id and model. Tags and the model are
-- settings too. An unset one has no row.
-- Grain: one row per run and setting.
create macro _varying_settings(chosen) as table
    with given_runs as (select * from query_table(chosen)),

    -- Most params never change, and this finds them without converting their values.
    recorded as materialized (
        select
            params.param,
            count(params.value_text) as uses,
            min(params.value_text) = max(params.value_text) as is_same
        from params
        where params.run_id in (select given_runs.run_id from given_runs)
        group by params.param
    ),

    wanted as (
        select recorded.param from recorded
        where not recorded.is_same or recorded.uses < (select count(*) from given_runs)
        union
        select tags.tag as param from tags
    ),

    every_source as (
        select _settings.run_id, _settings.param, _settings.value_text, _settings.value_number, _settings.compared
        from _settings
        where _settings.kind = 'setting' and _settings.param in (select wanted.param from wanted)
        union all
        select
            tags.run_id,
            tags.tag as param,
            tags.tag_value as value_text,
            try_cast(tags.tag_value as double) as value_number,
            _compared(tags.tag_value, try_cast(tags.tag_value as double)) as compared
        from tags
        where
            _param_kind(tags.tag) = 'setting' and tags.tag != 'excluded'
            and tags.tag not in (select params.param from params)
        union all
        select
            given_runs.run_id, 'model' as param, given_runs.model as value_text, null as value_number,
            given_runs.model as compared
        from given_runs
        where not exists (select wanted.param from wanted where wanted.param = 'model')
    )

    select
        every_source.run_id,
        every_source.param,
        every_source.value_text,
        if(abs(every_source.value_number) < 1e15, every_source.value_number, null) as value_number,
        every_source.compared,
        hash(every_source.param || '=' || every_source.compared) as mark
    from every_source
    where every_source.value_text is not null and every_source.run_id in (select given_runs.run_id from given_runs)
