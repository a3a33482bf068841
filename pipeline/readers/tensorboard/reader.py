"""TensorBoard event files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from ....warehouse.errors import BadFile
from ...params import Scalar, flatten_params
from ...points import DEFAULT_DATASET, PointFrame, Series
from ...sources.files import Folder, SourceFile, Storage, child_of, name_of, parent_of, reject_lfs_pointer
from .. import ray_tune
from ..base import Log
from ..cells import Cells, Floats, Ints, Mask
from ..growing import AppendOnlyReader
from ..keys import series_of, series_of_keys
from ..misused_steps import real_steps
from ..trainer.callbacks import planned_steps, trainer_progress
from . import folders, splicing, trainer_events
from .records import RecordFile
from .scalars import Events, Scalars, read_events
from .trainer_output import own_folder

FORMAT = "tensorboard"

# Lightning writes this at step 0 of every launch, only so that TensorBoard shows the parameters.
_PLACEHOLDER = "hp_metric"
_RAY_PREFIX = "ray/tune/"
# The bytes of a file that has only its first event, with the version and the writer's name.
_LONGEST_OPENING = 100
# What a step counts, by the first of these that matches a tag.
_STEP_UNITS = {
    "rollout_step": r"(actor|critic)/(pg_loss|score/mean|rewards/mean)|val-core/.+",
    "environment_step": r"rollout/ep_(rew|len)_mean|time/fps|charts/episodic_return|ray/tune/.*episode_re.+",
    "report": r"ray/tune/.+",
    "epoch": r"epoch_(loss|accuracy|acc|learning_rate)|metrics/(mAP.+|accuracy_top1)|(lr/pg|x/lr)0",
    "optimizer_step": r"hp_metric|epoch",
    "iteration": r"eta_seconds|rank_data_time|base_lr",
}


class TensorBoardReader(AppendOnlyReader):
    format = FORMAT
    rank = 30
    version = 2
    patterns = ("*tfevents*",)

    def claim(self, folder: Folder) -> dict[str, str]:
        names = folders.event_files(folder.files)
        return dict.fromkeys(names, folders.home_of(folder)) if names else {}

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        return b"\x1a\x0dbrain.Event:" in head[:48]

    def spliced(self, first: bytes, last: bytes) -> bytes | None:
        return splicing.spliced(first, last)

    def read(self, file: SourceFile) -> Iterable[Log]:
        with file.open() as stream:
            records = RecordFile(stream, file.size)
            events = read_events(records, tuple(trainer_events.PARAM_TEXTS))
        if records.records == events.malformed and (records.records or records.damaged_at is not None):
            reject_lfs_pointer(file.head())
            raise BadFile("holds no readable TensorBoard event. Copy it again in binary mode, or exclude it.")
        params = flatten_params(events.hparams) | trainer_events.params_of(events.texts)
        logs = []
        for scalars, opened_at, purge_step in events.stretches:
            log = _log(file, scalars, dict(params), events.by_add_hparams)
            log.started_at, log.purge_step, log.warning = opened_at, purge_step, _warning(records, events)
            log.open_ended &= scalars is events.stretches[-1].scalars
            logs += [log] if len(log.points) or params else []
        if not logs and (records.damaged_at is not None or events.malformed):
            raise BadFile("is damaged, and no scalar in it is readable. Copy it again, or exclude it.")
        return logs


def _warning(records: RecordFile, events: Events) -> str | None:
    if records.damaged_at is not None or events.malformed:
        where = "" if records.damaged_at is None else f" at byte {records.damaged_at:,}"
        where = where or ", or holds text that is not UTF-8"
        return f"is damaged{where}. Its intact records were loaded; copy it again to get the others."
    if records.is_cut:
        return "ends within a record, as while it is being written. The records before it were loaded."
    return None


def _log(file: SourceFile, scalars: Scalars, params: dict[str, Scalar], by_add_hparams: bool) -> Log:
    if trainer_events.is_trainer(scalars.tags, params):
        return _trainer_log(file, scalars, params)

    unit = next(
        (unit for unit, tags in _STEP_UNITS.items() if any(map(re.compile(tags).fullmatch, scalars.tags))),
        "step",
    )
    # A framework counts its steps right. `epoch` alone is no proof of one.
    by_hand = unit in ("step", "optimizer_step") and _PLACEHOLDER not in scalars.tags
    if _PLACEHOLDER in scalars.tags:
        is_placeholder = scalars.tag == scalars.tags.index(_PLACEHOLDER)
        scalars = scalars.select(~(is_placeholder & (scalars.value == -1)))
    if bookkeeping := [index for index, tag in enumerate(scalars.tags) if _is_rays_own(tag)]:
        scalars = scalars.select(~np.isin(scalars.tag, bookkeeping))
    path, series = _placed_series(file, scalars.tags, by_add_hparams)
    decisions = frozenset([f"by hand: {by_hand}"])
    if by_hand:
        steps = real_steps(series, scalars.tag, scalars.step, scalars.value, scalars.wall_time)
        decisions = decisions if steps is scalars.step else None
        scalars = scalars._replace(step=steps)
    # Lightning's, which every other format has as an axis.
    epoch_tag = "epoch" if len(scalars.tags) > 1 else None
    logged = Cells(series, scalars.tag, _entries(scalars), scalars.value)
    cells, kept, epochs = _without_epochs(scalars, logged, epoch_tag)
    # An epoch at a step of its own would be on no point, so it stays a metric. The last may get company yet.
    if epochs is not None and not np.isin(scalars.step[:-1][~kept[:-1]], scalars.step[kept]).all():
        cells, kept = logged, np.ones_like(kept)
    decisions = decisions and decisions | {f"the epoch is a metric: {epochs is not None and kept.all()}"}
    return Log(_frame(scalars, cells, kept, epochs), params, path, step_unit=unit, decisions=decisions)


def _is_rays_own(tag: str) -> bool:
    return tag.startswith(_RAY_PREFIX) and ray_tune.is_bookkeeping(tag.removeprefix(_RAY_PREFIX))


def _trainer_log(file: SourceFile, scalars: Scalars, params: dict[str, Scalar]) -> Log:
    series, feeds, entry = trainer_events.trainer_entries(scalars, FORMAT)
    cells, kept, epochs = _without_epochs(
        scalars, Cells(series, feeds, entry, scalars.value), trainer_events.EPOCH
    )
    status, done = trainer_progress(cells, scalars.step[kept], epochs, params)
    return Log(
        _frame(scalars, cells, kept, epochs),
        params,
        own_folder(file),
        status=status,
        step_unit="optimizer_step",
        steps_done=done,
        steps_planned=planned_steps(params),
        # The Trainer writes an entry one scalar at a time, and its epoch last.
        open_ended=bool(len(entry)) and (epochs is None or bool(np.isnan(epochs[-1]))),
        decisions=frozenset(["by a Trainer"]),
    )


def _placed_series(
    file: SourceFile, tags: list[str], by_add_hparams: bool
) -> tuple[str | None, list[Series]]:
    """The run's path, or None for its output directory, and the series of each tag in that folder."""
    folder, series = file.folder, None
    closing = [Series("summary", DEFAULT_DATASET, tag, FORMAT) for tag in tags]
    if folders.is_hparams_folder(folder):
        if (writer := folders.writer_folder(_listed(file.storage, folder)).path) != folder:
            folder, series = writer, closing
    elif by_add_hparams:
        folder, series = _run_of_named_hparams(file), closing
    elif len(tags) == 1 and (found := _added_as_one_of_several(file, tags[0])):
        folder, series = found[0], [found[1]]

    split = folders.SPLIT_OF_FOLDER.get(name_of(folder).lower())
    if split and folders.is_split_folder(_listed(file.storage, folder)):
        folder = parent_of(folder)
        if series is None:
            series = series_of_keys(tags, FORMAT, split)
    return None if folders.is_log_folder(folder) else folder, series or series_of_keys(tags, FORMAT)


