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
with critical as materialized (
    select run_id, min(step) as step
    from run_checks
    where severity = 'critical' and check_name != 'stalled'
    group by run_id
),

resumed as (
    select
        launches.*,
        critical.step as critical_step,
        min(launches.first_step) over (
            partition by launches.run_id order by launches.launch desc
            rows between unbounded preceding and 1 preceding
        ) - 1 as kept_step,
        -- The steps that it was timed for begin after this one.
        case
            when launches.launch = 1 and runs.fork_step >= launches.first_step then runs.fork_step
            when launches.launch = 1 and launches.first_step between 1 and launches.last_step / 2 then 0
            else launches.first_step::double - 1
        end as from_step
    from launches
    inner join runs on launches.run_id = runs.run_id
    left join critical on launches.run_id = critical.run_id
),

-- Of each launch, the step beyond which its time was wasted. One that ended before the finding's began has none.
cuts as (
    select *, 'abandoned' as kind, kept_step as cut from resumed
    union all
    select *, 'critical' as kind, if(kept_step < critical_step, null, critical_step) as cut from resumed
),

reached as (
    select cuts.run_id, cuts.launch, cuts.kind, max(metrics.wall_time) as reached_at
    from cuts
    inner join metrics on cuts.run_id = metrics.run_id
    where
        metrics.metric in ('loss', 'reward')
        and cuts.cut < cuts.last_step
        and metrics.step between cuts.first_step and cuts.cut
        and metrics.wall_time between cuts.began_at and cuts.ended_at
    group by cuts.run_id, cuts.launch, cuts.kind
),

parts as (
    select
        cuts.run_id,
        cuts.kind,
        cuts.gpus,
        case
            when cuts.cut is null or cuts.cut >= cuts.last_step then 0
            when cuts.cut < cuts.first_step or cuts.cut <= cuts.from_step then cuts.seconds
            when reached.reached_at is not null
                then least((epoch_us(cuts.ended_at) - epoch_us(reached.reached_at)) / 1e6, cuts.seconds)
            else cuts.seconds * (cuts.last_step::double - cuts.cut) / (cuts.last_step - cuts.from_step)
        end as seconds
    from cuts
    left join reached on cuts.run_id = reached.run_id and cuts.launch = reached.launch and cuts.kind = reached.kind
),

wasted as (
    select
        run_id,
        if(bool_or(kind = 'abandoned' and seconds is null), null, sum(if(kind = 'abandoned', seconds, 0))) as abandoned,
        sum(if(kind = 'abandoned', seconds, 0) * gpus) as gpu_abandoned,
        if(bool_or(kind = 'critical' and seconds is null), null, sum(if(kind = 'critical', seconds, 0))) as late,
        sum(if(kind = 'critical', seconds, 0) * gpus) as gpu_late
    from parts
    group by run_id
),

stored as (
    select run_id, sum(if(on_disk, checkpoint_bytes, 0))::bigint as bytes
    from checkpoints
    group by run_id
)

select
    summary.run_id,
    summary.name,
    summary.runtime_seconds / 3600 as hours,
    summary.gpu_hours,
    wasted.abandoned / 3600 as abandoned_hours,
    if(wasted.abandoned is null, null, wasted.gpu_abandoned / 3600) as abandoned_gpu_hours,
    critical.step as critical_step,
    wasted.late / 3600 as hours_after_critical,
    if(wasted.late is null, null, wasted.gpu_late / 3600) as gpu_hours_after_critical,
    if(stored.run_id is null, 0, stored.bytes) as bytes_on_disk
from run_summary as summary
left join critical on summary.run_id = critical.run_id
left join wasted on summary.run_id = wasted.run_id
left join stored on summary.run_id = stored.run_id
