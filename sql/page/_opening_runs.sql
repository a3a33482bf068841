-- The runs that the page opens on: the latest of the kind of training that has lately had the most work. A run weighs
-- more with its points, but so little more that neither one long run nor many tiny trials decide. A run of a few points
-- is a demo, and one far longer than the others would squeeze them into a corner.
-- Grain: one row per run.
create macro _opening_runs(run_ids, most) as table
    with sizes as (
        select
            series.run_id,
            sqrt(least(sum(series.points), 1000)) as weight,
            max(series.points) >= 10 as is_substantial
        from series
        where series.split != 'summary' and series.run_id in (select unnest(run_ids))
        group by series.run_id
    ),

    candidates as (
        select
            runs.*,
            sizes.weight,
            -- Where the trainer is not known, runs are of a kind if they lie in one folder.
            concat_ws(' ', coalesce(runs.trainer, parse_dirpath(runs.path)), runs.step_unit) as kind
        from runs
        inner join sizes on runs.run_id = sizes.run_id
        qualify sizes.is_substantial or not bool_or(sizes.is_substantial) over ()
    ),

    lately as (
        select candidates.*
        from candidates
        qualify
            coalesce(epoch(max(candidates.last_activity_at) over ()) - epoch(candidates.last_activity_at), 0)
            <= 30 * 86400
    ),

    main_kind as (
        select lately.kind
        from lately
        group by lately.kind
        -- A lone run has nothing to be compared with.
        order by count(*) > 1 desc, sum(lately.weight) desc, lately.kind asc
        limit 1
    )

    select candidates.run_id
    from candidates
    inner join main_kind on candidates.kind = main_kind.kind
    qualify coalesce(candidates.steps_done <= 20 * median(candidates.steps_done) over (), true)
    order by candidates.last_activity_at desc, candidates.name asc
    limit most
