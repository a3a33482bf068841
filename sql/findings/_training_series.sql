-- The training curves that have a finite value.
-- Grain: one row per run and metric.
select
    *,
    -- Nulls are not counted in `series`, but a tenth of the finite values is.
    least(points - non_finite_points, 10 * window_points + 9) as finite_points,
    -- The whole curve's mean is the steadier figure, unless the last tenth clearly departs from it.
    if(
        window_points >= 3 and abs(tail_mean - mean_value) > 2.5 * std_value / sqrt(window_points),
        tail_mean, mean_value
    ) as recent_mean,
    -- The standard error of tail_mean less head_mean. Written so that no square overflows.
    greatest(head_std, tail_std) / sqrt(window_points)
    * sqrt(1 + coalesce(pow(least(head_std, tail_std) / nullif(greatest(head_std, tail_std), 0), 2), 0)) as change_error
from _checked_series
where split = 'train' and dataset = 'default' and window_points > 0
