"""The reader of console captures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from io import BytesIO
from typing import Any

from ...params import flatten_params
from ...points import DEFAULT_DATASET, PointFrame, Series
from ...sources.excerpts import Excerpt
from ...sources.files import HEAD_BYTES, Folder, SourceFile, child_of, name_of, parent_of
from ..base import Log, NoLog
from ..growing import AppendOnlyReader
from ..keys import series_of
from ..records import Layout, decode_records
from ..trainer.state import classify_entry
from . import stated_steps, trainer_launches
from .launch import Launch
from .lines import LastLine, blocks_of
from .printed import Record, Shape
from .rules import Rules, Writer, rules_with
from .scan import Scan, as_quote, is_log, shows_a_log

FORMAT = "console"
# A file that has printed no metric within so many bytes is taken for no log, unless the user asks for it.
SEARCHED_BYTES = 32 * 1024**2

_OF_WANDB = ("files", "output.log")
_RECORDS_AT_ONCE = 20_000
_AXES = ("step", "epoch", "elapsed_seconds")
_CUT_SHORT = "ends in a line of metrics that may be half-written. It is read once its line break follows."


class ConsoleReader(AppendOnlyReader):
    format = FORMAT
    # After every plug-in, both in being asked about a file and in a run.
    rank = 1000
    suffixes = (".out", ".log", ".txt", ".err", ".stdout", ".stderr", ".output")

    def __init__(self, user_rules: Iterable[Mapping[str, Any]] = ()) -> None:
        """`user_rules` are the `[[console]]` tables of runlake.toml, as the warehouse stores them."""
        self._user_rules = list(user_rules)

    @cached_property
    def _rules(self) -> Rules:
        return rules_with(self._user_rules)

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        if requested and file.name.lower().endswith((".json", ".jsonl", ".csv", ".tsv")):
            return False
        with BytesIO(head) if len(head) < HEAD_BYTES else file.open() as stream:
            if shows_a_log(blocks_of(stream, float("inf") if requested else SEARCHED_BYTES), self._rules):
                return True
            # Text files of that size are data sets, as a rule.
            if not file.name.lower().endswith(".txt") and stream.read(1):
                raise NoLog(
                    f"has no line of metrics in its first {SEARCHED_BYTES // 1024**2} MB, and the rest was "
                    "not searched. If it is a training log, use --include with its name."
                )
        return False

    def spliced(self, first: bytes, last: bytes) -> bytes | None:
        """An entry's step is on the bar that is drawn after it, so the cut is where a bar is blanked."""
        blanked = first.rfind(b"\r" + b" " * 20, len(first) // 2)
        return super().spliced(first if blanked < 0 else first[:blanked] + b"\n", last)

    def read(self, file: SourceFile) -> Iterator[Log]:
        last = LastLine()
        with file.open() as stream:
            scan = Scan(last.noted_in(blocks_of(stream)), self._rules)
        writers = self._writers_in(scan)
        if not writers:
            raise NoLog(_CUT_SHORT if scan.is_cut_short else "is no training log in a known format.")
        warnings = [_CUT_SHORT] * scan.is_cut_short
        if scan.damaged:
            warnings.append(
                f"has bytes that are not UTF-8 text in {scan.damaged:,} of its lines of metrics, which are "
                "left out. Save it as UTF-8, or restore it."
            )
        launches = []
        for writer in writers:
            events = [
                one for one in scan.events if not isinstance(one, Record) or one.shape.rule.writer is writer
            ]
            launches += (trainer_launches if writer.trainer_entries else stated_steps).launches_of(
                events, writer
            )
        warnings += {launch.warning for launch in launches if launch.warning}
        entries = 0
        for launch in launches:
            yield Log(
                _points(launch.records, entries),
                flatten_params({name: value for name, value in launch.settings.items() if name[0] != "_"}),
                path=_named_after(file),
                status="finished" if launch.is_finished else "unfinished" if _is_cut(launch) else None,
                step_unit=launch.step_unit,
                steps_done=launch.steps_done,
                steps_planned=launch.steps_planned,
                warning=" It also ".join(warnings) or None,
                ended_because=launch.ended_because,
                last_line=as_quote(last.text) or None
                if launch is launches[-1] and not launch.is_finished
                else None,
                decisions=_decisions(launch, scan, isinstance(file, Excerpt)) if len(launches) == 1 else None,
            )
            entries += len(launch.records)

    def _writers_in(self, scan: Scan) -> list[Writer]:
        records: dict[Writer, list[Record]] = {rule.writer: [] for rule in self._rules.lines}
        for event in scan.events:
            if isinstance(event, Record):
                records[event.shape.rule.writer].append(event)
        writers = [writer for writer, own in records.items() if is_log(own)]
        return [writer for writer in writers if not writer.is_fallback] or writers[:1]


def captures_below(folder: Folder) -> list[str]:
    """The path of W&B's capture, which lies in a folder that the crawl does not enter."""
    is_launch = _OF_WANDB[0] in folder.subfolders and any(name.endswith(".wandb") for name in folder.files)
    return [child_of(folder.path, "/".join(_OF_WANDB))] * is_launch


def _decisions(launch: Launch, scan: Scan, is_excerpt: bool) -> frozenset[str] | None:
    if not launch.is_settled or not launch.records:
        return None
    # An excerpt has one longer interval, where its middle is missing.
    if launch.intervals and len(launch.intervals) != 1 + is_excerpt:
        return None
    writer = launch.records[0].shape.rule.writer
    rules = (event.shape.rule for event in scan.events if isinstance(event, Record))
    # Another writer's few lines may yet become a log, which this one would give way to.
    if writer.is_fallback and any(rule.proves and rule.writer is not writer for rule in rules):
        return None
    return frozenset([f"{writer.name}, at intervals of {min(launch.intervals, default=None)}"])


def _is_cut(launch: Launch) -> bool:
    return bool(launch.steps_planned or launch.ended_because)


def _named_after(file: SourceFile) -> str | None:
    """W&B gives every capture the same name, in the same folder of its run."""
    return parent_of(file.folder) if (name_of(file.folder), file.name) == _OF_WANDB else None


def _points(records: Sequence[Record], first_entry: int) -> PointFrame:
    import polars as pl

    counts = Counter(record.shape for record in records)
    # A record's keys are only labels here, which lead back to its shape: one key may be of two splits.
    labels = {
        shape: (*_AXES, *(f"{number}:{key}" for key in shape.keys)) for number, shape in enumerate(counts)
    }
    layouts: dict[tuple[str, ...], Layout] = {
        labels[shape]: [*_AXES, *_series(shape, count > 1)] for shape, count in counts.items()
    }
    # A bar's clock starts with the training. A prefix's has no time zone, so only its differences count.
    clocks = [record.seconds for record in records if record.seconds is not None]
    zero = clocks[0] if clocks and clocks[0] > 1e8 else 0
    parts = []
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        rows = [
            dict(zip(labels[record.shape], (*_axes(record, zero), *record.values), strict=False))
            for record in records[start : start + _RECORDS_AT_ONCE]
        ]
        part = decode_records(rows, lambda keys, _: layouts[keys], FORMAT).frame()
        parts.append(part.with_rows(part.rows.with_columns(pl.col("entry") + first_entry + start)))
    return PointFrame.joined(parts)


def _axes(record: Record, zero: float) -> tuple[float, ...]:
    elapsed = None if record.seconds is None else record.seconds - zero
    return tuple(float("nan") if one is None else one for one in (record.step, record.epoch, elapsed))


def _series(shape: Shape, is_repeated: bool) -> list[Series]:
    if shape.rule.writer.trainer_entries:
        split, dataset = classify_entry(list(shape.keys), is_repeated)
        return [Series(split, dataset, key, FORMAT) for key in shape.keys]
    series = [series_of(key, FORMAT, shape.split) for key in shape.keys]
    return [
        one if shape.dataset == DEFAULT_DATASET else one._replace(dataset=shape.dataset) for one in series
    ]
