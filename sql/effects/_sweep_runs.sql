-- The counted runs that have a curve, each with its figure, its settings and the sweep in which it is compared.
-- Experiments are one sweep if the same settings vary inside each, as with a folder for each learning rate.
-- Grain: one row per run.
create macro _sweep_runs(curve_key, figure, run_ids, pooled) as table
    with scored as materialized (
        select
            counted.run_id, counted.name, counted.trainer, counted.model, figures.key, figures.variant, figures.better,
            coalesce(counted.experiment, '') as experiment,
            dense_rank() over (order by figures.variant, figures.better, counted.trainer, counted.step_unit) as kind,
            case figure
                when 'tail_mean' then figures.tail_mean
                when 'last_value' then figures.last_value
                when 'best_value' then figures.best_value
                when 'gain' then figures.gain
                else error('figure must be tail_mean, last_value, best_value or gain')
            end as result,
            -- The Trainer logs a loss of NaN as 0.
            figures.non_finite_points > 0
            or (figures.key = 'train/loss' and figures.better = 'min' and figures.tail_mean = 0) as is_broken
        from _figures as figures
        inner join _counted_runs as counted on figures.run_id = counted.run_id
        where figures.key = curve_key and figures.run_id in (select named.run_id from _named_runs(run_ids) as named)
    ),

    varying as materialized (select * from _varying_settings('scored')),

    recipes as materialized (
        select
            scored.run_id,
            count(varying.mark) > 0 or scored.run_id in (select params.run_id from params) as is_known,
            concat(scored.kind, ' ', bit_xor(varying.mark)) as group_name
        from scored
        left join varying on scored.run_id = varying.run_id
        group by scored.run_id, scored.kind
    ),

    judged as materialized (
        select
            scored.*,
            grouped.steps_done,
            grouped.is_short,
            case
                when not recipes.is_known then 'no settings'
                when grouped.stopped_early then 'stopped early'
                when not coalesce(abs(scored.result) < 1e100, false) then 'no figure'
            end as left_out
        from scored
        inner join recipes on scored.run_id = recipes.run_id
        inner join _group_members('recipes') as grouped on scored.run_id = grouped.run_id
    ),

    taken as (
        select judged.*, count(*) over (partition by judged.kind, judged.experiment) as experiment_runs
        from judged
        where judged.left_out is null
    ),

    inside as (
        select
            taken.kind, taken.experiment, varying.param,
            min(varying.mark) as mark,
            min(varying.mark) != max(varying.mark) or count(*) < min(taken.experiment_runs) as varies
        from taken
        inner join varying on taken.run_id = varying.run_id
        group by taken.kind, taken.experiment, varying.param
    ),

    designs as (
        select
            inside.kind, inside.experiment,
            string_agg(inside.param, ',' order by inside.param) filter (where inside.varies) as varied,
            bit_xor(inside.mark) filter (where not inside.varies) as held
        from inside
        group by inside.kind, inside.experiment
    ),

    placed as (
        select
            judged.*,
            designs.varied,
            coalesce(designs.held, 0) as held,
            if(pooled, null, designs.varied) as design,
            count(*) over (partition by judged.kind, design, judged.left_out) as sweep_runs
        from judged
        left join designs on judged.kind = designs.kind and judged.experiment = designs.experiment
    ),

    listed as (
        select varying.run_id, list(varying) as settings
        from varying
        group by varying.run_id
    )

    select
        placed.*,
        listed.settings,
        if(placed.left_out is null, dense_rank() over (
            partition by placed.left_out order by placed.sweep_runs desc, placed.kind asc, placed.design asc
        ), null) as sweep
    from placed
    left join listed on placed.run_id = listed.run_id
