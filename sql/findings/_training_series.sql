-- The training curves that have a finite value.
-- Grain: one row per run and metric.
select
    *,
    -- The tail, unless that is too few points to stand for a level.
    if(window_points >= 3, tail_mean, mean_value) as recent_mean,
    -- The standard error of tail_mean less head_mean. Written so that no square overflows.
    greatest(head_std, tail_std) / sqrt(window_points)
    * sqrt(1 + coalesce(pow(least(head_std, tail_std) / nullif(greatest(head_std, tail_std), 0), 2), 0)) as change_error
from _checked_series
where split = 'train' and dataset = 'default' and window_points > 0
