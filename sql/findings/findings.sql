-- What the health checks found wrong. run_checks also has the checks that passed or could not be made.
-- Grain: one row per run and check with a finding.
-- Columns:
-- check_name: Which check, such as divergence or truncation.
-- severity: info, warning or critical.
-- step: Where it began, or was worst.
-- evidence: What was seen, with its numbers.
-- advice: What to try.
-- split: The split of the curve that shows it.
-- dataset: That curve's evaluation set.
-- metric: That curve's metric.
-- observed: The figure that the check measured, such as the height of a spike.
-- baseline: What that is set against, such as the usual level.
-- acknowledged: Whether a user has seen it, and it has not got worse since: by its severity, by observed going on
--     as far again from baseline and by over half its size, or by stalling at another step.
with seen as (
    select
        coalesce(aliases.run_id, noted.run_id) as run_id,
        noted.check_name,
        noted.severity,
        noted.step,
        noted.observed,
        if(noted.observed < noted.baseline, -1, 1) as direction,
        greatest(abs(noted.observed - coalesce(noted.baseline, 0)), abs(noted.observed) / 2) as leeway
    from _acknowledgements as noted
    left join run_aliases as aliases on noted.run_id = aliases.former_run_id
)

select
    found.run_id,
    found.name,
    found.check_name,
    found.severity,
    found.step,
    found.evidence,
    found.advice,
    found.split,
    found.dataset,
    found.metric,
    found.observed,
    found.baseline,
    exists(
        select 1
        from seen
        where
            seen.run_id = found.run_id and seen.check_name = found.check_name
            and _severity_rank(found.severity) <= _severity_rank(seen.severity)
            and if(
                found.check_name = 'stalled',
                found.step is not distinct from seen.step,
                coalesce(seen.direction * (found.observed - seen.observed) <= seen.leeway, true)
            )
    ) as acknowledged
from run_checks as found
where found.outcome = 'finding'
