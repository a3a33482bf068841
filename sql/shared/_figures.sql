-- The figures of every series. Where a run has no such curve, a closing figure such as eval_loss stands in.
-- Grain: one row per run, split, dataset and metric.
select
    *,
    _curve_key(split, dataset, metric) as key,
    case better when 'max' then max_value when 'min' then min_value end as best_value,
    case better when 'max' then step_at_max when 'min' then step_at_min end as step_at_best,
    if(std_value is null, null, tail_mean - head_mean) as gain,
    sqrt((head_std * head_std + tail_std * tail_std) / window_points) as gain_se
from _figure_candidates
-- A filter is applied before a window only if its column is in the partition, so key is there too.
qualify rank() over (partition by run_id, key, metric, split, dataset order by from_summary) = 1
