"""Finding the files that may be logs."""

import re
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import translate
from operator import attrgetter
from typing import NamedTuple

from ...warehouse.errors import BadFile, RunlakeError
from ...warehouse.export.stamped_folder import EXPORT_FILES, STAMP
from ...warehouse.storage.snapshot import MARKER
from ..completions.finding import completion_files, describe
from ..params import PARAM_FILES
from ..readers.base import NoLog, Reader
from ..readers.companions import with_companions
from ..readers.console.reader import captures_below
from ..readers.mlflow.reader import MlflowReader
from ..readers.registry import all_readers
from ..readers.tensorboard.reader import FORMAT as TENSORBOARD
from ..readers.tensorboard.trainer_output import declared_output
from ..readers.trackio.inbox import is_in_inbox
from ..readers.trackio.reader import TrackioReader
from ..readers.trainer.results import is_results_name
from ..readers.trainer.state import FORMAT as STATE
from ..readers.trainer.state import is_checkpoint, output_directory
from ..report import FailedSource
from ..sources.files import Folder, SourceFile, Storage, child_of, is_within, name_of, parent_of
from ..sources.named import Root, failure_of, may_pass
from ..sources.packed import plain_name, unpacked
from ..sources.threads import ANY_TIME, ReadingThreads
from .checkpoint_sizes import CheckpointSize, size_of
from .unreadable_kinds import why_unreadable

# Roles of a candidate, besides the format of the reader that claimed it.
PARAMS, RESULTS, LOOSE = "params", "results", "loose"

DATA_SET_SAMPLE = 48
# Ends the signature of a data set with files that look like logs.
_IN_DOUBT = " in doubt"
_LISTING_THREADS = 64
# Threads only slow down a walk of a warm local disk, so they start once folders take this long.
_SLOW_FOLDER_SECONDS = 0.001

_NEVER_ENTERED = re.compile(
    r"\.git|\.hg|\.svn|\.cache|\.ipynb_checkpoints|\.snapshot|\.zfs|\.Trash.*|__pycache__|__MACOSX|node_modules"
    r"|site-packages|_delta_log|global_step\d+|(?:optimizer|pytorch_model_fsdp)_\d+"
)
_NEVER_OPENED = re.compile(
    r"\._.*|(?:tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab|merges|generation_config"
    r"|chat_template|(?:video_)?(?:pre)?processor_config|.*\.index)\.(?:json|txt)"
)
_PARAM_FILES = frozenset(PARAM_FILES)
# No data set's files are called so, and any one of thousands may be all that a job left.
_LOG_NAME = re.compile(
    r".*\.(?:log|out|err)|(?:.*[-_.])?(?:logs?|history|metrics|progress|stdout|stderr)(?:[-_.\d].*)",
    re.IGNORECASE,
)


class Candidate(NamedTuple):
    file: SourceFile
    role: str
    # The output directory, whose files are judged together. A loose file's is its folder for now.
    home: str
    requested: bool = False


class Skipped(NamedTuple):
    """A folder or file that the crawl passed over, for its row in `files`."""

    path: str
    status: str
    reason: str
    signature: str = ""
    looks_like_log: bool = False


class Globs:
    """A glob matches a path's last parts: its name, or more if it has slashes."""

    def __init__(self, globs: Sequence[str]) -> None:
        bodies = [
            translate(re.sub(r"^(?:\./|\*\*/)+", "", glob).rstrip("/"))
            for glob in globs
            if "/" in glob.rstrip("/")
        ]
        names = [translate(glob.rstrip("/")) for glob in globs if "/" not in glob.rstrip("/")]
        self._path = re.compile("(?:.*/)?(?:" + "|".join(bodies) + ")", re.DOTALL) if bodies else None
        self._name = re.compile("|".join(names)) if names else None

    def __bool__(self) -> bool:
        return bool(self._path or self._name)

    def match(self, path: str) -> bool:
        return bool(
            (self._name and self._name.match(name_of(path))) or (self._path and self._path.match(path))
        )


