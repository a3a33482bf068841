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
    with numbered as (
        select
            logged.*,
            lead(logged.x) over (partition by logged.run_id order by logged.step) as next_x,
            lead(logged.value) over (partition by logged.run_id order by logged.step) as next_value,
            row_number() over (partition by logged.run_id order by logged.step) as place,
            count(*) filter (where logged.x <= budget) over (partition by logged.run_id) as spent
        from _curve_points([_key_of(curve)], axis, 1, run_ids) as logged
        where logged.x is not null
    ),

    stopped as (
        select
            numbered.run_id,
            numbered.key,
            avg(numbered.value) as tail_mean,
            any_value(_interpolated(budget, numbered.x, numbered.value, numbered.next_x, numbered.next_value)) filter (
                where numbered.place = numbered.spent
            ) as value,
            max(numbered.step) as step
        from numbered
        where numbered.place <= numbered.spent and numbered.place > numbered.spent - greatest(numbered.spent // 10, 1)
        group by numbered.run_id, numbered.key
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
