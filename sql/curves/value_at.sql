-- Each run's figures as if it had stopped at a budget on an axis, ranked by tail_mean as in leaderboard. Contained
-- and excluded runs are left out, and those whose curve does not span the budget.
-- Grain: one row per run.
-- Columns:
-- run_id: The run.
-- name: Its name.
-- key: The curve.
-- variant: As in series.
-- better: As in series.
-- rank: 1 is best among runs of the variant. NULL where neither direction is better.
-- tail_mean: Mean of the last tenth of the values up to the budget.
-- value: The value at the budget, interpolated between the points on either side.
-- step: The last logged step within the budget.
create macro value_at(curve, budget, axis := 'step', run_ids := null) as table
    with placed as not materialized (
        select logged.*
        from _curve_points([_key_of(curve)], axis, 1, run_ids) as logged
        where logged.x is not null
    ),

    -- Aggregates and a second look take a fraction of the time of a window over all points.
    edges as materialized (
        select
            placed.run_id,
            list_sort(list(placed.step) filter (where placed.x <= budget), 'desc')[
                greatest(count(*) filter (where placed.x <= budget) // 10, 1)
            ] as tail_step,
            max(placed.step) filter (where placed.x <= budget) as step,
            min(placed.step) filter (where placed.x > budget) as next_step
        from placed
        group by placed.run_id
    ),

    stopped as (
        select
            placed.run_id,
            placed.key,
            avg(placed.value) filter (where placed.x <= budget) as tail_mean,
            _interpolated(
                budget,
                any_value(placed.x) filter (where placed.step = edges.step),
                any_value(placed.value) filter (where placed.step = edges.step),
                any_value(placed.x) filter (where placed.step = edges.next_step),
                any_value(placed.value) filter (where placed.step = edges.next_step)
            ) as value,
            edges.step
        from placed
        inner join edges on placed.run_id = edges.run_id
        where (placed.x <= budget and placed.step >= edges.tail_step) or placed.step = edges.next_step
        group by placed.run_id, placed.key, edges.step
    )

    select
        stopped.run_id,
        counted.name,
        stopped.key,
        series.variant,
        series.better,
        case
            when series.better is not null then rank() over (
                partition by series.variant, series.better
                order by if(series.better = 'max', -stopped.tail_mean, stopped.tail_mean)
            )
        end as rank,
        stopped.tail_mean,
        stopped.value,
        stopped.step
    from stopped
    inner join _counted_runs as counted on stopped.run_id = counted.run_id
    inner join series
        on stopped.run_id = series.run_id and stopped.key = _curve_key(series.split, series.dataset, series.metric)
    where stopped.value is not null
