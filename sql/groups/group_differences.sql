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
-- ci_low: Lower end of Welch's 95% interval for the difference. NULL if either group has one run, or neither has spread.
-- ci_high: Upper end.
-- verdict: better or worse (higher or lower, if neither is better) where the interval excludes zero; else within
--     noise, too few runs, or no spread where neither group's runs differ among themselves.
create macro group_differences(baseline, figure := 'tail_mean', groups := 'run_groups') as table
    with stats as materialized (
        select each_group.*, each_group.std * each_group.std / each_group.n as variance
        from group_stats(figure := figure, groups := groups) as each_group
    ),

    given_names as (select * from query_table(groups)),

    known as (
        select
            coalesce(
                any_value(given_names.group_name) filter (where given_names.group_name = baseline),
                error('No group is called ' || baseline || '. The view run_groups lists the seed groups.')
            ) as group_name
        from given_names
    ),

    pairs as (
        select
            other.*,
            other.mean - base.mean as difference,
            other.variance + base.variance as joint_variance,
            other.variance / nullif(other.variance + base.variance, 0) as share,
            base.n as base_n,
            coalesce(other.caveat = 'no spread' and base.caveat = 'no spread', false) as lacks_spread
        from stats as other
        inner join stats as base on other.key = base.key and other.variant is not distinct from base.variant
        where base.group_name = (select known.group_name from known) and other.group_name != baseline
    ),

    intervals as (
        select
            pairs.*,
            if(pairs.lacks_spread, null, sqrt(pairs.joint_variance) * _t_critical(
                1 / (pow(pairs.share, 2) / (pairs.n - 1) + pow(1 - pairs.share, 2) / (pairs.base_n - 1))
            )) as margin
        from pairs
    )

    select
        intervals.group_name,
        intervals.key,
        intervals.split,
        intervals.dataset,
        intervals.metric,
        intervals.variant,
        intervals.difference,
        intervals.difference - intervals.margin as ci_low,
        intervals.difference + intervals.margin as ci_high,
        case
            when intervals.lacks_spread
                then if(abs(intervals.difference) <= 2.4e-7 * abs(intervals.mean), 'within noise', 'no spread')
            when intervals.margin is null then 'too few runs'
            when abs(intervals.difference) <= intervals.margin then 'within noise'
            when intervals.better is null then if(intervals.difference > 0, 'higher', 'lower')
            else if((intervals.difference > 0) = (intervals.better = 'max'), 'better', 'worse')
        end as verdict
    from intervals
