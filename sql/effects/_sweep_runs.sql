-- The runs of _judged_runs that count, each with the sweep in which it is compared. Experiments are one sweep if the
-- same settings vary inside each, as with a folder for each learning rate.
-- Grain: one row per run.
create macro _sweep_runs(judged_runs, recorded) as table
    with judged as (select * from query_table(judged_runs)),

    varying as (select * from query_table(recorded)),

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
            taken.*,
            designs.varied,
            coalesce(designs.held, 0) as held,
            if(taken.is_pooled, null, designs.varied) as design,
            count(*) over (partition by taken.kind, design) as sweep_runs
        from taken
        left join designs on taken.kind = designs.kind and taken.experiment = designs.experiment
    )

    select placed.*, dense_rank() over (order by placed.sweep_runs desc, placed.kind asc, placed.design asc) as sweep
    from placed
