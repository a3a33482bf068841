-- Each run's figures for each metric, ranked by tail_mean among runs of the same variant. Contained and
-- excluded runs are left out.
-- Grain: one row per run, split, dataset and metric.
-- Columns:
-- rank: 1 is best. NULL where neither direction is better, or no value is finite.
-- best_value: The best single value. In a noisy curve it is mostly luck.
-- step_at_best: First step with that value.
-- gain: tail_mean less head_mean.
-- gain_se: Standard error of the gain, taking points as independent. NULL under 20 points.
-- from_summary: True where the run has no such curve, and its closing figure stands in.
select
    figures.run_id,
    counted.name,
    figures.key,
    figures.split,
    figures.dataset,
    figures.metric,
    figures.variant,
    figures.better,
    case
        when figures.better is not null and figures.tail_mean is not null then rank() over (
            partition by figures.key, figures.metric, figures.split, figures.dataset, figures.variant, figures.better
            order by if(figures.better = 'max', -figures.tail_mean, figures.tail_mean) nulls last
        )
    end as rank,
    figures.tail_mean,
    figures.last_value,
    figures.best_value,
    figures.step_at_best,
    figures.gain,
    figures.gain_se,
    figures.points,
    figures.non_finite_points,
    figures.last_step,
    counted.steps_done,
    counted.step_unit,
    counted.status,
    figures.from_summary
from _figures as figures
inner join _counted_runs as counted on figures.run_id = counted.run_id
