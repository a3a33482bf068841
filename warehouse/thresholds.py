"""The thresholds of the health checks."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .transaction import Transaction


def refresh_thresholds(transaction: "Transaction") -> None:
    pass
