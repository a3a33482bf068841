-- Where curves were NaN or infinite. Of a curve with many such points, `most` are kept, evenly spread from the first.
-- Grain: one row per run, key and kept step.
create macro _non_finite_marks(keys, axis, most, run_ids) as table
    with chosen as (
        select series.run_id, series.split, series.dataset, series.metric
        from series
        where
            series.non_finite_points > 0
            and _curve_key(series.split, series.dataset, series.metric) in (select unnest(keys))
            and series.run_id in (select unnest(run_ids))
    ),

    marks as (
        select
            metrics.run_id,
            _curve_key(metrics.split, metrics.dataset, metrics.metric) as key,
            metrics.step,
            _axis_value(
                axis, metrics.step, metrics.epoch, metrics.tokens, metrics.elapsed_seconds,
                runs.steps_planned, runs.steps_done
            ) as x,
            metrics.non_finite
        from metrics
        inner join chosen
            on
                metrics.metric = chosen.metric
                and metrics.split = chosen.split
                and metrics.dataset = chosen.dataset
                and metrics.run_id = chosen.run_id
        inner join runs on metrics.run_id = runs.run_id
        where metrics.non_finite is not null
    )

    select marks.run_id, marks.key, marks.step, marks.x, marks.non_finite
    from marks
    qualify
        (row_number() over (partition by marks.run_id, marks.key order by marks.step) - 1)
        % ceil(count(*) over (partition by marks.run_id, marks.key) / most) = 0
