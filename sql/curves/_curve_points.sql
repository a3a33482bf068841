-- The finite points of some curves, placed on an axis, with the mean of the last `smoothing` of them.
-- Grain: one row per run, key and step.
create macro _curve_points(keys, axis, smoothing, run_ids) as table
    with chosen as (
        select
            series.run_id,
            runs.name,
            _curve_key(series.split, series.dataset, series.metric) as key,
            series.split,
            series.dataset,
            series.metric,
            runs.steps_planned,
            runs.steps_done
        from series
        inner join runs on series.run_id = runs.run_id
        where
            _curve_key(series.split, series.dataset, series.metric) in (select unnest(keys))
            and series.run_id in (select named.run_id from _named_runs(run_ids) as named)
    )

    select
        chosen.run_id,
        chosen.name,
        chosen.key,
        metrics.step,
        _axis_value(
            axis, metrics.step, metrics.epoch, metrics.tokens, metrics.elapsed_seconds,
            chosen.steps_planned, chosen.steps_done
        ) as x,
        metrics.value,
        case
            when smoothing <= 1 then metrics.value
            else avg(metrics.value) over (
                partition by chosen.run_id, chosen.key order by metrics.step
                rows between greatest(smoothing, 1) - 1 preceding and current row  -- noqa: PRS
            )
        end as smoothed,
        metrics.epoch,
        metrics.tokens,
        metrics.elapsed_seconds
    from metrics
    inner join chosen
        on
            metrics.metric = chosen.metric
            and metrics.split = chosen.split
            and metrics.dataset = chosen.dataset
            and metrics.run_id = chosen.run_id
    where metrics.value is not null
