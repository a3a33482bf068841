"""The findings that a load brought."""

from collections.abc import Collection
from typing import Any

from .snapshot import Snapshot


def new_findings(before: Snapshot, after: Snapshot, run_ids: Collection[str]) -> list[dict[str, Any]]:
    return []
