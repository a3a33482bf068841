"""The Parquet warehouse: its tables, snapshots and SQL."""

from .errors import RunlakeError
from .library import Warehouse

__all__ = ["RunlakeError", "Warehouse"]
