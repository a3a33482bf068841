-- The runs that rankings and groups count: not contained in another, and not tagged excluded=true.
-- Grain: one row per run.
select runs.*
from runs
where
    runs.contained_in is null
    and runs.run_id not in (
        select tags.run_id from tags
        where tags.tag = 'excluded' and lower(tags.tag_value) = 'true'
    )
