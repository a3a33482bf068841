"""Commits without links or locks: of the writers that create the next manifest, only one succeeds.

A file's name starts with the number of the snapshot that it was written for. Once that number is taken, the
file is in a manifest or will never be in one. So the clean-up needs no clock to tell which are garbage.
"""

import errno
import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from ..catalog.views import CATALOG, STAMP
from ..errors import RunlakeError, WarehouseError
from ..roots import Root
from . import durable
from .commit_watch import committing
from .files import MANIFEST, concurrently, files_in
from .races import OutcomeUnknown, Overtaken
from .snapshot import (
    DATA,
    MANIFESTS,
    Snapshot,
    StoredFile,
    file_name,
    find_snapshot,
    listed_numbers,
    manifest_home,
    snapshot_folders,
)

log = logging.getLogger("runlake")

_PROBE = f"{MANIFESTS}/probe/created-once"
# A writer that looks only after more commits than these takes its own for lost, and starts again.
_COMMITS_REMEMBERED = 200
_PAUSES_AFTER_CONFLICTS = (0.1, 0.4, 1.5, 4.0)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_LEFT_OVER = (
    "The tables of %s are in data/, so its current/ and snapshots/ are neither read nor updated. "
    "If you copied newer ones here, move them to an empty directory. Otherwise remove them."
)


class ListedLayout:
    staging: Path

    def __init__(self, root: Root) -> None:
        self.root = root
        self._files = files_in(root)

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator[Snapshot | None]:
        self._require_conditional_writes()
        base = find_snapshot(self.root)
        if base and isinstance(self.root, Path):
            if not base.is_listed:
                base = self._adopt(base, self.root)
            elif snapshot_folders(self.root) or (self.root / "current").exists():
                log.warning(_LEFT_OVER, self.root)
        with TemporaryDirectory(prefix="runlake-") as folder:
            self.staging = Path(folder)
            yield base

    def commit(self, draft: Snapshot, base: Snapshot | None) -> Snapshot:
        commit_id = uuid.uuid4().hex[:16]
        is_own = draft.is_listed and draft.root == self.root

        def place(file: StoredFile) -> StoredFile:
            if is_own and file not in draft.staged:
                return file
            name = file_name(draft.number, file.shard or file.part, commit_id)
            self._files.write(f"{DATA}/{file.table}/{name}", draft.checked_bytes(file))
            return replace(file, name=name)

        self._require_current(base)  # spares the uploads
        files = tuple(concurrently(place, draft.files))
        commits = [commit_id, *(base.commits if base else ())][:_COMMITS_REMEMBERED]
        snapshot = replace(draft, root=self.root, folder=DATA, files=files, commits=commits, staged={})
        if is_own:  # the readers' grace runs from here, however long the uploads took
            snapshot = replace(snapshot, created_at=time.time())
        self._require_current(base)
        with committing(snapshot, base):
            self._create_manifest(snapshot)
        return snapshot

    def expire(self, grace_seconds: float) -> None:
        # What cannot be judged or removed only costs space; the load itself has succeeded.
        with suppress(OSError, RunlakeError):
            numbers, expired = listed_numbers(self.root), []
            for number, successor in pairwise(numbers):
                if self._snapshot(successor).created_at + grace_seconds > time.time():
                    break
                expired.append(number)
            if not expired:
                return
            kept = concurrently(self._snapshot, numbers[len(expired) :])
            # A folder's listing can miss a commit made meanwhile, and end in a slow writer's manifest.
            if listed_numbers(self.root)[-1:] != numbers[-1:]:
                return
            needed = {snapshot.key_of(file) for snapshot in kept for file in snapshot.files}
            # The manifests go first, so that a reader who misses a file can tell why.
            self._files.remove(f"{manifest_home(number)}/{MANIFEST}" for number in expired)
            unlisted = set(self._files.list(DATA)) - needed
            self._files.remove(key for key in unlisted if 0 < _written_for(key) <= numbers[-1])

    def _snapshot(self, number: int) -> Snapshot:
        return Snapshot.at(self.root, manifest_home(number))

    def _require_conditional_writes(self) -> None:
        """Asked anew by each writer, as one may reach the store through a gateway that another does not."""
        with suppress(FileExistsError):
            for _ in range(2):
                self._files.create(_PROBE, b"Creating this file again must fail.\n")
            raise WarehouseError(
                f"{self.root} ignores conditional writes (If-None-Match), so two writers could undo each "
                "other's loads. Nothing was committed. Upgrade the store, or keep the warehouse elsewhere."
            )

    def _require_current(self, base: Snapshot | None) -> None:
        """Numbers would not tell: a machine with links may have committed, or a backup been restored."""
        if _identity(find_snapshot(self.root)) != _identity(base):
            raise Overtaken(self.root)

    def _create_manifest(self, snapshot: Snapshot) -> None:
        """The one step that commits. The newest manifest says how it went, as the store's answer may mislead.

        An answer can be lost, a request can land after its time-out or meet its own first try, and a very
        slow writer can take the number of a manifest that has expired.
        """
        pauses = iter(_PAUSES_AFTER_CONFLICTS)
        while True:
            failure = None
            try:
                self._files.create(f"{manifest_home(snapshot.number)}/{MANIFEST}", snapshot.manifest())
            except OSError as error:
                failure = error
            if self._is_committed(snapshot):
                return
            # S3 refuses a creation while another is under way. That may be this writer's own first try, so
            # starting again could make the change twice.
            if not (isinstance(failure, FileExistsError) and (pause := next(pauses, None))):
                break
            time.sleep(pause)
        if failure is None:
            raise OutcomeUnknown(
                f"{self.root} took the commit, but does not list it yet. A warehouse needs a store whose "
                "listings are up to date, with no cache in between.",
                snapshot.number,
            )
        if isinstance(failure, PermissionError) or failure.errno in _NO_ROOM:
            raise failure
        raise OutcomeUnknown(
            f"{self.root} did not confirm the commit ({failure}), which can still arrive.", snapshot.number
        ) from failure

    def _is_committed(self, snapshot: Snapshot) -> bool:
        """False while no writer has its number."""
        try:
            newest = find_snapshot(self.root)
        except RunlakeError as error:
            raise OutcomeUnknown(str(error), snapshot.number) from error
        if newest and snapshot.commits[0] in newest.commits:
            return True
        if newest and newest.is_listed and newest.number >= snapshot.number:
            raise Overtaken(self.root)
        return False

    def _adopt(self, linked: Snapshot, root: Path) -> Snapshot:
        """Takes over a warehouse that was copied here, or whose first load could not make its link."""
        log.warning("%s has no symbolic links or locks, so its tables move to %s/.", root, DATA)
        try:
            listed = self.commit(linked, linked)
        except WarehouseError:
            self._require_current(linked)  # a rival that was first has removed the files
            raise
        self._files.remove([CATALOG, STAMP])
        for name in ("current", "snapshots"):
            with suppress(OSError):
                durable.remove_tree(root / name)
        return listed


def _identity(snapshot: Snapshot | None) -> tuple[int | str, ...]:
    return (snapshot.number, *snapshot.commits[:1]) if snapshot else ()


def _written_for(key: str) -> int:
    """The number of the snapshot that a file was written for. 0 for one that runlake did not write."""
    number = key.rpartition("/")[2].partition("-")[0]
    return int(number) if number.isdecimal() and key.endswith(".parquet") else 0
