-- group_curves for a list of keys.
-- Grain: one row per group, key, variant and grid point.
create macro _group_curves(keys, axis, points, smoothing, groups) as table
    with band_members as materialized (
        select grouped.run_id, grouped.group_name
        from _group_members(groups) as grouped
        anti join _left_behind(groups) as behind on grouped.run_id = behind.run_id
        where not grouped.stopped_early
    )

    select
        band_members.group_name,
        aligned.key,
        series.variant,
        aligned.x,
        count(*) as n,
        avg(aligned.value) as mean,
        _std(aligned.value) as std,
        _iqm(list_sort(list(aligned.value))) as iqm,
        avg(aligned.value) - _margin(aligned.value) as ci_low,
        avg(aligned.value) + _margin(aligned.value) as ci_high,
        min(aligned.value) as min_value,
        max(aligned.value) as max_value
    from
        _aligned_curves(
            keys, axis, points, smoothing, (select coalesce(list(everyone.run_id), []) from band_members as everyone)
        ) as aligned
    inner join band_members on aligned.run_id = band_members.run_id
    inner join series
        on aligned.run_id = series.run_id and aligned.key = _curve_key(series.split, series.dataset, series.metric)
    group by band_members.group_name, aligned.key, series.variant, aligned.x
