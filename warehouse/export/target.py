"""What every kind of export has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from .stamp import Stamp

if TYPE_CHECKING:
    from .plan import Plan


class ExportTarget(ABC):
    """A place that keeps the star schema. Making one checks its address, and touches nothing."""

    # Fit to show: without credentials.
    name: str
    # What a user calls one of the things that it holds.
    unit = "table"

    @abstractmethod
    def opened(self) -> AbstractContextManager[object]:
        """Surrounds all other calls. Keeps other exports out if it can, and makes failures RunlakeErrors."""

    @abstractmethod
    def stamp(self) -> Stamp | None: ...

    def unstamped_runs(self) -> Collection[str]:
        """The ids of the runs in an export that has no stamp."""
        return ()

    @abstractmethod
    def is_intact(self, stamp: Stamp) -> bool:
        """Whether all that the stamp stands for is still there, as far as a quick look can tell."""

    @abstractmethod
    def memo(self) -> str:
        """`Plan.memo` as the last export left it, or an empty text."""

    @abstractmethod
    def write(self, plan: "Plan", begun: Stamp) -> Stamp:
        """Makes the tables those of the plan. Stores and returns the stamp, now whole and with its rows.

        If the snapshot expires meanwhile, it is called again with the plan of a newer one.
        """
