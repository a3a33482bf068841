-- Each run's headline figures.
-- Grain: one row per run.
select
    runs.run_id,
    runs.name,
    runs.status,
    runs.steps_done
from runs
