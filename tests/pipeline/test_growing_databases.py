"""Of a tracker's database, only the runs that changed are decoded, and of a long run only the new rows."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest
import trackio_stores
from growing_logs import assert_as_fresh, assert_same, training
from lakes import Lake

from runlake.pipeline.readers.growing import TrackedRun
from runlake.pipeline.readers.sqlite_copy import rows_by_run

pytestmark = pytest.mark.many_loads

START = 1_780_000_000
# So many steps make a database of over a megabyte.
LONG = 5000
_MLFLOW = """
    create table experiments as select 0 as experiment_id, 'Default' as name, 'active' as lifecycle_stage;
    create table runs (run_uuid primary key, name, experiment_id, status, start_time, lifecycle_stage);
    create table metrics (
        key varchar(250), value float, timestamp bigint, run_uuid varchar(32), step bigint, is_nan boolean,
        primary key (key, timestamp, step, run_uuid, value, is_nan)
    );
    create index index_metrics_run_uuid on metrics (run_uuid);
    create index index_metrics_run_uuid_key_step on metrics (run_uuid, key, step);
    create table params (key, value, run_uuid);
    create table tags (key, value, run_uuid);
"""


class Store:
    def __init__(self, src, lake, monkeypatch):
        self.src, self.lake, self.path, self._calls = src, lake, src / self.name, 0
        self._decoded, logs = {}, TrackedRun.logs

        def counted(run, rowids=None):
            found = logs(run, rowids)
            self._decoded[found[0][0].name] = run.count if rowids is None else "in part"
            return found

        monkeypatch.setattr(TrackedRun, "logs", counted)

    def load(self, **options):
        """By the name of each run that was decoded, of how many rows."""
        self._decoded.clear()
        self.report = self.lake.ingest(self.src, jobs=1, **options)
        return dict(self._decoded)

    def execute(self, *statements):
        with closing(sqlite3.connect(self.path)) as database, database:
            for statement in statements:
                database.execute(statement)

    def check(self):
        assert_as_fresh(self.lake, self.src)

    def timed(self, records):
        first, self._calls = self._calls, self._calls + len(records)
        return [(START + 2 * number, *record) for number, record in enumerate(records, first)]


class Mlflow(Store):
    name = "mlflow.db"
    edit = "update metrics set value = value + 1e-9 where rowid = {}"
    configure = "insert into params values ('seed', '2', 'a')"

    def log(self, run, records):
        is_new = not self.path.exists()
        with closing(sqlite3.connect(self.path)) as database, database:
            database.executescript(_MLFLOW * is_new)
            database.execute(
                "insert or ignore into runs values (?1, ?1, 0, 'RUNNING', 1e12, 'active')", [run]
            )
            database.executemany(
                "insert into metrics values (?, ?, ?, ?, ?, 0)",
                (
                    (key, value, time * 1000, run, step)
                    for time, step, values in self.timed(records)
                    for key, value in values.items()
                ),
            )


class Trackio(Store):
    name = "trackio/lab.db"
    edit = "update metrics set metrics = cast(replace(metrics, '1', '2') as blob) where rowid = {}"
    configure = (
        "insert into configs select null, run_id, 'a', '{\"seed\": 2}', timestamp from metrics limit 1"
    )

    def log(self, run, records):
        calls = [trackio_stores.record(values, step, time, run) for time, step, values in self.timed(records)]
        trackio_stores.write_database(self.path, calls)


class TrackioTrainer(Trackio):
    def log(self, run, records):
        entries = [{f"train/{key}": one for key, one in (values | {"global_step": step}).items()}
                   for step, values in records]  # fmt: skip
        super().log(run, list(enumerate(entries, self._calls)))


@pytest.fixture(params=[Mlflow, Trackio, pytest.param(TrackioTrainer, marks=pytest.mark.slow)])
def store(request, src, lake, monkeypatch):
    return request.param(src, lake, monkeypatch)


def test_only_the_runs_that_changed_are_decoded(store):
    for seed, run in enumerate("abc"):
        store.log(run, training(1, 9, seed))
    assert store.load().keys() == {"a", "b", "c"}
    store.log("b", training(10, 11, 1))
    store.log("d", training(1, 9, 3))
    assert store.load().keys() == {"b", "d"}
    assert (store.report.runs_new, store.report.runs_updated, store.report.runs_unchanged) == (1, 1, 2)
    store.execute(store.configure)
    assert store.load().keys() == {"a"}
    store.execute("create table other (x)")
    assert store.load() == {}
    store.check()
    store.execute("drop table other")
    assert store.load(reread=True).keys() == {"a", "b", "c", "d"}


def test_of_a_long_run_only_the_new_rows_are_decoded(store):
    store.log("a", training(1, LONG))
    store.load()
    last, rng = LONG, random.Random(0)
    for added in (1, rng.randint(50, 99)):
        store.log("a", training(last + 1, last := last + added))
        store.log("b", training(last, last + 1, 1))
        assert store.load()["a"] == "in part"
    store.check()


@pytest.mark.slow
def test_a_new_key_a_setting_and_a_relaunch_have_a_long_run_decoded_whole(store):
    store.log("a", training(1, LONG))
    store.load()
    for change in (
        lambda: store.log("a", training(LONG + 1, LONG + 5, extra=0.5)),
        lambda: store.execute(store.configure),
        lambda: store.log("a", training(LONG - 30, LONG + 9, seed=1)),
    ):
        change()
        assert store.load()["a"] != "in part"
        store.check()


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edit", "delete", "vacuum"])
def test_a_change_to_an_old_row_is_noticed_as_the_run_grows(store, change, tmp_path):
    store.log("a", training(1, LONG))
    store.load()
    whole = Lake(shutil.copytree(store.lake.path, tmp_path / "whole", symlinks=True))
    store.execute(store.edit.format(1000) if change == "edit" else "delete from metrics where rowid = 1000")
    store.execute(*["vacuum"] * (change == "vacuum"))
    store.log("a", training(LONG + 1, LONG + 2))
    assert store.load()["a"] != "in part"
    whole.ingest(store.src, reread=True)
    assert_same(store.lake, whole)


@pytest.mark.parametrize("store", [Trackio], indirect=True)
def test_a_warning_stays_while_other_runs_grow(store):
    store.log("a", training(1, 9))
    store.execute("update metrics set metrics = '{' where rowid = 4")
    store.load()
    store.log("b", training(1, 9, 1))
    store.load()
    assert "1 in all, the first row 4 of `metrics`" in store.report.warnings[0].reason
    assert store.report.runs_updated == 0


def test_rows_too_long_to_compare_never_pass_for_the_same():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table metrics (run, text)")
        rows = [("a", "short"), *[("b", "long" * 50)] * 9, ("c", "short")]
        database.executemany("insert into metrics values (?, ?)", rows)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 1000)
        first, second = (list(rows_by_run(database, "run", ["text"])) for _ in range(2))
    assert [row[::2] for row in first] == [("a", "1"), ("b", "2,3,4,5,6,7,8,9,10"), ("c", "11")]
    assert first[1][3] != second[1][3]
