-- How long each unfinished run had been silent at the last load that looked. No reader's clock enters.
-- is_stalled is NULL where its interval is not known. pipeline/alerts/activity.py has the same rule.
-- Grain: one row per unfinished run that a load has looked at.
select
    _activity.run_id,
    _activity.interval_seconds,
    _activity.step_seconds,
    _activity.last_line,
    _activity.was_alive,
    _activity.logged_at is not null as is_timed,
    epoch_us(_activity.looked_at) as looked_at_us,
    (epoch_us(_activity.looked_at) - epoch_us(_activity.active_at)) / 1e6 as silent_seconds,
    silent_seconds > _thresholds.stalled_intervals * _activity.interval_seconds
    and silent_seconds > _thresholds.stalled_minutes * 60
    and silent_seconds > 3 * _activity.pause_seconds as is_silent,
    if(_activity.interval_seconds is null, null, is_silent) as is_stalled
from _activity
cross join _thresholds
where _activity.looked_at is not null
