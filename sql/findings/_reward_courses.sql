-- The course of reward functions and held-out scores, as moving means over a fifth to a tenth of their points.
-- `curves` names a table with the rows of _checked_series to read.
-- Grain: one row per run, split, dataset and metric.
create macro _reward_courses(curves) as table
    with chosen as (
        select run_id, split, dataset, metric, least(greatest(points // 5, 1), greatest(points // 10, 20)) as width
        from query_table(curves)
    ),

    -- In two parts, so that the row groups of other metrics are skipped unless a run has a score of another name.
    chosen_points as (
        select chosen.*, step, value
        from metrics
        inner join chosen
            on
                metrics.run_id = chosen.run_id and metrics.split = chosen.split
                and metrics.dataset = chosen.dataset and metrics.metric = chosen.metric
        where metrics.metric like 'rewards/%/mean'
        union all
        select chosen.*, step, value
        from metrics
        inner join chosen
            on
                metrics.run_id = chosen.run_id and metrics.split = chosen.split
                and metrics.dataset = chosen.dataset and metrics.metric = chosen.metric
        where chosen.metric not like 'rewards/%/mean' and metrics.split != 'train'
    ),

    smoothed as (
        select
            * exclude (value),
            least(greatest(value, -1e100), 1e100) as bounded,
            bounded - lag(bounded) over curve as jump,
            if(count(*) over recent = width, avg(bounded) over recent, null) as level,
            min(step) over recent as from_step
        from chosen_points
        where value is not null
        window
            curve as (partition by run_id, split, dataset, metric order by step),
            recent as (curve rows between width - 1 preceding and current row)  -- noqa: PRS
    ),

    marked as (
        select
            *,
            max(level) over whole as best,
            arg_max(level, step) over whole as final,
            max(if(bounded != 0, step, null)) over whole as last_nonzero_step
        from smoothed
        window whole as (partition by run_id, split, dataset, metric)
    )

    select
        run_id,
        split,
        dataset,
        metric,
        count(*) as scored_points,
        max(best) as best,
        max(final) as final,
        min(if(level = best, from_step, null)) as best_from,
        min(if(level = best, step, null)) as best_to,
        -- The middle of the last window that was still nearer to the best than to the end.
        max(if(level >= best / 2 + final / 2, from_step // 2 + step // 2, null)) as held_until,
        -- Of the difference between two levels. The jumps between neighbours tell it, whatever the trend.
        sqrt(avg(jump * jump) / max(width)) as level_error,
        count_if(step > last_nonzero_step) as dead_points,
        min(if(step > last_nonzero_step, step, null)) as dead_from,
        count_if(bounded != 0) / count_if(step <= last_nonzero_step) as live_share,
        avg(if(step <= last_nonzero_step, bounded, null)) as live_mean
    from marked
    group by run_id, split, dataset, metric
