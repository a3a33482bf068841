-- The settings of _setting_roles with the term of the model that stands for each. Twins, which split the runs in the
-- same way or put them in the same order, share a term, which is named after the first of them.
-- Grain: one row per sweep and setting.
create macro _effect_terms(run_values, roles) as table
    with valued as (select * from query_table(run_values)),

    cast_settings as (select * from query_table(roles)),

    parts as (
        select valued.sweep, valued.param, valued.level, bit_xor(hash(valued.run_id)) as part
        from valued
        group by valued.sweep, valued.param, valued.level
    ),

    splits as (
        select
            cast_settings.*,
            sum(parts.part::hugeint * if(cast_settings.is_curve, parts.level, 1)) as split,
            regexp_matches(cast_settings.param, '^(path|state\.trial_params)\.') as may_be_copy
        from cast_settings
        inner join parts on cast_settings.sweep = parts.sweep and cast_settings.param = parts.param
        group by all
    ),

    -- A folder's name or a trial's record may only repeat an argument.
    originals as (
        select
            splits.* exclude (role),
            if(
                splits.may_be_copy and bool_or(splits.role = 'free' and not splits.may_be_copy and not splits.is_block)
                    over (partition by splits.sweep, splits.split),
                'derived', splits.role
            ) as role
        from splits
    ),

    shared as (
        select
            originals.*,
            first_value(originals.param) over (
                partition by originals.sweep, originals.role, originals.split
                order by originals.is_block, originals.param
            ) as term
        from originals
    ),

    widths as (
        select
            shared.*,
            sum(if(
                shared.param = shared.term and shared.role != 'unfit',
                shared.levels - if(shared.is_curve, shared.numbers - 1, 1), 0
            )) over (partition by shared.sweep) as width
        from shared
    )

    select
        widths.sweep, widths.param, widths.term, widths.is_block, widths.levels, widths.is_curve,
        -- The work of a fit grows with the cube of its columns, and a heap of unrelated runs can have thousands.
        if(widths.width * widths.width * least(widths.width, widths.runs) > 1e8, 'unfit', widths.role) as role
    from widths
