"""Weights & Biases: what each launch writes locally, online or offline."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ....warehouse.errors import BadFile
from ...sources.files import Folder, SourceFile, child_of, name_of, parent_of, reject_lfs_pointer
from ..base import Log
from ..growing import AppendOnlyReader
from . import splicing
from .launch import FORMAT, Launch
from .old_folder import EVENTS, HISTORY, gpus_beside, read_folder
from .records import HEADER, HEADERS, MAGIC, RecordFile

_SUFFIX = ".wandb"
_LAUNCH_FOLDER = re.compile(r"(?:offline-|dry)?run-\d{8}_\d{6}-(.+)")


class WandbReader(AppendOnlyReader):
    format = FORMAT
    rank = 6
    version = 2

    def claim(self, folder: Folder) -> dict[str, str]:
        names = [name for name in folder.files if name.endswith(_SUFFIX) and name != _SUFFIX]
        # The launches of one id are judged together, and apart from the thousands of other runs beside them.
        homes = {name: child_of(_folder_of_launches(folder.path), name) for name in names}
        if HISTORY in folder.files and not names:
            launch, run_id = _launch_of(folder.path)
            homes[HISTORY] = child_of(parent_of(launch), f"run-{run_id}{_SUFFIX}") if run_id else folder.path
        if EVENTS in folder.files:
            homes[EVENTS] = child_of(folder.path, EVENTS)
        return homes

    def skip(self, folder: Folder) -> Iterable[str]:
        if _LAUNCH_FOLDER.fullmatch(folder.name) and any(name.endswith(_SUFFIX) for name in folder.files):
            # files/ has W&B's notes on the machine and copies of logs, unless the script saved a model there.
            saved = folder.look_at(child_of(folder.path, "files"))
            trained = "trainer_state.json" in saved.files or any(
                "checkpoint-" in one for one in saved.subfolders
            )
            return ("logs", "tmp") if trained else ("logs", "tmp", "files")
        # A link, of which an upload makes a copy.
        if "latest-run" in folder.subfolders and any(map(_LAUNCH_FOLDER.fullmatch, folder.subfolders)):
            return ("latest-run",)
        return ()

    def spliced(self, first: bytes, last: bytes) -> bytes | None:
        return splicing.spliced(first, last)

    def read(self, file: SourceFile) -> Iterable[Log]:
        if file.name == EVENTS:
            return ()
        if file.name == HISTORY:
            launch = read_folder(file)
            folder, launch.run_id = _launch_of(file.folder)
            return [replace(launch.as_log(folder), decisions=None)]  # it is read with other files
        with file.open() as opened:
            head = opened.read(len(HEADER))
            if head not in HEADERS:
                _refuse(file, head)
                return ()
            opened.seek(0)
            launch, records = Launch(finished=False), RecordFile(opened)
            for record in records:
                launch.take(record)
        if records.damaged_at is not None:
            if not launch.rows:
                raise BadFile(f"is damaged at byte {records.damaged_at:,}. Copy it again, or exclude it.")
            launch.warnings.append(
                f"has damaged records, which were skipped: the first at byte {records.damaged_at:,}. "
                "Copy it again to load them."
            )
        launch.gpus = gpus_beside(file) if launch.gpus is None else launch.gpus
        launch.run_id = launch.run_id or file.name.removeprefix("run-").removesuffix(_SUFFIX)
        return [launch.as_log(file.folder if _LAUNCH_FOLDER.fullmatch(name_of(file.folder)) else file.path)]


def _launch_of(folder: str) -> tuple[str, str]:
    """The folder of a history's launch, and the id in its name if it has one."""
    launch = parent_of(folder) if name_of(folder) == "files" else folder
    named = _LAUNCH_FOLDER.fullmatch(name_of(launch))
    return (launch, named[1]) if named else (folder, "")


def _folder_of_launches(folder: str) -> str:
    name = name_of(folder)
    return parent_of(folder) if _LAUNCH_FOLDER.fullmatch(name) or name == "latest-run" else folder


def _refuse(file: SourceFile, head: bytes) -> None:
    if HEADER.startswith(head):
        return  # nothing is written yet
    if head.startswith(MAGIC):
        raise BadFile(f"is in version {head[-1]} of W&B's file format, which is not known. Upgrade runlake.")
    reject_lfs_pointer(file.head())
    raise BadFile("does not begin as a W&B file does. Copy it again, or exclude it.")
