"""The artifact that a flow run leaves in Prefect."""

import re

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from ..pipeline.report import FileProblem, Finding, IngestReport, LoadFailed
from ..warehouse.errors import RunlakeError
from .stored import warehouse_key

_ITEMS_SHOWN = 100
_SEVERITIES = {"critical": 0, "warning": 1}


def publish(report: IngestReport, preface: str = "") -> None:
    counts = (
        f"Runs: {report.runs_new:,} new, {report.runs_updated:,} updated, "
        f"{report.runs_unchanged:,} unchanged. "
        f"Files: {report.files_read:,} read, {report.files_rejected:,} rejected."
    )
    get_run_logger().info(counts)
    create_markdown_artifact(
        preface + _markdown(report), key=f"runlake-{warehouse_key(report.warehouse)}", description=counts
    )


def publish_failure(error: RunlakeError) -> None:
    reason = "".join(f"{_literal(line)}\n\n" for line in str(error).splitlines())
    if report := report_in(error):
        publish(report, preface=reason)
    else:
        create_markdown_artifact(reason, description="The load failed.")


def report_in(error: RunlakeError) -> IngestReport | None:
    """What a failed load did all the same. One that reached no source did nothing."""
    report = error.report if isinstance(error, LoadFailed) else None
    return report if report and (report.snapshot or report.runs_unchanged or report.rejected) else None


def _markdown(report: IngestReport) -> str:
    if report.dry_run:
        result = "Dry run: nothing was written to"
    else:
        result = f"Wrote snapshot {report.snapshot} of" if report.snapshot else "Nothing changed in"
    counts = {
        "New runs": report.runs_new,
        "Updated runs": report.runs_updated,
        "Unchanged runs": report.runs_unchanged,
        "Forgotten runs": report.runs_forgotten,
        "Files read": report.files_read,
        "Files rejected": report.files_rejected,
        "Files passed over": len(report.passed_over),
        "New findings": len(report.new_findings),
    }
    findings = sorted(report.new_findings, key=lambda one: _SEVERITIES.get(one.severity, len(_SEVERITIES)))
    lines = [
        f"{result} {_literal(report.warehouse)}.{' Refreshed the export.' if report.exported else ''}",
        "",
        "| What | Count |",
        "|---|--:|",
        *(f"| {label} | {count:,} |" for label, count in counts.items()),
        *_section("New findings", list(map(_finding, findings)), "`runlake doctor`"),
        *_section("Rejected files", list(map(_problem, report.rejected)), "the `files` table"),
        *_section("Files loaded in part", list(map(_problem, report.warnings)), "the `files` table"),
        *_section("Files passed over", list(map(_problem, report.passed_over)), "the `files` table"),
    ]
    return "\n".join(lines) + "\n"


def _section(title: str, items: list[str], rest: str) -> list[str]:
    if len(items) > _ITEMS_SHOWN:
        items = [*items[:_ITEMS_SHOWN], f"and {len(items) - _ITEMS_SHOWN:,} more: see {rest}"]
    return ["", f"## {title}", "", *(f"- {item}" for item in items)] if items else []


def _finding(finding: Finding) -> str:
    step = "" if finding.step is None else f" at step {finding.step:,}"
    return (
        f"**{finding.severity}** {_literal(finding.check_name)} in {_literal(finding.name)}{step}: "
        f"{_literal(finding.evidence)} {_literal(finding.advice)}"
    )


def _problem(problem: FileProblem) -> str:
    return f"{_literal(problem.path)} {_literal(problem.reason)}"


def _literal(text: str) -> str:
    """A code span, the one place where Markdown makes no link, image or tag of a name."""
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
