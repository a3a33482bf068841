-- group_stats for the metrics in a list of names, or all for NULL.
-- Grain: one row per group, key and variant.
create macro _group_stats(figure, groups, metric_names) as table
    with members as materialized (
        select
            grouped.run_id, grouped.name, grouped.group_name,
            grouped.stopped_early or behind.run_id is not null as stopped_early
        from _group_members(groups) as grouped
        left join _left_behind(groups) as behind on grouped.run_id = behind.run_id
    ),

    finals as (
        select
            members.group_name,
            figures.*,
            _named_figure(figure, figures.tail_mean, figures.last_value, figures.best_value, figures.gain) as value
        from _figures as figures
        inner join members on figures.run_id = members.run_id
        where not members.stopped_early and (metric_names is null or list_contains(metric_names, figures.metric))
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
