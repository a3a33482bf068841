-- Final figures over the runs of each group. `figure` is a column of leaderboard: tail_mean, last_value, best_value or
-- gain. `groups` names a view, or a query of a WITH clause, with run_id and group_name. A run that stopped well
-- before the others is left out.
-- Grain: one row per group, key and variant.
-- Columns:
-- group_name: The group.
-- key: The curve.
-- split: As in series.
-- dataset: As in series.
-- metric: As in series.
-- variant: As in series. Variants are never averaged together.
-- better: As in series.
-- n: Runs with a value.
-- mean: Their mean.
-- std: Sample standard deviation. NULL for one run.
-- iqm: Interquartile mean: a quarter of the runs, rounded down, is dropped from each end.
-- ci_low: Lower end of Student's 95% interval for the mean. NULL for one run, and for runs with no spread.
-- ci_high: Upper end.
-- runs_from_summary: Runs whose closing figure stands in for the curve.
-- caveat: Why there is no interval: one run, or no spread, where the runs agree and so say nothing of their noise.
-- left_out: The names of the group's runs that stopped early.
create macro group_stats(figure := 'tail_mean', groups := 'run_groups') as table
    select stats.*
    from _group_stats(figure, groups, null) as stats
