-- What the checks made of each run. A verdict is a severity, or ok, too_short, not_applicable or not_logged.
-- Grain: one row per run and check that had something to read.
with verdicts as (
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
)

select * from verdicts
qualify row_number() over (
    partition by run_id, check_name order by _severity_rank(verdict) desc, verdict asc, step asc, dataset asc
) = 1
