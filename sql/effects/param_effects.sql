-- Which settings go with a curve's final figure, each adjusted for the others. `figure` is as in group_stats. Runs are
-- compared within sweeps, which never mix variants or trainers; with `pooled`, experiments do not split them further.
-- Contained and excluded runs are left out, and those that stopped early or record no settings.
-- Grain: one row per sweep and setting that varies in it.
-- Columns:
-- param: A param, a tag or the model. Never a seed, a version or bookkeeping.
-- from_value: The value that the effect starts from.
-- to_value: The value that it leads to.
-- effect: The figure at to_value less that at from_value, with other settings held. Of all pairs of values, the largest
--     clear difference, else the largest. Where the verdict is confounded, it can include those settings' effects.
-- ci_low: Lower end of its interval. The intervals of all the settings of a sweep hold together with 95% confidence.
-- ci_high: Upper end.
-- verdict: better or worse (higher or lower, if neither is better) where the effect is clear and this setting's own;
--     else within noise, confounded, derived (from other settings), no spread, too few runs, or too many
--     values.
-- runs: Runs in the sweep.
-- confounded_with: The settings that always or nearly always changed with it, separated by a comma and a space.
-- best_at: The value with the best fitted figure, where the verdict is better or worse.
-- distinct_values: How many values it has in the sweep. Unset counts as one.
-- std_error: Standard error of the effect.
-- degrees_of_freedom: Those of the standard error.
-- sweep: Numbers the sweeps from 1, the one with most runs first.
-- experiments: The sweep's experiments, separated by a comma and a space.
-- key: The curve.
-- variant: As in series.
create macro param_effects(curve, figure := 'tail_mean', run_ids := null, pooled := false) as table
    with asked_results as (
        select *
        from _run_results(regexp_replace(_key_of(curve), '^summary/(train|eval|test)_', '\1/'), figure, run_ids, pooled)
    )

    select effects.* exclude (run_id, name, steps_done, left_out, is_short)
    from _explained('asked_results') as effects
    where effects.param is not null
    order by effects.sweep asc, abs(effects.effect)::float desc nulls last, effects.param asc