@dataclass
class Crawl:
    candidates: dict[str, Candidate] = field(default_factory=dict)
    skipped: dict[str, Skipped] = field(default_factory=dict)
    # Files of completions, which are read once the runs are known.
    completions: dict[str, SourceFile] = field(default_factory=dict)
    checkpoints: dict[str, CheckpointSize] = field(default_factory=dict)
    # The roots, and the folders outside them that links led to.
    reach: list[str] = field(default_factory=list)
    # Roots and folders whose listing failed.
    failed: dict[str, FailedSource] = field(default_factory=dict)


class _Role(NamedTuple):
    name: str
    home: str
    is_packed: bool = False


class _Visit(NamedTuple):
    candidates: list[Candidate]
    skipped: list[Skipped]
    # Each with whether an --include glob matched it or a folder above it.
    subfolders: list[tuple[str, bool]]
    linked: list[str]
    completions: dict[str, SourceFile]
    checkpoints: list[CheckpointSize]


def recognise(file: SourceFile, requested: bool, readers: Iterable[Reader] = ()) -> Reader | None:
    """Raises NoLog if no reader takes the file, and one says that it looks like a log."""
    head, doubts = file.head(), []
    for reader in readers or all_readers().values():
        try:
            if (requested or file.name.lower().endswith(reader.suffixes)) and reader.recognises(
                file, head, requested
            ):
                return reader
        except NoLog as doubt:
            doubts.append(doubt)
    if doubts:
        raise doubts[0]
    return None


