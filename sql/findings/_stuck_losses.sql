-- Losses that are stuck beyond doubt, however few their points: all values lie within a narrow band, or a classifier's
-- loss and accuracy end where guessing puts them. The evaluation loss stands in where no training loss is logged.
-- Grain: one row per such run.
with losses as (
    select
        curves.*,
        max_value - min_value <= no_learning_loss_share * abs(mean_value) as is_narrow,
        least(points - non_finite_points, 10 * window_points + 9) as finite_points,
        -- Guessing evenly among k classes gives a loss of ln k.
        round(exp(least(tail_mean, 20))) as classes,
        min_points
    from _checked_series as curves cross join _thresholds
    where split in ('train', 'eval') and metric = 'loss' and better = 'min' and window_points > 0
),

accuracies as (
    select run_id, max(tail_mean) as accuracy from _checked_series where metric = 'accuracy' group by run_id
),

judged as (
    select
        losses.*,
        accuracy,
        coalesce(
            classes >= 2 and abs(tail_mean - ln(greatest(classes, 1))) < 0.02 * tail_mean
            and accuracy * classes between 0.5 and 1.15 and finite_points >= 2 * min_points, false
        ) as is_guessing,
        bool_and(is_narrow) over run as all_narrow,
        sum(finite_points) over run as all_points
    from losses
    left join accuracies on losses.run_id = accuracies.run_id
    window run as (partition by losses.run_id)
    qualify row_number() over (run order by split desc, dataset asc) = 1
)

select
    run_id,
    split as stuck_split,
    dataset as stuck_dataset,
    last_step as stuck_step,
    head_mean as stuck_head,
    tail_mean as stuck_tail,
    is_guessing,
    case
        when is_guessing
            then format(
                'loss ends at {} and accuracy at {}, as when guessing among {} classes.',
                _figure(tail_mean), _figure(accuracy), classes::bigint
            )
        when min_value = max_value then format('{} loss is {} at every point.', split, _figure(min_value))
        else format(
            '{} loss stays within {}% of {} from step {} to {}.', split,
            _figure(ceil(1000 * greatest(max_value - mean_value, mean_value - min_value) / abs(mean_value)) / 10),
            _figure(mean_value), first_step, last_step
        )
    end as stuck_evidence
from judged
where is_guessing or (all_narrow and all_points >= min_points and finite_points >= min_points / 2)
