-- Training curves cut into stretches of 3 to 50 points, about 20 for a short curve. Nothing has to be sorted, and a
-- long curve's stretches stay the same as it grows. `curves` names a table with the rows of _training_series to read,
-- one a run, of `metric_name` or `other_name`. These are literals, so that other metrics' row groups are skipped.
-- step_at_level is a stretch's first step with a value of at least that table's onset_level, where it has one.
-- Grain: one row per run and stretch.
create macro _stretches(curves, metric_name, other_name := null) as table
    with leveled as (
        select * from query_table(curves)
        union all by name
        select null::double as onset_level where false
    ),

    cuts as (
        select
            run_id,
            metric,
            first_step,
            last_step,
            spacing,
            onset_level,
            least(greatest(points // 20, 3), 50) * spacing as width
        from leveled
        where metric in (metric_name, other_name)
    ),

    placed as (
        select
            metrics.run_id,
            metrics.step,
            cuts.onset_level,
            -- Squares of larger values overflow.
            least(greatest(metrics.value, -1e100), 1e100) as value,
            metrics.step > cuts.last_step - 2.5 * cuts.spacing as is_closing,
            -- The last stretch takes the remainder.
            least(
                floor((metrics.step::double - cuts.first_step) / cuts.width),
                greatest(floor((cuts.last_step::double - cuts.first_step + cuts.spacing) / cuts.width) - 1, 0)
            ) as stretch
        from metrics
        inner join cuts on metrics.run_id = cuts.run_id and metrics.metric = cuts.metric
        where
            (metrics.metric = metric_name or metrics.metric = coalesce(other_name, metric_name))
            and metrics.split = 'train' and metrics.dataset = 'default'
            and metrics.value is not null and metrics.step >= cuts.first_step
    )

    select
        run_id,
        min(step) as from_step,
        max(step) as to_step,
        count(*) as points,
        avg(value) as mean_value,
        median(value) as median_value,
        stddev_samp(value) as std_value,
        max(value) as max_value,
        arg_max(step, value) as step_at_max,
        arg_min(step, if(value > 0, value, null)) as step_at_positive_min,
        min(if(value >= onset_level, step, null)) as step_at_level,
        avg(if(value > 0, value, null)) as positive_mean,
        median(if(value > 0, value, null)) as positive_median,
        -- Of the curve's last three points. NULL where logging has thinned out so that fewer are in reach.
        if(count_if(is_closing) >= 3, min(if(is_closing, value, null)), null) as closing_min,
        if(count_if(is_closing) >= 3, max(if(is_closing, value, null)), null) as closing_max
    from placed
    group by run_id, stretch
