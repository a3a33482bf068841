-- A reward function came or went in mid-run, so earlier and later rewards do not compare.
-- Grain: one row per run that logs its reward functions.
with logging as (
    select distinct run_id from _checked_series where split = 'train' and metric like 'rewards/%/mean'
),

changes as (
    select
        run_id,
        min(step) as step,
        first(metric order by step, metric) as metric,
        count(*) as changes,
        string_agg(format('{} {} at step {}', metric, change, step), '; ' order by step, metric) as listed
    from _reward_changes
    group by run_id
)

select
    logging.run_id,
    if(changes is null, 'ok', 'warning') as verdict,
    'train' as split,
    'default' as dataset,
    metric,
    step,
    changes as observed,
    null::double as baseline,
    listed || '.' as evidence,
    'Compare rewards only on one side of that step, or compare the functions one by one.' as advice
from logging
left join changes on logging.run_id = changes.run_id
