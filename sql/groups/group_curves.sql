-- Each group's mean curve with its spread, over aligned_curves. `groups` is as in group_stats, and the same runs
-- are left out.
-- Grain: one row per group, variant and grid point.
-- Columns:
-- group_name: The group.
-- key: The curve.
-- variant: As in series. Variants are never averaged together.
-- x: The grid point.
-- n: Runs whose curve spans it. Where n falls, the mean is over other runs than before.
-- mean: Their mean.
-- std: Sample standard deviation. NULL for one run.
-- iqm: Interquartile mean.
-- ci_low: Lower end of Student's 95% interval for the mean. NULL for one run.
-- ci_high: Upper end.
-- min_value: The lowest run's value.
-- max_value: The highest run's value.
create macro group_curves(curve, axis := 'step', points := 100, smoothing := 1, groups := 'run_groups') as table
    select bands.*
    from _group_curves([_key_of(curve)], axis, points, smoothing, groups) as bands
