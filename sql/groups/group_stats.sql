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
    with members as materialized (select * from _group_members(groups)),

    finals as (
        select
            members.group_name,
            figures.*,
            case figure
                when 'tail_mean' then figures.tail_mean
                when 'last_value' then figures.last_value
                when 'best_value' then figures.best_value
                when 'gain' then figures.gain
                else error('figure must be tail_mean, last_value, best_value or gain')
            end as value
        from _figures as figures
        inner join members on figures.run_id = members.run_id
        where not members.stopped_early
    ),

    stopped as (
        select members.group_name, string_agg(members.name, ', ' order by members.name) as run_names
        from members
        where members.stopped_early
        group by members.group_name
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
        avg(finals.value) - if(_all_agree(finals.value), null, _margin(finals.value)) as ci_low,
        avg(finals.value) + if(_all_agree(finals.value), null, _margin(finals.value)) as ci_high,
        count(*) filter (where finals.from_summary) as runs_from_summary,
        case when count(*) = 1 then 'one run' when _all_agree(finals.value) then 'no spread' end as caveat,
        any_value(stopped.run_names) as left_out
    from finals
    left join stopped on finals.group_name = stopped.group_name
    where finals.value is not null
    group by finals.group_name, finals.key, finals.split, finals.dataset, finals.metric, finals.variant
