"""What a load tells its caller."""

from pydantic import BaseModel

from ..warehouse.errors import RunlakeError


class FileProblem(BaseModel):
    path: str
    reason: str


class FailedSource(BaseModel):
    """A source, or a folder of one, that was empty or out of reach. None of its runs is taken for gone."""

    path: str
    reason: str
    # Whether trying again soon may help.
    transient: bool = False


class Finding(BaseModel):
    """A row of the `findings` view."""

    run_id: str
    name: str
    check_name: str
    severity: str
    step: int | None
    evidence: str
    advice: str


class IngestReport(BaseModel):
    warehouse: str
    # The snapshot that the load wrote. None if it changed nothing, or was a dry run.
    snapshot: int | None = None
    dry_run: bool = False
    runs_new: int = 0
    runs_updated: int = 0
    runs_unchanged: int = 0
    runs_forgotten: int = 0
    files_read: int = 0
    files_rejected: int = 0
    # Every file under the sources that cannot be used, also if an earlier load found that out.
    rejected: list[FileProblem] = []
    # Files that were loaded in part.
    warnings: list[FileProblem] = []
    # Findings that the runs did not have before. Always empty for a warehouse's first load.
    new_findings: list[Finding] = []
    # Whether the BI export was written anew.
    exported: bool = False
    seconds: float = 0.0
    # Files under the sources that looked like logs, and were ignored.
    passed_over: list[FileProblem] = []
    failed_sources: list[FailedSource] = []


class LoadFailed(RunlakeError):
    """What could be loaded was committed, and the report must not be lost: no later one repeats it."""

    # Whether nothing was loaded, and trying again soon may help.
    transient = False

    def __init__(self, message: str, report: IngestReport | None = None) -> None:
        super().__init__(message)
        self.report = report


class ExportFailed(LoadFailed):
    """The load was committed, but its export was not written."""
