-- What each run cost, and how much of that was for nothing. Parts of a launch are by logged times, else by its share
-- of steps. The two kinds of waste can overlap. It runs the health checks, and so is slower than run_summary.
-- Grain: one row per run.
-- Columns:
-- hours: Training time over all launches. A launch that left no times adds nothing.
-- gpu_hours: As in run_summary.
-- abandoned_hours: Spent on steps that a later launch did again. NULL if such a launch left no times.
-- abandoned_gpu_hours: The same, times the GPUs.
-- critical_step: The earliest step of a critical finding, other than stalled.
-- hours_after_critical: Spent beyond that step. 0 without such a finding.
-- gpu_hours_after_critical: The same, times the GPUs.
-- bytes_on_disk: The size of its checkpoints that are still there.
with stored as (
    select run_id, sum(if(on_disk, checkpoint_bytes, 0))::bigint as bytes
    from checkpoints
    group by run_id
),

wasted as (
    select
        run_id,
        any_value(critical_step) as critical_step,
        if(bool_and(seconds is not null or kind = 'late'), sum(if(kind = 'late', 0, seconds)), null) as abandoned,
        if(bool_and(seconds is not null or kind != 'late'), sum(if(kind = 'late', seconds, 0)), null) as late,
        sum(if(kind = 'late', 0, seconds) * gpus) as gpu_abandoned,
        sum(if(kind = 'late', seconds, 0) * gpus) as gpu_late
    from _wasted_seconds
    group by run_id
)

select
    summary.run_id,
    summary.name,
    summary.runtime_seconds / 3600 as hours,
    summary.gpu_hours,
    wasted.abandoned / 3600 as abandoned_hours,
    if(wasted.abandoned is null, null, wasted.gpu_abandoned / 3600) as abandoned_gpu_hours,
    wasted.critical_step,
    wasted.late / 3600 as hours_after_critical,
    if(wasted.late is null, null, wasted.gpu_late / 3600) as gpu_hours_after_critical,
    if(stored.run_id is null, 0, stored.bytes) as bytes_on_disk
from run_summary as summary
left join wasted on summary.run_id = wasted.run_id
left join stored on summary.run_id = stored.run_id
