"""One module per log format, and what another package needs to add one."""

from ...warehouse.errors import BadFile
from ..points import Series
from ..records import points_from_records
from ..sources import SourceFile
from .base import Log, NoLog, Reader

__all__ = ["BadFile", "Log", "NoLog", "Reader", "Series", "SourceFile", "points_from_records"]
