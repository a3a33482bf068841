-- Where a run's steps lie on the other axes, for the report to interpolate between. Of a long run, about `most`
-- steps are kept, among them the first and last that have a place on each axis.
-- Grain: one row per run and kept step.
create macro _axis_knots(keys, most, run_ids) as table
    with steps as (
        select
            logged.run_id,
            logged.step,
            min(logged.epoch) as epoch,
            min(logged.tokens) as tokens,
            min(logged.elapsed_seconds) as elapsed_seconds
        from _curve_points(keys, 'step', 1, run_ids) as logged
        where coalesce(logged.epoch, logged.tokens, logged.elapsed_seconds) is not null
        group by logged.run_id, logged.step
    )

    select steps.run_id, steps.step, steps.epoch, steps.tokens, steps.elapsed_seconds
    from steps
    window
        alike as (partition by steps.run_id, steps.epoch is null, steps.tokens is null, steps.elapsed_seconds is null)
    qualify
        (row_number() over (alike order by steps.step) - 1) % ceil(count(*) over alike / most) = 0
        or steps.step = max(steps.step) over alike