def _run_of_named_hparams(file: SourceFile) -> str:
    """The writer's folder. If the writer logged nothing itself, each name is a trial and a run of its own."""
    own = _listed(file.storage, file.folder)
    if len(folders.event_files(own.files)) == 1:
        writer = folders.writer_folder(own)
        for name in folders.event_files(writer.files):
            with suppress(OSError):
                if file.storage.describe(child_of(writer.path, name)).size > _LONGEST_OPENING:
                    return writer.path
    return own.path


def _added_as_one_of_several(file: SourceFile, tag: str) -> tuple[str, Series] | None:
    """add_scalars writes each key to a folder: `<tag>_<key>` in PyTorch, `<tag>/<key>` in tensorboardX."""
    flat = re.escape(tag.replace("/", "_"))
    match = re.fullmatch(rf"(.*)/(?:{re.escape(tag)}/|{flat}_)(.+)", file.folder)
    if not match or folders.writer_folder(_listed(file.storage, file.folder)).path != match[1]:
        return None
    if (split := folders.SPLIT_OF_FOLDER.get(match[2].lower())) and series_of(
        tag, FORMAT, split
    ).split == split:
        return match[1], series_of(tag, FORMAT, split)
    return match[1], series_of(f"{tag}/{match[2]}", FORMAT, series_of(match[2], FORMAT).split)


def _listed(storage: Storage, path: str) -> Folder:
    try:
        files, subfolders, _ = storage.list(path)
    except OSError:
        files, subfolders = [], []
    return Folder(path, files, subfolders, partial(_listed, storage))


def _entries(scalars: Scalars) -> Ints:
    """Scalars in a row with one step are an entry, until the first of their tags comes again."""
    opens = np.ones(len(scalars.step), bool)
    opens[1:] = scalars.step[1:] != scalars.step[:-1]
    opens |= scalars.tag == scalars.tag[opens][np.cumsum(opens) - 1]
    return np.cumsum(opens) - 1


def _without_epochs(
    scalars: Scalars, cells: Cells, epoch_tag: str | None
) -> tuple[Cells, Mask, Floats | None]:
    """The other scalars, which ones they are, and the epoch of each entry."""
    if epoch_tag is None or epoch_tag not in scalars.tags:
        return cells, np.ones(len(cells.entry), bool), None
    is_epoch = scalars.tag == scalars.tags.index(epoch_tag)
    epochs = np.full(cells.entry[-1] + 1, np.nan)
    epochs[cells.entry[is_epoch]] = cells.value[is_epoch]
    return cells.take(~is_epoch), ~is_epoch, epochs


def _frame(scalars: Scalars, cells: Cells, kept: Mask, epochs: Floats | None) -> PointFrame:
    """Each scalar has a time of its own, which is not its entry's."""
    return PointFrame.of(
        cells.series,
        index=cells.feeds,
        step=scalars.step[kept],
        entry=cells.entry,
        epoch=None if epochs is None else epochs[cells.entry],
        wall_time=scalars.wall_time[kept],
        value=cells.value,
    )
