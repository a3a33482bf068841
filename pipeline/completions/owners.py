"""Which stored log a table of completions belongs with."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property

from ...warehouse.storage import parquet
from ...warehouse.tables import PARAMS, SERIES
from ..bookkeeping.ledger import Ledger
from ..identity.candidates import job_folder
from ..identity.logs import RESULTS, Summary
from ..sources.files import is_within, name_of, parent_of
from .finding import WANDB_TABLES
from .samples import Rewarding

# A table is written in the same call as its step's metrics.
SAME_MOMENT = 2.0

_DUMP_FOLDER_PARAMS = ("trainer.rollout_data_dir", "trainer.validation_data_dir")
_FUNCTION = re.compile(r"(?:^|/|^eval_)rewards/(.+?)(?:/mean|/std)?$")


class Owners:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._logs = [log for log in ledger.logs.open_all().values() if log.log_format != RESULTS]
        self.near = cache(self._near)
        self._rewarding: dict[str, Rewarding] = {}

    def of_tracker(self, tracker_id: str, path: str) -> list[Summary]:
        return [log for log in self._by_tracker[tracker_id] if path in self._ledger.links_of(log.log_id)]

    def choose(self, logs: list[Summary], step: int, time: float) -> Summary:
        """Of several jobs in one place, the one that was running then. A copied file's time says nothing."""
        logs = sorted(logs, key=lambda log: log.began)
        begun = [log for log in logs if log.began <= time + SAME_MOMENT or not log.tracker_id] or logs[:1]
        run_ids = list({log.run_id: None for log in begun})
        running = [one for one in run_ids if self.last_activity(one) + SAME_MOMENT >= time]
        far_enough = [one for one in reversed(run_ids) if not self._finished_before(one, step)]
        run_id = (running or far_enough or run_ids[-1:])[0]
        own = [log for log in begun if log.run_id == run_id]
        return next((log for log in reversed(own) if log.began <= time + SAME_MOMENT), own[0])

    def last_activity(self, run_id: str) -> float:
        row = self._ledger.runs.get(run_id)
        return (row["last_activity_at"] if row else self._ledger.forgotten[run_id]["forgotten_at"]) / 1e6

    def prepare(self, run_ids: set[str]) -> None:
        """Reads what `rewarding` needs of these runs, all at once."""
        run_ids = run_ids - self._rewarding.keys()
        functions: dict[str, set[str]] = defaultdict(set)
        series = self._ledger.transaction.read_staged(SERIES, run_ids, ["run_id", "raw_keys"])
        for run_id, keys in zip(*parquet.to_columns(series), strict=True):
            functions[run_id].update(named[1] for key in keys.split(", ") if (named := _FUNCTION.search(key)))
        weights = {run_id: _weights(text) for run_id, text in self._params(run_ids, ("reward_weights",))}
        self._rewarding |= {one: Rewarding(functions[one], weights.get(one, ())) for one in run_ids}

    def rewarding(self, run_id: str) -> Rewarding:
        if run_id not in self._rewarding:
            self.prepare({run_id})
        return self._rewarding[run_id]

    def _near(self, folder: str, is_dump: bool) -> list[Summary]:
        """The logs that the files in a folder may belong with."""
        if not is_dump:
            is_media = WANDB_TABLES in folder
            output = folder.rpartition(WANDB_TABLES)[0] if is_media else parent_of(folder)
            own = self._by_folder[output]
            if is_media:
                return [log for log in own if log.tracker_id]
            own = own or self._by_folder[folder]
            return own or [log for log in self._by_output[name_of(output)] if _names(log.output_dir, output)]
        declared = [run_id for run_id, recorded in self._dump_folders if _names(recorded, folder)]
        if declared:
            return [log for run_id in declared for log in self._by_run[run_id]]
        # Nothing in a dump names its run. Its folder may, or there is only one run around it.
        for _ in range(2):
            for found in (self._by_name[name_of(folder)], self._under(parent_of(folder))):
                if len({log.run_id for log in found}) == 1:
                    return found
            folder = parent_of(folder)
        return []

    def _under(self, folder: str) -> list[Summary]:
        return [log for log in self._logs if is_within(log.home, folder)]

    def _finished_before(self, run_id: str, step: int) -> bool:
        row = self._ledger.runs.get(run_id)
        return bool(row and row["status"] == "finished" and (row["steps_done"] or 0) < step)

    def _params(self, run_ids: Iterable[str], names: tuple[str, ...]) -> list[tuple[str, str]]:
        rows = self._ledger.transaction.read_staged(PARAMS, run_ids, ["run_id", "param", "value_text"])
        columns = zip(*parquet.to_columns(rows), strict=True)
        return [(run_id, text) for run_id, name, text in columns if name in names and text]

    def _index(self, pairs: Iterable[tuple[str | None, Summary]]) -> dict[str | None, list[Summary]]:
        index: dict[str | None, list[Summary]] = defaultdict(list)
        for key, log in dict.fromkeys(pairs):
            index[key].append(log)
        return index

    @cached_property
    def _dump_folders(self) -> list[tuple[str, str]]:
        return self._params({log.run_id for log in self._logs}, _DUMP_FOLDER_PARAMS)

    @cached_property
    def _by_run(self) -> dict[str | None, list[Summary]]:
        return self._index((log.run_id, log) for log in self._logs)

    @cached_property
    def _by_tracker(self) -> dict[str | None, list[Summary]]:
        return self._index((log.tracker_id, log) for log in self._logs)

    @cached_property
    def _by_output(self) -> dict[str | None, list[Summary]]:
        return self._index((name_of(log.output_dir), log) for log in self._logs if log.output_dir)

    @cached_property
    def _by_name(self) -> dict[str | None, list[Summary]]:
        return self._index((posixpath.splitext(name_of(log.run_path))[0], log) for log in self._logs)

    @cached_property
    def _by_folder(self) -> dict[str | None, list[Summary]]:
        """A tracker's logs by the folders of their files, and others by their job's."""
        links_of = self._ledger.links_of
        return self._index(
            (folder, log)
            for log in self._logs
            for folder in (
                map(parent_of, links_of(log.log_id)) if log.tracker_id else (log.home, job_folder(log.home))
            )
        )


def _names(recorded: str | None, folder: str) -> bool:
    """Whether a path as a job recorded it, often relative, may be this folder."""
    return bool(recorded) and folder.endswith("/" + posixpath.normpath(recorded or "").lstrip("./"))


def _weights(text: str) -> list[float]:
    with suppress(TypeError, ValueError):
        return [float(weight) for weight in json.loads(text)]
    return []
