-- A training reward that climbed, beside a reward function or held-out score that fell or died.
-- Grain: one row per run and pair of such curves.
with runs_that_gain as (
    -- Where the total falls too, the run has collapsed, and has found no way to be paid.
    select run_id, was_redefined from _objectives
    where metric = 'reward' and (tail_mean > head_mean or was_redefined) and not _is_episode_mean(raw_keys)
),

curves as (
    select _checked_series.* from _checked_series cross join _thresholds
    where split = 'train' and (metric = 'reward' or metric like 'rewards/%/mean') and points >= 2 * min_points
    union all by name
    select * exclude (direction) from _held_out_scores where direction > 0 and points >= 3
),

roles as (
    select
        curves.*,
        split = 'train' and tail_mean > head_mean as may_climb,
        (metric != 'reward' or (split != 'train' and not was_redefined))
        and greatest(head_mean, mean_value) - tail_mean
        > greatest(0.02 * abs(greatest(head_mean, mean_value)), tail_std / sqrt(window_points)) as may_fall
    from curves
    inner join runs_that_gain on curves.run_id = runs_that_gain.run_id
),

suspects as (
    select * from roles qualify (may_climb or may_fall) and bool_or(may_fall) over (partition by run_id)
),

courses as (
    select
        *,
        regexp_matches(metric, '(?i)accura|correct|exact|pass|solve|success|(^|[/_])acc([/_]|$)') as is_correctness,
        (best - final) / greatest(abs(best), abs(final)) as share_lost,
        -- A function that seldom pays can go long without, so it must have paid often before.
        min_value = 0 and live_share >= 1 / 3
        and dead_points >= greatest(if(split = 'train', min_points, 3), scored_points / 10) as has_died,
        may_climb and final - opening > greatest(3 * level_error, 0.1 * abs(opening), (best - opening) / 2) as climbs,
        may_fall and (
            has_died or share_lost >= reward_hacking_fall and best - final > level_error * case
                when scored_points >= 2 * min_points then 4
                -- Among a few evaluations a steady fall passes for noise, so a large one needs less.
                when min_value >= 0 and max_value <= 1 and best - final >= 0.2 then 1.5
                else 3
            end
        ) as falls
    from suspects
    inner join _reward_courses('suspects') using (run_id, split, dataset, metric)
    cross join _thresholds
)

select
    fallen.*,
    climber.metric as climber,
    climber.opening as climbed_from,
    climber.final as climbed_to,
    -- Better answers may well cost some length or form.
    bool_or(climber.is_correctness) over (partition by fallen.run_id)
    and not fallen.is_correctness and fallen.metric like 'rewards/%' as is_trade
from courses as fallen
inner join courses as climber on fallen.run_id = climber.run_id
where
    fallen.falls and climber.climbs
    and (fallen.metric != climber.metric or fallen.split != 'train')
    -- A function that hardly counts beside the climber is no loss.
    and (
        fallen.is_correctness or fallen.metric not like 'rewards/%'
        or fallen.best - fallen.final >= 0.02 * (climber.final - climber.opening)
    )
