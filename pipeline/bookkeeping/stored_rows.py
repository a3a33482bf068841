"""A table as a mapping, for a writer that needs a few of its many rows."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from ...warehouse.storage import masks, parquet
from ...warehouse.storage.masks import Mask
from ...warehouse.tables import Table

Value = TypeVar("Value")

# Each scans the table. After this many it is cheaper to open all rows.
_MOST_SINGLE_LOOKUPS = 16


class Form(NamedTuple, Generic[Value]):
    """How a table's rows and a mapping's values stand for each other."""

    table: Table
    key: str
    to_values: Callable[[pa.Table], dict[str, Value]]
    to_rows: Callable[[str, Value], Iterable[tuple]]
    # For values that are changed in place.
    copy: Callable[[Value], Value] | None = None
    # Rows with one value in this column are opened together, and so keep their order.
    together: str | None = None


class StoredRows(MutableMapping[str, Value]):
    """Rows are *opened*, made Python objects, when they are asked for. The others stay in Arrow.

    It is right however it is used. It is quick if rows are opened many at a time, and never iterated over.
    """

    def __init__(self, form: Form[Value], stored: pa.Table) -> None:
        self._form, self.stored = form, stored
        # What has been opened or set, as it is now, and what has been opened, as it is stored.
        self.opened: dict[str, Value] = {}
        self.before: dict[str, Value] = {}
        self._is_open: Mask | None = None
        self._closed_rows = stored.num_rows
        self._lookups = 0
        self._opening = threading.Lock()

    def open(self, keys: Iterable[str]) -> dict[str, Value]:
        """Returns `opened`, which then has those of the keys that exist."""
        if self._closed_rows and (unseen := {key for key in keys if key not in self.before}):
            self.open_where(self._form.key, unseen)
        return self.opened

    def open_where(self, column: str, values: Collection[Any]) -> dict[str, Value]:
        """Returns `opened`, which then has all rows with one of these values, among others."""
        if self._closed_rows and values:
            self.open_chosen(lambda stored: masks.among(stored[column], values))
        return self.opened

    def open_chosen(self, choose: Callable[[pa.Table], Mask]) -> dict[str, Value]:
        with self._opening:  # a crawl's threads look up rows
            if self._closed_rows:
                self._open(choose(self.stored))
        return self.opened

    def open_all(self) -> dict[str, Value]:
        return self.open_chosen(lambda stored: stored[self._form.key].is_valid())

    def changed(self) -> set[str]:
        """The keys that were added or removed, or whose values differ from the stored ones."""
        before = self.before
        differing = {key for key, value in self.opened.items() if before.get(key) != value}
        return differing | (before.keys() - self.opened.keys())

    def table(self) -> pa.Table:
        """All rows as they are now. Those that changed come last."""
        form, opened = self._form, self.opened
        if not (changed := self.changed()):
            return self.stored
        kept = self.stored.filter(masks.inverse(masks.among(self.stored[form.key], changed)))
        rows = (row for key, value in opened.items() if key in changed for row in form.to_rows(key, value))
        added = parquet.from_tuples(form.table, rows)
        return pa.concat_tables([kept, added]) if kept.num_rows else added

    def column(self, name: str) -> dict[str, Any]:
        """One column of all rows, by key, without opening them."""
        form, opened = self._form, self.opened
        cells = dict(zip(*parquet.to_columns(self.stored.select([form.key, name])), strict=True))
        position = form.table.column_names.index(name)
        for key in self.changed():
            cells.pop(key, None)
            for row in form.to_rows(key, opened[key]) if key in opened else ():
                cells[key] = row[position]
        return cells

    def __contains__(self, key: Any) -> bool:
        if self._closed_rows and key not in self.before and key in self._stored_keys:
            self._lookups += 1
            self.open([key]) if self._lookups <= _MOST_SINGLE_LOOKUPS else self.open_all()
        return key in self.opened

    def __getitem__(self, key: str) -> Value:
        if key not in self:
            raise KeyError(key)
        return self.opened[key]

    def __setitem__(self, key: str, value: Value) -> None:
        self.__contains__(key)  # or the stored row would take its place later
        self.opened[key] = value

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        del self.opened[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.open_all())

    def __len__(self) -> int:
        return len(self.open_all())

    def _open(self, chosen: Mask) -> None:
        stored, is_open, copy = self.stored, self._is_open, self._form.copy
        if together := self._form.together:
            chosen = masks.among(stored[together], set(stored[together].filter(chosen).to_pylist()))
        rows = stored.filter(chosen if is_open is None else masks.all_of(chosen, masks.inverse(is_open)))
        values = self._form.to_values(rows)
        self.opened |= values
        self.before |= {key: copy(value) for key, value in values.items()} if copy else values
        self._is_open = chosen if is_open is None else masks.any_of(chosen, is_open)
        self._closed_rows -= rows.num_rows

    @cached_property
    def _stored_keys(self) -> set[str]:
        return set(self.stored[self._form.key].to_pylist())
