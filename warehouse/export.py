"""The star schema for BI tools."""

from pathlib import Path

from .config import ExportSection


def refresh_export(root: Path, destination: str, settings: ExportSection) -> bool:
    raise NotImplementedError
