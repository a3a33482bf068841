-- The series that the health checks read. To check a few runs, runlake narrows this view to them.
-- Grain: one row per run, split, dataset and metric.
select
    *,
    -- The mean number of steps between two points.
    coalesce((last_step::double - first_step) / nullif(points - 1, 0), 1) as spacing
from series
