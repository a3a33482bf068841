"""Loading training logs: crawl, read, identify, normalize, commit."""

from .load import ingest
from .report import ExportFailed, FailedSource, FileProblem, Finding, IngestReport, LoadFailed

__all__ = ["ExportFailed", "FailedSource", "FileProblem", "Finding", "IngestReport", "LoadFailed", "ingest"]
