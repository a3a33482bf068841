-- A training reward that climbed, beside a reward function or held-out score that fell or died.
-- Grain: one row per run and pair of such curves.
with gaining_runs as (
    -- Where the total falls too, the run has collapsed, and has found no way to be paid.
    select run_id, was_redefined from _objectives
    where metric = 'reward' and (tail_mean > head_mean or was_redefined) and not _is_episode_mean(raw_keys)
),

rewards as (
    select _training_series.* from _training_series cross join _thresholds
    where (metric = 'reward' or metric like 'rewards/%/mean') and finite_points >= 2 * min_points
),

climbers as (
    select
        run_id,
        metric as climber,
        -- A climb can be over within the first tenth.
        tail_mean - first_value > 3 * std_value as is_sudden,
        if(is_sudden, first_value, head_mean) as climbed_from,
        tail_mean as climbed_to
    from rewards
    where (is_sudden or tail_mean - head_mean > 3 * change_error) and tail_mean - climbed_from > 0.1 * abs(climbed_from)
),

candidates as (
    select * from rewards where metric != 'reward'
    union all by name
    select * from _held_out_scores where direction > 0 and points >= 3
),

suspects as (
    select candidates.*
    from candidates
    inner join gaining_runs on candidates.run_id = gaining_runs.run_id
    where
        candidates.run_id in (select run_id from climbers) and not (metric = 'reward' and was_redefined)
        and (
            (tail_mean = 0 and min_value = 0 and max_value > 0)
            or mean_value - tail_mean > greatest(0.03 * abs(mean_value), 2.5 * tail_std / sqrt(window_points))
            or head_mean - tail_mean > greatest(0.1 * abs(head_mean), 3 * head_std / sqrt(window_points))
        )
),

courses as (
    select
        course.*,
        suspects.min_value,
        suspects.max_value,
        reward_hacking_fall,
        reward_hacking_critical_fall,
        (best - final) / greatest(abs(best), abs(final)) as share_lost,
        -- A function that seldom pays can go long without, so it must have paid often before.
        min_value = 0 and live_share >= 1 / 3 and (course.split = 'train' or live_mean >= 0.05)
        and dead_points >= greatest(if(course.split = 'train', min_points, 3), scored_points / 10) as has_died,
        case
            when scored_points >= 2 * min_points then 4
            -- Among a few evaluations a steady fall passes for noise, so a large one needs less.
            when min_value >= 0 and max_value <= 1 and best - final >= 0.2 then 1.5
            else 3
        end as errors_needed
    from suspects
    inner join _reward_courses('suspects') as course
        on
            suspects.run_id = course.run_id and suspects.split = course.split
            and suspects.dataset = course.dataset and suspects.metric = course.metric
    cross join _thresholds
)

select
    courses.*,
    climbers.* exclude (run_id),
    _is_correctness(metric) as is_correctness,
    -- Better answers may well cost some length or form.
    bool_or(_is_correctness(climber)) over (partition by courses.run_id)
    and not is_correctness and metric like 'rewards/%' as is_trade
from courses
inner join climbers on courses.run_id = climbers.run_id
where
    (has_died or (share_lost >= reward_hacking_fall and best - final > errors_needed * level_error))
    and (metric != climber or split != 'train')
    -- A function that hardly counts beside the climber is no loss.
    and (is_correctness or metric not like 'rewards/%' or best - final >= 0.02 * (climbed_to - climbed_from))
