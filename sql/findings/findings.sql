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
select run_id, name, check_name, severity, step, evidence, advice, split, dataset, metric, observed, baseline
from run_checks
where outcome = 'finding'
