"""The Parquet warehouse: its tables, snapshots and SQL."""

from .errors import RunlakeError
from .reading import Warehouse

__all__ = ["RunlakeError", "Warehouse"]
