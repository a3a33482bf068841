"""The run_params table, built at commit."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .transaction import Transaction


def refresh_run_params(transaction: "Transaction") -> None:
    pass
