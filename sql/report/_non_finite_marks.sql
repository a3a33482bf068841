-- Where curves were NaN or infinite. Of a curve with many such points, `most` are kept, evenly spread from the first.
-- Grain: one row per run, key and kept step.
create macro _non_finite_marks(keys, axis, most, run_ids) as table
    with marks as (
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
        inner join runs on metrics.run_id = runs.run_id
        where metrics.non_finite is not null and metrics.run_id in (select unnest(run_ids))
    )

    select marks.run_id, marks.key, marks.step, marks.x, marks.non_finite
    from marks
    where marks.key in (select unnest(keys))
    qualify
        (row_number() over (partition by marks.run_id, marks.key order by marks.step) - 1)
        % ceil(count(*) over (partition by marks.run_id, marks.key) / most) = 0
