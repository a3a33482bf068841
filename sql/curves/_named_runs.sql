-- The runs in a list of ids, or all of them for NULL. The list is read once, not once for each row that it filters.
-- Grain: one row per run.
create macro _named_runs(run_ids) as table
    select unnest(coalesce(run_ids::varchar[], (select list(runs.run_id) from runs))) as run_id
