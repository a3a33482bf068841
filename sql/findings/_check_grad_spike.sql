-- A gradient norm far above those before it. Judging by earlier points alone leaves out the large norms of the first
-- steps. Zeros, from batches with nothing to learn, are no part of the usual level.
-- Grain: one row per run that logs grad_norm.
with curves as (
    select * from _training_series cross join _thresholds where metric = 'grad_norm'
),

suspects as (
    -- A median lies within one standard deviation of the mean. Half of that allows for a level that drifts.
    select * from curves
    where
        points >= min_points
        and max_value > grad_spike_factor * greatest(min_value, least(mean_value - std_value, head_mean - head_std) / 2)
),

compared as (
    select
        run_id,
        max_value as peak,
        step_at_max as step,
        greatest(median(positive_median) over earlier, lag(positive_median) over in_order) as usual,
        greatest(median(max_value) over earlier, lag(max_value) over in_order / 3) as usual_peak,
        sum(points) over earlier as earlier_points
    from _stretches('suspects', 'grad_norm')
    window
        in_order as (partition by run_id order by from_step),
        earlier as (partition by run_id order by from_step rows between unbounded preceding and 1 preceding)
),

marked as (
    select
        *,
        -- Where most batches give next to no gradient, the others are many times the median and still no spikes.
        coalesce(peak > grad_spike_factor * usual and peak > 0.3 * grad_spike_factor * usual_peak, false) as is_spike
    from compared cross join _thresholds
    where earlier_points >= 5
),

spikes as (
    select
        run_id,
        count(*) filter (where is_spike) as spikes,
        max(peak) filter (where is_spike) as peak,
        arg_max(step, peak) filter (where is_spike) as step,
        arg_max(usual, peak) filter (where is_spike) as usual,
        max(peak) filter (where not is_spike) as other_peak
    from marked
    group by run_id
)

select
    curves.run_id,
    case
        when points < min_points then 'too_short'
        when peak is null then 'ok'
        when spikes >= 3 or peak >= grad_spike_warning_factor * usual then 'warning'
        -- In a long run, the highest of many ordinary peaks passes the threshold sooner or later.
        when peak < 3 * other_peak then 'ok'
        else 'info'
    end as verdict,
    split,
    dataset,
    metric,
    step,
    peak as observed,
    usual as baseline,
    format(
        'grad_norm is {} at step {}, {} times the usual {}.{}',
        _figure(peak), step, _figure(peak / usual), _figure(usual),
        if(spikes > 1, format(' It is the highest of at least {} spikes.', spikes), '')
    ) as evidence,
    'Check that max_grad_norm clips it, and look at the batch. If spikes recur, lower the learning rate.' as advice
from curves
left join spikes on curves.run_id = spikes.run_id
