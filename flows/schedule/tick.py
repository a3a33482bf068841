"""One load of a schedule. Prefect runs it in a process whose crash or memory the schedule does not share."""

import json
import logging
import multiprocessing
import signal
from functools import wraps
from pathlib import Path
from typing import Any

from prefect import Flow

from ...pipeline.children import end_after
from ...pipeline.report import IngestReport, LoadFailed
from ...warehouse.errors import RunlakeError
from ..ingest import ingest_flow
from ..outcome import report_in

Outcome = IngestReport | RunlakeError


def bound_flow(parameters: dict[str, Any], answer: Path) -> Flow[..., Any]:
    """The flow with these arguments, whatever Prefect has stored. Credentials reach it through a pipe."""

    @wraps(ingest_flow.fn)
    def load(*stored: Any, **also_stored: Any) -> Any:
        return _load(parameters, answer)

    return Flow(load, name=ingest_flow.name, validate_parameters=False, persist_result=False)


def _load(parameters: dict[str, Any], answer: Path) -> Any:
    parent = multiprocessing.parent_process()
    assert parent
    end_after(parent.join, signal.SIGTERM)
    logging.getLogger("distributed").addHandler(logging.NullHandler())
    logger = logging.getLogger("runlake")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    try:
        result = ingest_flow.fn(**parameters)
    except RunlakeError as error:
        report = report_in(error)
        answer.write_text(json.dumps({"error": str(error), "report": report and report.model_dump()}))
        raise
    if isinstance(result, IngestReport):
        answer.write_text(json.dumps({"report": result.model_dump()}))
    return result


def outcome_in(answer: Path) -> Outcome | None:
    """None if the load did not get as far as telling."""
    try:
        told = json.loads(answer.read_text())
    except (FileNotFoundError, ValueError):
        return None
    if not told["report"]:
        return RunlakeError(told["error"])
    report = IngestReport(**told["report"])
    return LoadFailed(told["error"], report) if "error" in told else report
