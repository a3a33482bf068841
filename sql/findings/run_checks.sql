-- Every health check of every run, to tell a run that passed from one that could not be checked.
-- Grain: one row per run and check.
-- Columns:
-- check_name: Which check, such as divergence or truncation.
-- outcome: finding, ok, not_logged, too_short (too few points) or not_applicable (to this kind of training).
-- severity: info, warning or critical; NULL, like the columns after it, where there is no finding.
-- step: Where it began, or was worst.
-- evidence: What was seen, with its numbers.
-- advice: What to try.
-- split: The split of the curve that shows it.
-- dataset: That curve's evaluation set.
-- metric: That curve's metric.
-- observed: The figure that the check measured, such as the height of a spike.
-- baseline: What that is set against, such as the usual level.
with checks (check_name, needs_rl) as (
    values
    ('non_finite', false),
    ('divergence', false),
    ('grad_spike', false),
    ('no_learning', false),
    ('overfitting', false),
    ('stalled', false),
    ('reward_hacking', true),
    ('entropy_collapse', true),
    ('kl_blowup', true),
    ('truncation', true),
    ('zero_variance_groups', true),
    ('length_growth', true),
    ('reward_changed', true)
),

-- A verdict is a severity, or one of the other outcomes.
all_verdicts as (
    select 'non_finite' as check_name, * from _check_non_finite
    union all by name
    select 'divergence' as check_name, * from _check_divergence
    union all by name
    select 'grad_spike' as check_name, * from _check_grad_spike
    union all by name
    select 'no_learning' as check_name, * from _check_no_learning
    union all by name
    select 'overfitting' as check_name, * from _check_overfitting
    union all by name
    select 'stalled' as check_name, * from _check_stalled
    union all by name
    select 'reward_hacking' as check_name, * from _check_reward_hacking
    union all by name
    select 'entropy_collapse' as check_name, * from _check_entropy_collapse
    union all by name
    select 'kl_blowup' as check_name, * from _check_kl_blowup
    union all by name
    select 'truncation' as check_name, * from _check_truncation
    union all by name
    select 'zero_variance_groups' as check_name, * from _check_zero_variance_groups
    union all by name
    select 'length_growth' as check_name, * from _check_length_growth
    union all by name
    select 'reward_changed' as check_name, * from _check_reward_changed
),

worst_verdicts as (
    select * from all_verdicts
    qualify
        row_number() over (
            partition by run_id, check_name order by _severity_rank(verdict) desc, verdict asc, step asc, dataset asc
        ) = 1
),

verdicts as (
    select
        *,
        -- A run that diverged or turned NaN ends no better than it began, which needs no second finding.
        bool_or(
            (check_name = 'divergence' and _severity_rank(verdict) > 0)
            or (check_name = 'non_finite' and verdict = 'critical')
        ) over (partition by run_id)
        and check_name = 'no_learning' and _severity_rank(verdict) > 0 as is_explained,
        -- More room, more samples or more exploration would only serve a hack.
        bool_or(check_name = 'reward_hacking' and _severity_rank(verdict) > 1) over (partition by run_id)
        and check_name in ('truncation', 'zero_variance_groups', 'entropy_collapse', 'no_learning') as follows_hack,
        _severity_rank(verdict) > 0 and not is_explained as found
    from worst_verdicts
)

select
    checked.run_id,
    checked.name,
    checks.check_name,
    case
        when verdicts.found then 'finding'
        when verdicts.is_explained then 'not_applicable'
        when verdicts.verdict is not null then verdicts.verdict
        when checks.needs_rl and not checked.is_rl then 'not_applicable'
        else 'not_logged'
    end as outcome,
    if(verdicts.found, verdicts.verdict, null) as severity,
    if(verdicts.found, verdicts.step, null) as step,
    if(verdicts.found, verdicts.evidence, null) as evidence,
    case
        when verdicts.found and verdicts.follows_hack then 'Fix the reward first: this may follow from reward_hacking.'
        when verdicts.found then verdicts.advice
    end as advice,
    if(verdicts.found, verdicts.split, null) as split,
    if(verdicts.found, verdicts.dataset, null) as dataset,
    if(verdicts.found, verdicts.metric, null) as metric,
    if(verdicts.found, verdicts.observed::double, null) as observed,
    if(verdicts.found, verdicts.baseline::double, null) as baseline
from _checked_runs as checked
cross join checks
left join verdicts on checked.run_id = verdicts.run_id and checks.check_name = verdicts.check_name
