-- The params that have more than one value among the runs, with each run's. Contained and excluded runs are left out.
-- Grain: one row per run and differing param that it records.
-- Columns:
-- param: The param.
-- kind: setting, seed, version, or bookkeeping such as output paths and logging intervals.
-- value_text: This run's value. NULL for an unset one.
-- value_number: The value, where it is a number.
-- distinct_values: How many values it has among the runs. Unset counts as one.
-- runs_recording: Runs that record it.
select
    differing.run_id,
    runs.name,
    differing.param,
    differing.kind,
    differing.value_text,
    differing.value_number,
    differing.distinct_values,
    differing.runs_recording
from _param_differences((select list(counted.run_id) from _counted_runs as counted)) as differing
inner join runs on differing.run_id = runs.run_id
where differing.distinct_values > 1
