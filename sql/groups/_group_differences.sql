-- group_differences from a relation of group_stats, given by its name.
-- Grain: one row per other group, key and variant.
create macro _group_differences(relation, baseline) as table
    with given_stats as (select * from query_table(relation)),

    stats as (
        select each_group.*, each_group.std * each_group.std / each_group.n as variance
        from given_stats as each_group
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
        where base.group_name = baseline and other.group_name != baseline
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
