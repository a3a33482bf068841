"""From the records of a log, which are JSON objects, to its points and parameters."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from ...params import flatten_params, redact
from ...points import DEFAULT_DATASET, Series
from ...sources.files import SourceFile
from ..base import Log, NoLog
from ..cells import Cells
from ..records import Layout, PackedRecords
from .dialects import Dialect, dialect_of, plain, position_keys
from .logs import logs_of
from .placement import Label, Placement, place_records
from .recognition import SAMPLE_RECORDS
from .record_list import Record, RecordList
from .series import series_for
from .settings import take_settings

_ENVIRONMENT = re.compile(r"(?:os[._])?env(?:s|iron|ironment)?(?:_?var(?:iable)?s)?", re.IGNORECASE)


class Records:
    """A file's records as a table. They are changed in place."""

    def __init__(self, records: Iterable[Record], dialect: Dialect) -> None:
        self.records, self.dialect = RecordList(records), dialect
        self.keys = self.records.keys
        # The columns that outlast the records.
        self._progress: dict[str, Sequence[Any]] = {}

    @classmethod
    def of(cls, records: Iterable[Record], file_name: str) -> "Records":
        records, keys = iter(records), set()
        first = list(islice(records, SAMPLE_RECORDS))
        records = chain(first, records)
        for record in first:
            keys.update(record)
            for key in ("data", "metrics"):
                if type(inner := record.get(key)) is dict:
                    keys.update(f"{key}/{name}" for name in inner)
        dialect = dialect_of(keys, "jsonl", file_name)
        if dialect.closing:
            records = (record for record in records if record.keys().isdisjoint(dialect.closing))
        if wrapper := dialect.unwrap or next((k for k in ("metrics", "data") if k in keys), None):
            records = (_unwrapped(record, wrapper) for record in records)
        if dialect.unlogged_is_null:
            records = ({key: value for key, value in one.items() if value is not None} for one in records)
        return cls(records, dialect)

    def __len__(self) -> int:
        return len(self.records)

    def column(self, key: str) -> Sequence[Any]:
        return self._progress.get(key) or self.records.column(key)

    def _evaluations(self) -> list[bool]:
        if not self.dialect.training_has:
            return []
        training = set(filter(re.compile(self.dialect.training_has).fullmatch, self.keys))
        return list(map(training.isdisjoint, self.records))

    def logs(
        self, file: SourceFile, source_format: str, template: Log, figures: Record | None = None
    ) -> Iterator[Log]:
        """Yields a log for each run. `figures` are closing ones, which the file has beside its records."""
        placed = place_records(self, self.dialect, self._evaluations())
        if placed is None:
            raise NoLog("has no record with a step or an epoch.")
        params = template.params | flatten_params(
            take_settings(self.records, self.keys, placed, self.dialect)
        )
        cells = self._cells(placed, source_format)
        if figures:
            cells = cells.followed_by(_closing(figures, len(self) - 1, source_format))
        for log in logs_of(cells, self, placed, self.dialect, file, replace(template, params=params)):
            # They are saved along the way as well, and do not show that the run has ended.
            yield replace(log, status=None, steps_done=None) if figures else log

    def _cells(self, placed: Placement, source_format: str) -> Cells:
        dialect, placing_keys = self.dialect, placed.placing_keys
        self._progress = {
            key: self.column(key) for key in self.keys if key in (dialect.planned, dialect.done)
        }
        # Text and nested objects are slow to turn into points, so those that are not stored go first.
        unstored = [
            key for key in self.keys if key in placing_keys - self._progress.keys() or dialect.drops(key)
        ]
        # The label comes to the layout as one more key.
        markers = {label: f"\0{index}" for index, label in enumerate(set(placed.labels))}
        labels: dict[str, Label] = {marker: label for label, marker in markers.items()}
        packed, marker_of_each = PackedRecords(), map(markers.__getitem__, placed.labels)
        for records in self.records.drain():
            self._name_list_members(records)
            self._hide_environment(records)
            for key in unstored:
                for record in records:
                    record.pop(key, None)
            for record, marker in zip(records, marker_of_each, strict=False):
                record.pop(marker, None)
                record[marker] = 0
            packed.add(records)

        def layout(keys: tuple[str, ...], records: int) -> Layout:
            return [*series_for(keys[:-1], labels[keys[-1]], placing_keys, dialect, source_format), None]

        return packed.decode(layout, source_format).cells

    def _hide_environment(self, records: list[Record]) -> None:
        """A variable whose text is digits would pass for a metric. Real numbers under `env` are metrics."""
        for key in filter(_ENVIRONMENT.fullmatch, self.keys):
            for variables in (one[key] for one in records if type(one.get(key)) is dict):
                variables.update(
                    redact(key, {name: one for name, one in variables.items() if type(one) is str})
                )

    def _name_list_members(self, records: list[Record]) -> None:
        for pattern, members in self.dialect.lists.items():
            for key in filter(re.compile(pattern).fullmatch, self.keys):
                names = [f"{key}/{member}" for member in members]
                for record in records:
                    if type(values := record.get(key)) is list and len(values) == len(names):
                        record.update(zip(names, values, strict=True))


def _closing(figures: Record, entry: int, source_format: str) -> Cells:
    series = [Series("summary", DEFAULT_DATASET, key, source_format) for key in figures]
    count = len(series)
    return Cells(
        series, np.arange(count), np.full(count, entry), np.array(list(figures.values()), np.float64)
    )


def _unwrapped(record: Record, wrapper: str) -> Record:
    """Without the object around its metrics, unless that would hide one of them."""
    inner = record.get(wrapper)
    if type(inner) is not dict or any(
        key in record and plain(key) not in position_keys() for key in inner.keys() & record.keys()
    ):
        return record
    del record[wrapper]
    return inner | record
