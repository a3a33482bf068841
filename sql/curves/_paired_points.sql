-- One curve against another, paired at the steps of whichever has fewer points in the run. Where the other lacks such
-- a step it is interpolated, never extrapolated. Smoothing comes after pairing, so both means cover the same steps.
-- Grain: one row per run and paired step.
create macro _paired_points(y_key, x_key, smoothing, run_ids) as table
    with sides as materialized (
    -- One key at a time, so that each scan skips the other metrics.
        select ys.run_id, 'y' as key, ys.step as x, ys.value from _curve_points([y_key], 'step', 1, run_ids) as ys
        union all
        select xs.run_id, 'x' as key, xs.step as x, xs.value from _curve_points([x_key], 'step', 1, run_ids) as xs
    ),

    sparser as (
        select sides.run_id, if(2 * count(*) filter (where sides.key = 'x') < count(*), 'x', 'y') as key
        from sides
        group by sides.run_id
    ),

    -- A value that was logged as NaN is not one to fill in.
    broken as (
        select ys.run_id, ys.step from _non_finite_marks([y_key], 'step', 1e18, run_ids) as ys
        union all
        select xs.run_id, xs.step from _non_finite_marks([x_key], 'step', 1e18, run_ids) as xs
    ),

    wanted as (
        select sides.run_id, sides.x, unnest(['x', 'y']) as key
        from sides
        inner join sparser on sides.run_id = sparser.run_id and sides.key = sparser.key
        anti join broken on sides.run_id = broken.run_id and sides.x = broken.step
    ),

    pairs as (
        select
            halves.run_id,
            halves.x as step,
            any_value(halves.value) filter (where halves.key = 'x') as x,
            any_value(halves.value) filter (where halves.key = 'y') as y,
            bool_or(halves.is_interpolated) as is_interpolated
        from _values_at('sides', 'wanted') as halves
        group by halves.run_id, halves.x
        having count(*) = 2
    )

    select
        pairs.run_id,
        y_key as key,
        pairs.step,
        avg(pairs.x) over latest as x,
        avg(pairs.y) over latest as value,
        pairs.is_interpolated
    from pairs
    window latest as (
        partition by pairs.run_id order by pairs.step
        rows between greatest(smoothing, 1) - 1 preceding and current row  -- noqa: PRS
    )
