"""Random lives of output directories, against a model: no point is lost, and none is doubled."""

import shutil
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from lakes import Lake
from trainer_logs import state_text, write_file

from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.storage.verify import find_damage

# A history is a tuple of losses, each logged once ever, so a loss names its point.
History = tuple[float, ...]


def is_prefix(short, long):
    return long[: len(short)] == short


@dataclass
class Directory:
    training: History = ()
    # What each state file holds, by its folder. None for one that is cut short.
    saved: dict[str, History | None] = field(default_factory=dict)


def entries_of(history):
    """Every third step is evaluated, twice, so that `superseded` is never idle."""
    log = []
    for step, loss in enumerate(history, 1):
        log.append({"loss": loss, "step": step})
        if step % 3 == 0:
            log += [{"eval_loss": loss + part, "step": step} for part in (0.25, 0.5)]
    return log


def points_of(history):
    return Counter((entry["step"], entry.get("loss") or entry["eval_loss"]) for entry in entries_of(history))


has_directory = precondition(lambda self: self.directories)
any_of = st.integers(0, 99)


class Lives(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.src, self.lake = self.top / "src", Lake(self.top / "lake")
        self.src.mkdir()
        (self.src / "README.md").touch()  # an empty source would be taken for an unmounted one
        self.directories: dict[Path, Directory] = {}
        self.numbers = count(1)
        self.stored: dict[str, History] = {}

    def pick(self, index):
        path = sorted(self.directories)[index % len(self.directories)]
        return path, self.directories[path]

    def train(self, path, steps, folder=None):
        directory = self.directories[path]
        directory.training += tuple(float(next(self.numbers)) for _ in range(steps))
        folder = folder or f"checkpoint-{len(directory.training)}"
        directory.saved[folder] = directory.training
        write_file(path / folder / "trainer_state.json", state_text(entries_of(directory.training)))

    def new_path(self):
        return self.src / f"job{next(self.numbers)}"

    @initialize()
    def begin(self):
        self.start(4)

    @rule(steps=st.integers(1, 5))
    def start(self, steps):
        self.directories[path := self.new_path()] = Directory()
        self.train(path, steps)

    @has_directory
    @rule(index=any_of, steps=st.integers(0, 4), folder=st.sampled_from([".", "last-checkpoint"]))
    def grow(self, index, steps, folder):
        self.train(self.pick(index)[0], steps, folder)

    @has_directory
    @rule(index=any_of, steps=st.integers(1, 4))
    def checkpoint(self, index, steps):
        self.train(self.pick(index)[0], steps)

    @has_directory
    @rule(index=any_of, which=any_of)
    def rotate(self, index, which):
        path, directory = self.pick(index)
        if folders := sorted(directory.saved.keys() - {"."}):
            shutil.rmtree(path / (folder := folders[which % len(folders)]))
            del directory.saved[folder]

    @has_directory
    @rule(index=any_of, which=any_of, steps=st.integers(1, 4))
    def roll_back_and_resume(self, index, which, steps):
        path, directory = self.pick(index)
        if histories := sorted(filter(None, directory.saved.values())):
            directory.training = histories[which % len(histories)]
            self.train(path, steps)

    @has_directory
    @rule(index=any_of, steps=st.integers(1, 5), folder=st.sampled_from([".", None]))
    def overwrite(self, index, steps, folder):
        path, directory = self.pick(index)
        directory.training = ()
        self.train(path, steps, folder)

    @has_directory
    @rule(index=any_of)
    def copy(self, index):
        path, directory = self.pick(index)
        self.directories[shutil.copytree(path, self.new_path())] = Directory(
            directory.training, dict(directory.saved)
        )

    @has_directory
    @rule(index=any_of)
    def move(self, index):
        path, _ = self.pick(index)
        self.directories[path.rename(self.new_path())] = self.directories.pop(path)

    @has_directory
    @rule(index=any_of)
    def delete(self, index):
        path, _ = self.pick(index)
        shutil.rmtree(path)
        del self.directories[path]

    @has_directory
    @rule(index=any_of, which=any_of)
    def truncate(self, index, which):
        path, directory = self.pick(index)
        if folders := sorted(directory.saved):
            file = path / (folder := folders[which % len(folders)]) / "trainer_state.json"
            write_file(file, file.read_bytes()[: file.stat().st_size * which // 110])
            directory.saved[folder] = None

    @rule()
    def load(self):
        self.lake.ingest(self.src)
        logged = defaultdict(list)
        for run_id, *point in self.lake.rows(
            "select run_id, split, step, value "
            "from (from metrics union all by name from superseded) order by step"
        ):
            logged[run_id].append(point)
        stored = {
            run: tuple(v for split, _, v in points if split == "train") for run, points in logged.items()
        }
        runs = {row["run_id"]: row for row in self.lake.dicts("select run_id, path, contained_in from runs")}
        assert runs.keys() == stored.keys()

        on_disk = {(str(path), h) for path, one in self.directories.items() for h in one.saved.values() if h}
        for run_id, history in stored.items():
            assert Counter(tuple(point[1:]) for point in logged[run_id]) == points_of(history), (
                "lost or doubled"
            )
            assert history == self.stored.get(run_id) or (runs[run_id]["path"], history) in on_disk, "made up"
        for run_id, history in self.stored.items():
            assert is_prefix(history, stored[run_id]), "a run shrank or changed"
        for path, history in on_disk:
            assert any(runs[run]["path"] == path and is_prefix(history, stored[run]) for run in runs), (
                "not loaded"
            )
        for run_id, run in runs.items():
            holders = [other for other in runs.keys() - {run_id} if is_prefix(stored[run_id], stored[other])]
            assert all(runs[other]["path"] != run["path"] for other in holders), "one run is there twice"
            if len(stored[run_id]) < 3:
                assert not run["contained_in"], "one or two equal values may be a tie"
            elif run["contained_in"]:
                assert len(stored[run["contained_in"]]) == max(len(stored[other]) for other in holders)
                assert run["contained_in"] in holders and not runs[run["contained_in"]]["contained_in"]
            else:
                assert all(runs[other]["contained_in"] == run_id for other in holders), "a copy counts twice"
        self.stored = stored
        assert self.lake.ingest(self.src).snapshot is None

    # Loads are what is tested, so they get three lots in the draw.
    @rule()
    def load_too(self):
        self.load()

    @rule()
    def load_as_well(self):
        self.load()

    def teardown(self):
        try:
            self.load()
            assert find_damage(current_snapshot(self.lake.path)) == []
        finally:
            shutil.rmtree(self.top)


@pytest.mark.many_loads
@pytest.mark.slow
def test_no_point_is_lost_or_doubled():
    run_state_machine_as_test(
        seed(20_26)(Lives),
        settings=settings(
            max_examples=25,
            stateful_step_count=30,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
