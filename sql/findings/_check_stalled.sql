-- An unfinished run had been silent for many of its own intervals when a load last looked. It is critical if the run
-- was alive while its folder was being loaded, and only worth knowing if it was dead when first seen.
-- Grain: one row per run.
with last_words as (
    select run_id, first(ended_because order by launch desc) as ended_because
    from launches
    group by run_id
),

-- A job that went on in another directory, or was started again in its own, is not waited for.
followed as (
    select
        runs.run_id,
        coalesce(holder.last_activity_at >= runs.last_activity_at, false)
        or runs.last_activity_at < max(runs.started_at) over (partition by runs.path) as is_followed
    from runs
    left join runs as holder on runs.contained_in = holder.run_id
)

select
    checked.run_id,
    case
        when checked.status != 'unfinished' then 'not_applicable'
        when _silences.is_stalled is null then 'not_logged'
        when not _silences.is_stalled then 'ok'
        when followed.is_followed then 'not_applicable'
        when _silences.was_alive then 'critical'
        else 'info'
    end as verdict,
    null::varchar as split,
    null::varchar as dataset,
    null::varchar as metric,
    checked.steps_done as step,
    _silences.silent_seconds as observed,
    _silences.interval_seconds as baseline,
    concat(
        if(_silences.is_timed, 'Nothing was logged for ', 'Its files did not change for '),
        _duration(_silences.silent_seconds),
        ' after step ' || checked.steps_done,
        ' of ' || checked.steps_planned,
        ', as of the load at ' || strftime(make_timestamp(_silences.looked_at_us), '%Y-%m-%d %H:%M UTC'),
        '. The usual interval was ' || _duration(_silences.interval_seconds) || '.',
        coalesce(' It ended with: ' || last_words.ended_because, ' Its last line: ' || _silences.last_line)
    ) as evidence,
    'See whether the job still runs. If it died or hangs, resume it from its last checkpoint.' as advice
from _checked_runs as checked
inner join followed on checked.run_id = followed.run_id
left join _silences on checked.run_id = _silences.run_id
left join last_words on checked.run_id = last_words.run_id
