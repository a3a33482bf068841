-- When each run first reached a threshold, by the mean of a full window of `smoothing` points. It is reached from
-- below if higher is better, and from above if lower is; otherwise from the side on which the curve starts.
-- Contained and excluded runs are left out.
-- Grain: one row per run that has the curve.
-- Columns:
-- run_id: The run.
-- name: Its name.
-- key: The curve.
-- variant: As in series.
-- step: The first such step. NULL, as are the columns after it, if the run never got there.
-- value: The smoothed value there.
-- epoch: The epoch there, where logged.
-- tokens: Tokens seen by then, where logged.
-- elapsed_seconds: Seconds taken by then, where known.
create macro first_reached(curve, threshold, smoothing := 1, run_ids := null) as table
    with contenders as materialized (
        select
            series.run_id,
            counted.name,
            _curve_key(series.split, series.dataset, series.metric) as key,
            series.variant,
            coalesce(series.better = 'max', series.first_value <= threshold) as rising
        from series
        inner join _counted_runs as counted on series.run_id = counted.run_id
        where
            _curve_key(series.split, series.dataset, series.metric) = _key_of(curve)
            and series.run_id in (select named.run_id from _named_runs(run_ids) as named)
    ),

    full_windows as (
        select logged.*
        from _curve_points([_key_of(curve)], 'step', smoothing, run_ids) as logged
        qualify row_number() over (partition by logged.run_id order by logged.step) >= smoothing
    ),

    arrivals as (
        select full_windows.*
        from full_windows
        inner join contenders on full_windows.run_id = contenders.run_id
        where if(contenders.rising, full_windows.smoothed >= threshold, full_windows.smoothed <= threshold)
        qualify row_number() over (partition by full_windows.run_id order by full_windows.step) = 1
    )

    select
        contenders.run_id,
        contenders.name,
        contenders.key,
        contenders.variant,
        arrivals.step,
        arrivals.smoothed as value,
        arrivals.epoch,
        arrivals.tokens,
        arrivals.elapsed_seconds
    from contenders
    left join arrivals on contenders.run_id = arrivals.run_id
