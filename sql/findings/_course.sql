-- The course of objectives, stretch by stretch: the median of a loss, which has outliers, and the mean of a reward,
-- which often takes few values. The loss is negated, so that higher is better throughout. `objectives` names a table
-- with the rows of _objectives to read.
-- Grain: one row per run.
create macro _course(objectives) as table
    with chosen as (
        select * from query_table(objectives)
    ),

    stretches as (
        select run_id, from_step, to_step, points, std_value, -median_value as level, -closing_min as closing
        from _stretches('chosen', 'loss')
        union all
        select run_id, from_step, to_step, points, std_value, mean_value as level, closing_max as closing
        from _stretches('chosen', 'reward')
    ),

    marked as (
        select
            *,
            max(level) over run as best,
            arg_max(from_step, level) over run as best_step,
            -- The best of the last three points shows a collapse that is too recent to move a median.
            max(closing) over run as run_closing,
            -- Where logging has thinned out, a stretch may be one point, which says too little.
            if(
                arg_max(points, from_step) over run >= 3,
                arg_max(level, from_step) over run,
                list_max(max_by(level, from_step, 3) over run)
            ) as last_level,
            arg_min(level, from_step) over run as opening
        from stretches
        window run as (partition by run_id)
    ),

    summarized as (
        select
            run_id,
            max(opening) as opening,
            max(best) as best,
            max(run_closing) as closing,
            max(last_level) as last_level,
            arg_max(points, from_step) as last_points,
            median(if(from_step <= best_step, std_value, null)) as calm,
            -- The turmoil of a curve that has blown up is not its noise.
            if(
                min(if(from_step > best_step, level, null)) < max(best) - greatest(abs(max(best)), 20 * calm)
                and calm > 0,
                calm,
                greatest(median(std_value), quantile_cont(std_value, 0.75) / 1.25)
            ) as noise,
            -- The end of the last stretch that was still near the best.
            max(if(level >= best - 0.25 * (best - least(last_level, run_closing)), to_step, null)) as turning_step,
            arg_max(level, if(level != 0, from_step, null)) as last_nonzero,
            max(if(level != 0, to_step, null)) as zero_step
        from marked
        group by run_id
    )

    select
        run_id,
        opening,
        best,
        closing,
        last_nonzero,
        zero_step,
        turning_step,
        if(closing < last_level - 4 * noise, closing, last_level) as final,
        -- Of the difference between two stretches.
        1.25 * noise * sqrt(2 / last_points) as final_error
    from summarized
