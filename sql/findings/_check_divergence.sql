-- The loss or reward ends far worse than its best stretch, by more than noise, and has lost much of its gain. Or the
-- loss drops at once to exactly 0, which is how the Trainer logs NaN by default.
-- Grain: one row per run that logs its objective.
with curves as (
    select * from _objectives cross join _thresholds
),

suspects as (
    select
        *,
        -- It rose all along, and the noise at its end explains both its peak and its last value.
        coalesce(
            direction * (tail_mean - mean_value) > 0.3 * abs(tail_mean - head_mean)
            and direction * (tail_mean - head_mean) > 3 * change_error and window_points >= 10
            and greatest(direction * min_value, direction * max_value) < direction * tail_mean + 4 * tail_std
            and direction * last_value > direction * tail_mean - 2.5 * tail_std
            and tail_std < 1.5 * head_std, false
        ) as is_steady
    from curves
    where finite_points >= min_points and min_value < max_value and (
        was_redefined or (metric = 'loss' and last_value = 0)
        or (
            not is_steady and least(direction * tail_mean, direction * last_value)
            <= divergence_gain_lost * direction * head_mean
            + (1 - divergence_gain_lost) * greatest(direction * min_value, direction * max_value)
        )
    )
),

measured as (
    select
        curves.*,
        course.* exclude (run_id),
        coalesce(if(metric = 'loss', abs(best), max_value - min_value), 0) as magnitude,
        metric = 'loss' and coalesce(closing, final) = 0
        and last_nonzero < -0.05 and last_nonzero < 0.1 * opening as is_zeroed
    from curves
    left join _course('suspects') as course on curves.run_id = course.run_id
),

judged as (
    select
        *,
        case
            when finite_points < min_points then 'too_short'
            when is_zeroed then 'critical'
            when
                best - final > greatest(
                    5 * final_error, divergence_worsening * magnitude, divergence_gain_lost * (best - opening)
                )
                then if(final <= opening + 0.1 * (best - opening), 'critical', 'warning')
            else 'ok'
        end as verdict
    from measured
)

select
    run_id,
    verdict,
    split,
    dataset,
    metric,
    case
        when not is_zeroed then turning_step
        when min_value = 0 and abs(step_at_min::double - zero_step) <= 50 * spacing then step_at_min
        else zero_step
    end as step,
    direction * if(is_zeroed, 0, final) as observed,
    direction * if(is_zeroed, last_nonzero, best) as baseline,
    if(
        is_zeroed,
        format('loss drops from {} to exactly 0 near step {} and stays there.', _figure(baseline), step),
        format(
            '{} {} {} at its best, turned near step {} and ends near {}.',
            metric, if(best = opening, 'began with', format('went from {} to', _figure(direction * opening))),
            _figure(baseline), step, _figure(observed)
        )
    ) as evidence,
    if(
        is_zeroed,
        'The Trainer logs a NaN loss as 0. Set logging_nan_inf_filter=False, and resume from before that step.',
        'Resume from a checkpoint before that step with a lower learning rate, and look at the data near it.'
    ) as advice
from judged
