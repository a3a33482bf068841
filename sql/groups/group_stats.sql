-- Final figures over the runs of each group. `figure` is a column of leaderboard: tail_mean, last_value, best_value or
-- gain. `groups` names a view, or a query of a WITH clause, with run_id and group_name.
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
-- ci_low: Lower end of Student's 95% interval for the mean. NULL for one run.
-- ci_high: Upper end.
-- runs_from_summary: Runs whose closing figure stands in for the curve.
create macro group_stats(figure := 'tail_mean', groups := 'run_groups') as table
    with finals as (
        select
            grouped.group_name,
            figures.*,
            case figure
                when 'tail_mean' then figures.tail_mean
                when 'last_value' then figures.last_value
                when 'best_value' then figures.best_value
                when 'gain' then figures.gain
                else error('figure must be tail_mean, last_value, best_value or gain')
            end as value
        from _figures as figures
        inner join _group_members(groups) as grouped on figures.run_id = grouped.run_id
        where not grouped.stopped_early
    )

    select
        finals.group_name,
        finals.key,
        finals.split,
        finals.dataset,
        finals.metric,
        finals.variant,
        any_value(finals.better) as better,
        count(*) as n,
        avg(finals.value) as mean,
        _std(finals.value) as std,
        _iqm(list_sort(list(finals.value))) as iqm,
        avg(finals.value) - _margin(finals.value) as ci_low,
        avg(finals.value) + _margin(finals.value) as ci_high,
        count(*) filter (where finals.from_summary) as runs_from_summary
    from finals
    where finals.value is not null
    group by finals.group_name, finals.key, finals.split, finals.dataset, finals.metric, finals.variant
