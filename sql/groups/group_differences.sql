-- How each group's final figures differ from those of the group named `baseline`, where their variants agree. Other
-- arguments are those of group_stats.
-- Grain: one row per other group, key and variant.
-- Columns:
-- group_name: The group.
-- key: The curve.
-- split: As in series.
-- dataset: As in series.
-- metric: As in series.
-- variant: As in series.
-- difference: Its mean less the baseline's.
-- ci_low: Lower end of Welch's 95% interval for the difference. NULL if either group has one run, or neither has
--     spread.
-- ci_high: Upper end.
-- verdict: better or worse (higher or lower, if neither is better) where the interval excludes zero; else within
--     noise, too few runs, or no spread where neither group's runs differ among themselves.
create macro group_differences(baseline, figure := 'tail_mean', groups := 'run_groups') as table
    with all_stats as materialized (select * from _group_stats(figure, groups, null)),

    given_names as (select * from query_table(groups)),

    known as (
        select
            coalesce(
                any_value(given_names.group_name) filter (where given_names.group_name = baseline),
                error('No group is called ' || baseline || '. The view run_groups lists the seed groups.')
            ) as group_name
        from given_names
    )

    select gaps.*
    from _group_differences('all_stats', (select known.group_name from known)) as gaps
