"""Where every writer gets its transaction, on a warehouse that has been brought to this release's format."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..warehouse.config import Config
from ..warehouse.roots import Root
from ..warehouse.storage.layouts import explained_write_errors, require_warehouse_or_empty
from ..warehouse.storage.migrations import migrate, migrated_copy
from ..warehouse.storage.snapshot import find_snapshot
from ..warehouse.storage.transaction import Transaction, writing
from .migrations import STEPS


def open_transaction(root: Root, config: Config) -> AbstractContextManager[Transaction]:
    """Holds the warehouse's lock. Pending migration steps are committed first, whatever the writer does."""
    return writing(
        root, config.lock_wait_seconds, config.snapshot_grace_seconds, partial(migrate, steps=STEPS)
    )


@contextmanager
def open_dry_run(root: Root) -> Iterator[Transaction]:
    """A transaction that is never committed. Takes no lock and needs no write access."""
    require_warehouse_or_empty(root)
    base = find_snapshot(root)
    with ExitStack() as stack:
        if base and base.is_older:
            base = stack.enter_context(migrated_copy(root, base, STEPS))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="runlake-")))
        with explained_write_errors(folder):
            yield Transaction(root, base, folder)
