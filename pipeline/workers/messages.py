"""What goes to a worker, and what comes back. The driver needs no polars for either."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from ...warehouse.storage.parquet import Row
from ...warehouse.storage.shards import RunsOfFile, Shard
from ..crawl.jobs import HomeJob, Verdict
from ..identity.logs import Link, Standing, Summary
from ..names.rules import UserRules


class Waiting(NamedTuple):
    """A reading that must be settled together with stored logs."""

    home: str
    tracker_id: str | None
    files: frozenset[str]
    logs: list[Summary]
    pickled: bytes
    # Where the driver has put those bytes meanwhile, and how many they are.
    place: tuple[int, int] = (0, 0)


@dataclass
class Family:
    """Stored runs and new files that may belong together, and to nothing else."""

    run_ids: set[str] = field(default_factory=set)
    jobs: list[HomeJob] = field(default_factory=list)
    waiting: list[Waiting] = field(default_factory=list)
    # Logs that `jobs` gave earlier in this load, and will give again.
    discarded: set[str] = field(default_factory=set)
    # Its runs are stored again even if their logs are unchanged.
    is_forced: bool = False
    # For some logs, the user's merges and splits from now on.
    choices: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass
class Batch:
    families: list[Family]
    rules: UserRules
    # In microseconds.
    now: int
    # All that a worker is told of the warehouse: the families' rows, links by log_id, standings by run_id.
    tables: dict[str, pa.Table] = field(default_factory=dict)
    points: dict[str, list[RunsOfFile]] = field(default_factory=dict)
    links: dict[str, dict[str, Link]] = field(default_factory=dict)
    standings: dict[str, Standing] = field(default_factory=dict)
    # Ids given out in these homes before, which a new log must not get even if theirs have moved away.
    taken_ids: set[str] = field(default_factory=set)
    # The `[[console]]` tables of runlake.toml.
    console_rules: list[dict[str, Any]] = field(default_factory=list)


class SettledRun(NamedTuple):
    logs: list[Summary]
    # Its row of `runs` with its `activity`, if it was stored again.
    row: Row | None
    # Whether that was for a change that users see.
    has_changed: bool


@dataclass
class BatchResult:
    # The runs that came in, and those that came out.
    former_runs: set[str] = field(default_factory=set)
    runs: dict[str, SettledRun] = field(default_factory=dict)
    links: dict[str, dict[str, Link]] = field(default_factory=dict)
    # For each log that is no more, the one that took its place.
    heirs: dict[str, str] = field(default_factory=dict)
    shards: list[Shard] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    waiting: list[Waiting] = field(default_factory=list)
    # For each tracker's file that was read, the runs in it.
    tracked: dict[str, set[str]] = field(default_factory=dict)
    # The stored runs of each family that could not be settled, and the error.
    failures: list[tuple[set[str], str]] = field(default_factory=list)

    def add(self, other: "BatchResult") -> None:
        for name, part in vars(other).items():
            own = getattr(self, name)
            own.extend(part) if isinstance(own, list) else own.update(part)

    @property
    def transient_errors(self) -> list[str]:
        """Files whose read failed for a reason that may pass within seconds."""
        return [path for path, verdict in self.verdicts.items() if verdict.transient]
