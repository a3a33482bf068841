"""Loading training logs: crawl, read, identify, normalize, commit."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .load import ingest
    from .report import ExportFailed, FailedSource, FileProblem, Finding, IngestReport, LoadFailed

__all__ = ["ExportFailed", "FailedSource", "FileProblem", "Finding", "IngestReport", "LoadFailed", "ingest"]


def __getattr__(name: str) -> Any:
    """The stages take a third of a second to import, and the page's processes need none of them to start."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import load, report

    return getattr(load if name == "ingest" else report, name)
