-- What each reward function contributed, unweighted, as logged under rewards/<function>/mean.
-- Grain: one row per run, split, dataset and reward function.
-- Columns:
-- component: The reward function's name.
-- gain: tail_mean less head_mean.
-- gain_se: Standard error of the gain, taking points as independent. NULL under 20 points.
-- is_constant: It never changed, so it taught nothing.
-- is_partial: It began after the run's other components, or ended before them.
-- from_summary: True where the run has no such curve, and its closing figure stands in.
select
    figures.run_id,
    runs.name,
    figures.split,
    figures.dataset,
    regexp_extract(figures.metric, '^rewards/(.+)/mean$', 1) as component,
    figures.head_mean,
    figures.tail_mean,
    figures.last_value,
    figures.gain,
    figures.gain_se,
    figures.first_step,
    figures.last_step,
    figures.points,
    figures.non_finite_points,
    figures.std_value is not null and figures.min_value = figures.max_value as is_constant,
    figures.first_step > min(figures.first_step) over siblings
    or figures.last_step < max(figures.last_step) over siblings as is_partial,
    figures.from_summary
from _figures as figures
inner join runs on figures.run_id = runs.run_id
where figures.metric like 'rewards/_%/mean' and figures.split != 'summary'
window siblings as (partition by figures.run_id, figures.split, figures.dataset)
