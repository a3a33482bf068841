-- The settings of _setting_roles with the term of the model that stands for each. Settings that split the runs in the
-- same way share a term, which is named after the first of them.
-- Grain: one row per sweep and setting.
create macro _effect_terms(run_values, roles) as table
    with valued as (select * from query_table(run_values)),

    cast_settings as (select * from query_table(roles)),

    parts as (
        select valued.sweep, valued.param, bit_xor(hash(valued.run_id)) as part
        from valued
        inner join cast_settings on valued.sweep = cast_settings.sweep and valued.param = cast_settings.param
        where not cast_settings.is_curve
        group by valued.sweep, valued.param, valued.level
    ),

    splits as (
        select parts.sweep, parts.param, sum(parts.part) as split
        from parts
        group by parts.sweep, parts.param
    )

    select
        cast_settings.*,
        first_value(cast_settings.param) over (
            partition by cast_settings.sweep, cast_settings.role, coalesce(splits.split::varchar, cast_settings.param)
            order by cast_settings.is_block, cast_settings.param
        ) as term
    from cast_settings
    left join splits on cast_settings.sweep = splits.sweep and cast_settings.param = splits.param
