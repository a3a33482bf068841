-- Curves with NaN or infinite values, or with nulls that stand for them. TRL and verl write NaN as null, as do many
-- JSON libraries. Elsewhere a null may mean "not measured", so it counts only where a curve turns null for good.
-- Grain: one row per run, split, dataset and metric with such values.
with gaps as (
    select
        run_id,
        split,
        dataset,
        metric,
        count(*) as missing,
        min(step) as from_step,
        min(if(non_finite is null, null, step)) as non_finite_step,
        max(step) as to_step,
        list_min(max_by(step, step, 3)) as third_last_step
    from metrics
    where value is null
    group by all
),

placed as (
    select
        gaps.*,
        curves.points,
        curves.non_finite_points,
        curves.raw_keys,
        checked.has_loss,
        to_step = last_step as is_last,
        missing >= 3 and third_last_step > last_step - 2.5 * spacing as are_last_three,
        from_step > last_step - 1.5 * missing * spacing as are_all_late,
        from_step = first_step and not is_last and to_step < first_step + 1.5 * missing * spacing as are_all_early,
        missing > non_finite_points and missing < points and gaps.split = 'train'
        and (gaps.metric in ('grad_norm', 'reward', 'kl', 'entropy') or contains(gaps.metric, 'loss'))
        and (
            (are_last_three and are_all_late and from_step > first_step + spacing)
            or (checked.trainer in ('grpo', 'rloo', 'verl') and missing >= greatest(3, non_finite_share * points))
        ) as nulls_count
    from gaps
    inner join _checked_series as curves
        on
            gaps.run_id = curves.run_id and gaps.split = curves.split
            and gaps.dataset = curves.dataset and gaps.metric = curves.metric
    inner join _checked_runs as checked on gaps.run_id = checked.run_id
    cross join _thresholds
),

counted as (
    select * replace (coalesce(nulls_count, false) as nulls_count) from placed
)

select
    run_id,
    split,
    dataset,
    metric,
    points,
    raw_keys,
    has_loss,
    nulls_count,
    is_last,
    are_last_three,
    are_all_late,
    are_all_early,
    if(nulls_count, missing, non_finite_points) as missing,
    if(nulls_count, from_step, non_finite_step) as step
from counted
where nulls_count or non_finite_points > 0
