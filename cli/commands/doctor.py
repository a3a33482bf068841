import re
import shlex
import shutil
import sys
import textwrap
from collections import Counter, defaultdict
from typing import Any

import click

from ...warehouse.stores import public_url
from ...warehouse.wording import counted
from ..options import Target, format_option, target_options
from ..rows import TABLE_ROWS, print_rows
from ..selection_options import where_option
from ..terminal import note, say

_SEVERITIES = ("info", "warning", "critical")
_UNCHECKED = {"not_logged": "as it is not logged", "too_short": "for too few points"}


@click.command("doctor")
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@where_option
@click.option("--all", "every_check", is_flag=True, help="Also list checks that passed or could not be made.")
@click.option(
    "--fail-on",
    type=click.Choice(_SEVERITIES),
    help="Exit with 1 if a finding has this severity or a higher one, and is not acknowledged.",
)
@format_option
@target_options
def command(
    target: Target,
    runs: tuple[str, ...],
    where: str | None,
    every_check: bool,
    fail_on: str | None,
    output_format: str,
) -> None:
    """Find sick runs: divergence, collapse, truncation and more.

    Checks all runs, or those given by name, glob or the start of an id. Each finding has its evidence and
    what to try, worst first. Checks that could not be made, because a run does not log what they need,
    are counted at the end. Set thresholds under [checks] in runlake.toml.
    """
    from ...warehouse.checks.findings import examine

    exam = target.read(lambda session: examine(session, runs, where, every_check, target.thresholds))
    rows = exam.frame.to_dicts()
    findings = [row for row in rows if row["severity"]]
    if output_format == "table":
        _print_for_people(rows, every_check, target)
    else:
        print_rows(exam.frame.columns, exam.frame.rows(), output_format)

    note(_summary(exam.runs, findings))
    for outcome, reason in _UNCHECKED.items():
        checks = [
            check if exam.runs == 1 else f"{check} in {counted(count, 'run')}"
            for check, why, count in exam.unchecked
            if why == outcome
        ]
        if checks:
            note(f"Not checked, {reason}: {', '.join(checks)}.")
    if exam.uses_own_thresholds:
        note("These thresholds are runlake.toml's. SQL and the report keep the stored ones until a load.")
    failing = _SEVERITIES[_SEVERITIES.index(fail_on) :] if fail_on else ()
    if any(row["severity"] in failing and not row["acknowledged"] for row in findings):
        raise SystemExit(1)


def _print_for_people(rows: list[dict[str, Any]], every_check: bool, target: Target) -> None:
    if not rows:
        return
    rows = [_as_acknowledged(row) if row["acknowledged"] else row for row in rows]
    if sys.stdout.isatty():
        _print_by_run(rows[:TABLE_ROWS])
        if len(rows) > TABLE_ROWS:
            note(f"Showing the first {counted(TABLE_ROWS, 'row')}. For all of them, use --format csv.")
    else:
        columns = [
            "name",
            "check_name",
            *(["outcome"] if every_check else []),
            "severity",
            "step",
            "evidence",
        ]
        print_rows(columns, [[row[column] for column in columns] for row in rows], "table")
    advice = sorted({(row["check_name"], row["advice"]) for row in rows[:TABLE_ROWS] if row["advice"]})
    if advice:
        say("")
        say("What to try:")
        for check, text in advice:
            _say_advice(check, text, target)
        say("")


def _say_advice(check: str, text: str, target: Target) -> None:
    """A command gets a line of its own, unwrapped and for this warehouse, so that it can be pasted."""
    given = {"-w": target.warehouse and public_url(target.warehouse), "--config": target.config}
    options = "".join(f" {flag} {shlex.quote(path)}" for flag, path in given.items() if path)
    for number, part in enumerate(re.split(r"`(runlake .*?)`\.?", text)):
        if number % 2:
            say(f"      {part}{options}")
        else:
            _say_wrapped("    " if number else f"  {check}: ", part.strip(), indent=4)


def _as_acknowledged(finding: dict[str, Any]) -> dict[str, Any]:
    return finding | {"evidence": f"(Acknowledged) {finding['evidence']}", "advice": None}


def _print_by_run(rows: list[dict[str, Any]]) -> None:
    """Prints the findings under each run's name, since a table has no room for name and evidence."""
    by_run = defaultdict(list)
    for row in rows:
        by_run[row["name"]].append(row)
    width = max(len(row["severity"] or row["outcome"]) for row in rows)
    for name, own in by_run.items():
        say(name)
        for row in own:
            at = "" if row["step"] is None else f" at step {row['step']}"
            text = f"{row['check_name']}{at}: {row['evidence']}" if row["severity"] else row["check_name"]
            _say_wrapped(f"  {row['severity'] or row['outcome']:<{width}}  ", text, indent=width + 4)


def _say_wrapped(lead: str, text: str, indent: int) -> None:
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in textwrap.wrap(text, room, initial_indent=lead, subsequent_indent=" " * indent):
        say(line)


def _summary(runs: int, findings: list[dict[str, Any]]) -> str:
    if not runs:
        return "The warehouse has no runs. Load some with `runlake ingest PATH`."
    if not findings:
        return f"No findings in {counted(runs, 'run')}."
    counts = Counter(finding["severity"] for finding in findings)
    by_severity = ", ".join(f"{counts[name]:,} {name}" for name in reversed(_SEVERITIES) if counts[name])
    affected = len({finding["run_id"] for finding in findings})
    seen = sum(finding["acknowledged"] for finding in findings)
    found = f"{counted(len(findings), 'finding')} in {affected:,} of {counted(runs, 'run')}: {by_severity}."
    return f"{found} Acknowledged: {seen:,}." if seen else found