class Crawler:
    def __init__(
        self,
        include: Sequence[str],
        exclude: Sequence[str],
        signatures: Mapping[str, str],
        readers: Iterable[Reader],
        checkpoint_sizes: Mapping[str, CheckpointSize],
    ) -> None:
        self._include, self._exclude = Globs(include), Globs(exclude)
        self._signatures, self._checkpoint_sizes = signatures, checkpoint_sizes
        self._readers = list(readers)
        self._suffixes = tuple(
            {".json", ".jsonl", ".txt", ".csv", ".log"}.union(*(r.suffixes for r in self._readers))
        )
        self._listings: dict[str, Folder] = {}
        self._failed: dict[str, FailedSource] = {}

    def crawl(self, roots: Sequence[Root], on_folders: Callable[[int], None]) -> Crawl:
        crawl = Crawl(reach=[root.path for root in roots], failed=self._failed)
        entered: set[str] = set()
        with ReadingThreads(_LISTING_THREADS) as pool:
            for root in roots:
                level = [(root.path, self._include.match(root.path))] if root.is_folder else []
                while level := list({path: flag for path, flag in level if path not in entered}.items()):
                    entered.update(path for path, _ in level)
                    visits = self._visit_all(root.storage, level, pool)
                    level = [subfolder for visit in visits for subfolder in visit.subfolders]
                    for visit in visits:
                        self._collect(crawl, visit)
                    on_folders(len(entered))
        for root in (root for root in roots if not root.is_folder):
            self._collect(crawl, self._visit_file(root))
        return crawl

    @staticmethod
    def _collect(crawl: Crawl, visit: _Visit) -> None:
        for candidate in visit.candidates:
            crawl.candidates[candidate.file.path] = candidate
        for skipped in visit.skipped:
            crawl.skipped[skipped.path] = skipped
        crawl.reach += visit.linked
        crawl.completions |= visit.completions
        for size in visit.checkpoints:
            crawl.checkpoints[size.checkpoint_path] = size

    def _visit_all(
        self, storage: Storage, level: list[tuple[str, bool]], pool: ReadingThreads
    ) -> list[_Visit]:
        visits: list[_Visit] = []
        wall, cpu = time.perf_counter(), time.thread_time()
        for done, folder in enumerate(level, 1):
            visits.append(self._visit(storage, *folder))
            waited = (time.perf_counter() - wall) - (time.thread_time() - cpu)
            if waited > 0.01 + done * _SLOW_FOLDER_SECONDS:
                others = pool.map(lambda rest: self._visit(storage, *rest), level[done:], timeout=ANY_TIME)
                return visits + list(others)
        return visits

    def _visit(self, storage: Storage, path: str, included: bool) -> _Visit:
        visit = _Visit([], [], [], [], {}, [])
        try:
            files, subfolders, links = storage.list(path)
        except (FileNotFoundError, NotADirectoryError):
            return visit  # a checkpoint that was rotated away just now
        except (RunlakeError, OSError) as error:
            if isinstance(error, RunlakeError) or may_pass(error):
                self._failed[path] = failure_of(path, error)
                return visit
            cause = error.strerror or error
            reason = f"cannot be listed ({cause}). Give the loading user read access, or exclude it."
            visit.skipped.append(Skipped(path, "rejected", reason))
            return visit
        if "pyvenv.cfg" in files or "conda-meta" in subfolders or MARKER in files:
            return visit
        if STAMP in files:
            files = [name for name in files if name != STAMP and name not in EXPORT_FILES]
        folder = Folder(path, files, subfolders, lambda other: self._look_at(storage, other))
        if subfolders:
            self._listings[path] = folder
        if files:
            self._find_candidates(storage, self._without_completions(storage, folder, visit), included, visit)
            self._measure(folder, visit)
        if subfolders or links:
            skip = {name for reader in self._readers for name in reader.skip(folder)}
            for name in (*subfolders, *links):
                child = child_of(path, name)
                target = links.get(name, child)
                # A link to an ancestor is a loop, and may lead to the whole machine.
                if (
                    name in skip
                    or _NEVER_ENTERED.fullmatch(name)
                    or self._exclude.match(child)
                    or is_within(path, target)
                ):
                    continue
                visit.subfolders.append((target, included or self._include.match(child)))
                if name in links:
                    visit.linked.append(target)
        return visit

    def _without_completions(self, storage: Storage, folder: Folder, visit: _Visit) -> Folder:
        """Notes the folder's completions in the visit."""
        paths = completion_files(storage, folder, self._signatures)
        for path in (path for path in paths if not self._exclude.match(path)):
            try:
                visit.completions[path] = describe(storage, path)
            except FileNotFoundError:
                pass
            except OSError as error:
                visit.skipped.append(Skipped(path, "rejected", unreadable(error)))
        own = {name_of(path) for path in paths if parent_of(path) == folder.path}
        return replace(folder, files=[name for name in folder.files if name not in own]) if own else folder

    def _visit_file(self, root: Root) -> _Visit:
        """A named file comes with the parameters and results beside it, as it would in a crawl."""
        visit = _Visit([], [], [], [], {}, [])
        folder, name = self._look_at(root.storage, parent_of(root.path)), name_of(root.path)
        roles = self._roles(folder)
        roles.setdefault(name, self._loose(name, output_directory(folder.path)))
        for other, role in roles.items():
            if other == name or (role.name in (PARAMS, RESULTS) and roles[name].name != LOOSE):
                self._add(root.storage, child_of(folder.path, other), role, other == name, visit)
        self._measure(folder, visit)
        return visit

    def _measure(self, folder: Folder, visit: _Visit) -> None:
        states = [one.file for one in visit.candidates if one.role == STATE]
        if states and is_checkpoint(folder.path):
            state = min(states, key=attrgetter("path"))
            visit.checkpoints.append(size_of(folder, state, self._checkpoint_sizes.get(folder.path)))

    def _roles(self, folder: Folder) -> dict[str, _Role]:
        """A packed file has the role of its plain name, unless a plug-in claims it as it is."""
        roles = self._roles_by_name(folder)
        packed = {name: plain for name in folder.files if (plain := plain_name(name)) != name}
        if packed:
            as_plain = self._roles_by_name(
                replace(folder, files=list({packed.get(name, name): None for name in folder.files}))
            )
            for name, plain in packed.items():
                role = as_plain.get(plain)
                # Settings have no earlier parts, and a tracker's store is read by its own names.
                is_stale = role and role.name in (PARAMS, RESULTS) and plain in roles
                if role and not is_stale and role.name not in (MlflowReader.format, TrackioReader.format):
                    roles.setdefault(name, role._replace(is_packed=True))
        return roles

    def _loose(self, name: str, home: str) -> _Role:
        return _Role(LOOSE, home, not name.lower().endswith(self._suffixes) and plain_name(name) != name)

    def _roles_by_name(self, folder: Folder) -> dict[str, _Role]:
        roles: dict[str, _Role] = {}
        for reader in self._readers:
            for name, home in reader.claim(folder).items():
                roles.setdefault(name, _Role(reader.format, home))
        for name in folder.files:
            if name.startswith("._"):  # macOS puts these beside the real files
                roles.pop(name, None)
            elif name not in roles and (name in _PARAM_FILES or is_results_name(name)):
                roles[name] = _Role(
                    PARAMS if name in _PARAM_FILES else RESULTS, output_directory(folder.path)
                )
        return roles

    def _find_candidates(self, storage: Storage, folder: Folder, included: bool, visit: _Visit) -> None:
        roles = self._roles(folder)
        for name, role in roles.items():
            self._add(storage, child_of(folder.path, name), role, included, visit)
        sniffed = captures_below(folder)
        in_checkpoint = is_checkpoint(folder.path)
        for name in folder.files if self._include or not in_checkpoint else ():
            plain = plain_name(name)
            if name in roles or _NEVER_OPENED.fullmatch(plain) or is_in_inbox(folder.path, name):
                continue
            path = child_of(folder.path, name)
            is_text = name.lower().endswith(self._suffixes) or plain.lower().endswith(self._suffixes)
            if is_text and (included or self._include.match(path)):
                self._add(storage, path, self._loose(name, output_directory(folder.path)), True, visit)
            elif in_checkpoint or self._exclude.match(path):
                continue
            elif is_text:
                sniffed.append(path)
            elif reason := why_unreadable(name):
                visit.skipped.append(Skipped(path, "ignored", reason, looks_like_log=True))
        if len(sniffed) > DATA_SET_SAMPLE:
            unnamed = {path for path in sniffed if not _LOG_NAME.fullmatch(plain_name(name_of(path)))}
            if len(unnamed) > DATA_SET_SAMPLE and (
                data_set := self._as_data_set(storage, folder.path, unnamed)
            ):
                visit.skipped.append(data_set)
                sniffed = [path for path in sniffed if path in self._signatures or path not in unnamed]
        for path in sniffed:
            self._add(storage, path, self._loose(name_of(path), parent_of(path)), False, visit)

    def _add(self, storage: Storage, path: str, role: _Role, requested: bool, visit: _Visit) -> None:
        if self._exclude.match(path):
            return
        try:
            file, home = self._describe(storage, path, role), role.home
            if role.name == TENSORBOARD and self._signatures.get(path) != file.signature:
                home = declared_output(file) or home
            visit.candidates.append(Candidate(file, role.name, home, requested))
        except FileNotFoundError:
            pass
        except OSError as error:
            visit.skipped.append(Skipped(path, "rejected", unreadable(error)))

    @staticmethod
    def _describe(storage: Storage, path: str, role: _Role) -> SourceFile:
        file = storage.describe(path)
        return unpacked(file) if role.is_packed else with_companions(file)

    def _as_data_set(self, storage: Storage, folder: str, paths: set[str]) -> Skipped | None:
        sample = sorted(paths)[:DATA_SET_SAMPLE]
        signature = f"data set:{zlib.crc32(' '.join(sample).encode())}"
        stored = self._signatures.get(folder, "")
        in_doubt = stored == signature + _IN_DOUBT
        if stored != signature and not in_doubt:
            if all(path in self._signatures for path in sample):
                return None  # judged before, and not to be opened again
            for path in sample:
                try:
                    file = self._describe(storage, path, self._loose(name_of(path), folder))
                    if recognise(file, False, self._readers):
                        return None
                except NoLog:
                    in_doubt = True
                except (OSError, BadFile):
                    return None
        reason = (
            f"looks like a data set: its first {DATA_SET_SAMPLE} text files are no logs, so the rest were "
            "not opened. If one is a log, use --include with its name."
        )
        return Skipped(folder, "ignored", reason, signature + _IN_DOUBT * in_doubt, in_doubt)

    def _look_at(self, storage: Storage, path: str) -> Folder:
        if path not in self._listings:
            try:
                files, subfolders, _ = storage.list(path)
            except OSError:
                files, subfolders = [], []
            self._listings[path] = Folder(
                path, files, subfolders, lambda other: self._look_at(storage, other)
            )
        return self._listings[path]


def unreadable(error: OSError) -> str:
    fix = (
        "Give the loading user read access."
        if isinstance(error, PermissionError)
        else "The next load tries again."
    )
    return f"cannot be read ({error.strerror or error}). {fix}"
