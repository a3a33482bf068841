-- What each setting of _sweep_values is to the model: `free`, `derived` from others, or `unfit`, with too many texts.
-- Grain: one row per sweep and setting.
create macro _setting_roles(run_values) as table
    with valued as (select * from query_table(run_values)),

    counts as (
        select
            valued.sweep, valued.param, valued.is_block,
            count(*) as runs,
            max(valued.level) as levels,
            coalesce(max(valued.level) + 1 - min(valued.level) filter (where valued.value_number is not null), 0)
                as numbers,
            -- More numbers than this, or hardly a repeat among them, are fitted by a curve.
            numbers > 8 or (numbers > 2 and runs < 1.5 * levels) as is_curve,
            levels - numbers > 30 or (levels - numbers = runs and runs > 3) as is_label
        from valued
        group by valued.sweep, valued.param, valued.is_block
    ),

    -- A setting can be derived only from those of a lower tier.
    tiered as materialized (
        select
            counts.*,
            case
                when counts.is_label then 9
                when counts.is_block or counts.param = 'model' then 0
                when regexp_matches(
                    counts.param, '^state\.max_steps$|(^|\.)(effective|total|global|generation)_(train_)?batch_size$'
                ) then 2
                when counts.param like 'state.%' and counts.param not like 'state.trial_params.%' then 1
                -- It may name the configuration, as the path of a config file does.
                when
                    counts.numbers = 0 and counts.levels > 3
                    and counts.levels = max(if(counts.is_label, 0, counts.levels)) over same_sweep
                    and counts.levels > max(if(counts.numbers = 0 or counts.is_curve, 0, counts.levels)) over same_sweep
                    then 1
                else 0
            end as tier
        from counts
        window same_sweep as (partition by counts.sweep)
    ),

    lower_tiers as (
        select
            valued.run_id,
            coalesce(bit_xor(valued.mark) filter (where tiered.tier < 1), 0) as below_1,
            coalesce(bit_xor(valued.mark) filter (where tiered.tier < 2), 0) as below_2
        from valued
        inner join tiered on valued.sweep = tiered.sweep and valued.param = tiered.param
        group by valued.run_id
    ),

    causes as (
        select
            tiered.sweep, tiered.param,
            case tiered.tier
                when 1 then lower_tiers.below_1 when 2 then lower_tiers.below_2 else hash(valued.model)
            end as cause,
            min(valued.level) = max(valued.level) as has_one_value
        from tiered
        inner join valued on tiered.sweep = valued.sweep and tiered.param = valued.param
        inner join lower_tiers on valued.run_id = lower_tiers.run_id
        where
            (tiered.tier in (1, 2) or tiered.param like 'model.%')
            -- A run that saved no state has not set it otherwise.
            and (valued.shown is not null or tiered.param not like 'state.%')
        group by tiered.sweep, tiered.param, cause
    ),

    followers as (
        select causes.sweep, causes.param, bool_and(causes.has_one_value) as is_derived
        from causes
        group by causes.sweep, causes.param
    )

    select
        tiered.sweep, tiered.param, tiered.is_block, tiered.runs, tiered.levels, tiered.numbers, tiered.is_curve,
        case when tiered.is_label then 'unfit' when followers.is_derived then 'derived' else 'free' end as role
    from tiered
    left join followers on tiered.sweep = followers.sweep and tiered.param = followers.param
