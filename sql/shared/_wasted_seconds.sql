-- The seconds that a launch spent on steps that were abandoned, and those that came late: after a critical finding.
-- Each part is named once, since DuckDB 1.1 would plan the health checks again for each mention.
-- Grain: one row per launch and kind.
with critical as (
    select run_id, min(step) as step
    from run_checks
    where severity = 'critical' and check_name != 'stalled'
    group by run_id
),

resumed as (
    select
        launches.*,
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
),

-- The step beyond which the time was wasted. A launch that was abandoned before the finding's step has no late part.
cuts as (
    select
        resumed.*,
        kinds.kind,
        critical.step as critical_step,
        case
            when kinds.kind = 'abandoned' then resumed.kept_step
            when coalesce(resumed.kept_step >= critical.step, true) then critical.step
        end as cut,
        if(cut < resumed.last_step and resumed.began_at is not null, resumed.run_id, null) as timed_run_id
    from resumed
    cross join (values ('abandoned'), ('late')) as kinds (kind)
    left join critical on resumed.run_id = critical.run_id
),

times as (
    select run_id, step, wall_time from metrics
    where metric in ('loss', 'reward') and wall_time is not null
),

reached as (
    select
        cuts.*,
        max(times.wall_time) filter (
            where times.step between cuts.first_step and cuts.cut
            and times.wall_time between cuts.began_at and cuts.ended_at
        ) as reached_at
    from cuts
    left join times on cuts.timed_run_id = times.run_id
    group by all
)

select
    run_id,
    launch,
    kind,
    critical_step,
    gpus,
    case
        when cut is null or cut >= last_step then 0
        when cut < first_step or cut <= from_step then reached.seconds
        when reached_at is not null then least((epoch_us(ended_at) - epoch_us(reached_at)) / 1e6, reached.seconds)
        else reached.seconds * (last_step::double - cut) / (last_step - from_step)
    end as seconds
from reached
