"""Loading training logs: crawl, read, identify, normalize, commit."""

from .load import ingest
from .report import IngestReport

__all__ = ["IngestReport", "ingest"]
