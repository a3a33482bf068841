-- The counted runs that have a curve, each with its figure. Runs of different `kind` are never compared.
-- Grain: one row per run.
create macro _run_results(curve_key, figure, run_ids, pooled) as table
    select
        counted.run_id, counted.name, counted.trainer, counted.model, figures.key, figures.variant, figures.better,
        coalesce(counted.experiment, '') as experiment,
        pooled as is_pooled,
        dense_rank() over (order by figures.variant, figures.better, counted.trainer, counted.step_unit) as kind,
        _named_figure(figure, figures.tail_mean, figures.last_value, figures.best_value, figures.gain) as result
    from _figures as figures
    inner join _counted_runs as counted on figures.run_id = counted.run_id
    where figures.key = curve_key and figures.run_id in (select named.run_id from _named_runs(run_ids) as named)
