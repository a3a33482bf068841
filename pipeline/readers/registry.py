"""The readers that a load uses: those of this package, and those that other packages add."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ..sources.files import Folder, SourceFile
from .base import Log, Reader
from .console.reader import ConsoleReader
from .mlflow.reader import MlflowReader
from .tensorboard.reader import TensorBoardReader
from .text.csv_log import CsvReader
from .text.dvclive import DvcLiveReader
from .text.json_history import JsonHistoryReader
from .text.json_lines import JsonLinesReader
from .trackio.reader import TrackioReader
from .trainer.state import TrainerStateReader
from .wandb.reader import WandbReader

ENTRY_POINT_GROUP = "runlake.readers"

_BUILT_IN = (
    TrainerStateReader(),
    JsonLinesReader(),
    CsvReader(),
    JsonHistoryReader(),
    DvcLiveReader(),
    TensorBoardReader(),
    MlflowReader(),
    WandbReader(),
    TrackioReader(),
    ConsoleReader(),
)
_problems: dict[str, str] = {}


@cache
def all_readers() -> dict[str, Reader]:
    """By format, best rank first. Where two claim a file, the first has it."""
    readers: dict[str, Reader] = {reader.format: reader for reader in _BUILT_IN}
    _problems.clear()
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda found: found.name):
        try:
            reader = _PlugIn(entry_point)
            if reader.format in (*readers, "results"):
                raise ValueError(f"another reader has the format `{reader.format}`")
            readers[reader.format] = reader
        except (Exception, SystemExit) as error:
            _note_problem(entry_point, "is skipped", error)
    return dict(sorted(readers.items(), key=lambda item: item[1].rank))


def readers_with(console_rules: Iterable[Mapping[str, Any]]) -> dict[str, Reader]:
    """`all_readers`, with the user's `[[console]]` tables."""
    return all_readers() | {ConsoleReader.format: ConsoleReader(console_rules)}


def plug_in_problems() -> dict[str, str]:
    """Each plug-in that has failed in this process, with the cause and the fix."""
    all_readers()
    return dict(_problems)


def rank_of(source_format: str) -> int:
    reader = all_readers().get(source_format)
    return reader.rank if reader else Reader.rank


def _package_of(entry_point: EntryPoint) -> str:
    return entry_point.dist.name if entry_point.dist else "its package"


def _note_problem(entry_point: EntryPoint, effect: str, error: BaseException) -> None:
    _problems[f"The reader plug-in `{entry_point.name}`"] = (
        f"{effect} ({type(error).__name__}: {error}). Update or uninstall {_package_of(entry_point)}."
    )


class _PlugIn(Reader):
    """Another package's reader. It is shown every folder, so its faults must not end the crawl."""

    def __init__(self, entry_point: EntryPoint) -> None:
        loaded = entry_point.load()
        reader = loaded() if isinstance(loaded, type) else loaded
        if not isinstance(reader, Reader):
            raise TypeError(f"{entry_point.value} is no runlake Reader")
        if not isinstance(getattr(reader, "format", None), str) or not reader.format:
            raise TypeError(f"{entry_point.value} has no `format`")
        if isinstance(reader.patterns, str) or isinstance(reader.suffixes, str):
            raise TypeError("`patterns` and `suffixes` must be tuples")
        self._entry_point, self._reader = entry_point, reader
        # Rank 0 is the Trainer state's, which the rules of identity count on, and the console's is last.
        self.format, self.rank = reader.format, min(max(int(reader.rank), 1), ConsoleReader.rank - 1)
        self.version = int(reader.version)
        self.suffixes = tuple(suffix.lower() for suffix in reader.suffixes)

    def claim(self, folder: Folder) -> dict[str, str]:
        try:
            return dict(self._reader.claim(folder))
        except Exception as error:
            _note_problem(self._entry_point, f"failed on {folder.path}", error)
            return {}

    def skip(self, folder: Folder) -> Iterable[str]:
        try:
            return list(self._reader.skip(folder))
        except Exception as error:
            _note_problem(self._entry_point, f"failed on {folder.path}", error)
            return ()

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        try:
            return self._reader.recognises(file, head, requested)
        except OSError:
            raise
        except Exception as error:
            _note_problem(self._entry_point, f"failed on {file.path}", error)
            return False

    def read(self, file: SourceFile) -> Iterable[Log]:
        from .plug_in_logs import checked_logs  # most loads have no plug-in, and need not build its model

        plug_in = self._entry_point
        return checked_logs(self._reader, file, plug_in.name, _package_of(plug_in))
