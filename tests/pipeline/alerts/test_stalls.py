"""The check `stalled` over several loads. Times are minutes on a clock that starts when the test does."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from captures import CANCELLED, SLURM_CANCELS, history, printed
from event_files import event, event_path, header, simple, text
from trainer_logs import entries, write_checkpoint, write_file

from runlake.pipeline.alerts import stalls

DAY = 24 * 60
STALLED = "select name, severity from findings where check_name = 'stalled' order by name"


class Clock:
    def __init__(self):
        self.start, self.minutes = time.time(), 0

    def at(self, minutes):
        return self.start + 60 * minutes

    def stamp(self, path, minutes):
        os.utime(path, (self.at(minutes), self.at(minutes)))


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(stalls, "now", lambda: round(clock.at(clock.minutes) * 1e6))
    return clock


@pytest.fixture
def load(lake, src, clock):
    """Loads at a time, and gives whether it wrote a snapshot, and the runs that it reported as stalled."""

    def load(minutes, *sources, **options):
        clock.minutes = minutes
        report = lake.ingest(*sources or [src], **options)
        return bool(report.snapshot), [one.name for one in report.new_findings if one.check_name == "stalled"]

    return load


@pytest.fixture
def timed(src, clock):
    """Writes a Trainer's event file with a step at each of these times."""

    def write(name, minutes, written=None, evaluations=(), **arguments):
        began, settings = clock.at(minutes[0]), {"output_dir": name, "max_steps": 100, "logging_steps": 1}
        events = [(minutes[0], 0, text("args/text_summary", json.dumps(settings | arguments)))]
        for at, entry in zip(minutes, entries(len(minutes), name), strict=True):
            events += [(at, entry["step"], simple(f"train/{key}", entry[key])) for key in ("loss", "epoch")]
        events += [(at, step, simple("eval/loss", 1 / step)) for step, at in evaluations]
        events.sort(key=lambda one: one[0])
        data = header(began) + b"".join(event(clock.at(at), step, value) for at, step, value in events)
        path = write_file(event_path(src / name, began), data)
        clock.stamp(path, minutes[-1] if written is None else written)

    return write


@pytest.fixture
def saved(src, clock):
    def write(name, step, minutes):
        clock.stamp(write_checkpoint(src / name, entries(step, name), max_steps=100), minutes)

    return write


def left(lake):
    return dict(lake.rows("select name, round(seconds_left / 60, 1) from run_summary"))


def test_an_idle_load_reports_a_stall_once_and_a_new_entry_ends_it(lake, load, timed):
    timed("a", range(-38, 1, 2))
    assert load(1) == (True, [])
    assert lake.rows("select progress, round(seconds_left) from run_summary") == [(0.2, 80 * 120)]
    assert load(19) == (False, [])
    assert load(21, dry_run=True) == (False, [])
    assert load(21) == (True, ["a"])
    (finding,) = lake.dicts("from findings where check_name = 'stalled'")
    assert (finding["severity"], finding["step"]) == ("critical", 20)
    assert (finding["observed"], finding["baseline"]) == pytest.approx((21 * 60, 120))
    assert finding["evidence"].startswith("Nothing was logged for 21 minutes after step 20 of 100, as of")
    assert left(lake) == {"a": None}
    assert load(500) == (False, [])
    timed("a", [*range(-38, 1, 2), 600, 602])
    assert (load(603), lake.rows(STALLED), left(lake)) == ((True, []), [], {"a": 78 * 2})
    assert load(630) == (True, ["a"])  # the one long wait is not expected again


@pytest.mark.slow
def test_only_a_load_that_looked_counts(lake, src, load, timed, saved):
    timed("a", range(-19, 1))
    saved("b", 10, -5)
    saved("b", 20, 0)
    load(1)
    timed("c", range(590, 600))
    assert load(600, src / "c") == (True, [])
    assert load(601, exclude=["a", "b"]) == (False, [])
    assert load(602, src / "b" / "checkpoint-20") == (False, [])
    assert lake.rows(STALLED) == []
    assert load(603) == (True, ["a", "b"])


@pytest.mark.slow
def test_old_runs_are_only_worth_knowing(lake, src, load, timed, saved):
    timed("first", range(-DAY, 20 - DAY))
    assert load(0) == (True, [])
    timed("copied", range(-DAY, 20 - DAY), written=1)
    saved("moved", 10, -DAY)
    saved("moved", 20, 30 - DAY)
    saved("cloned", 10, 1)
    saved("cloned", 20, 1.01)
    assert load(2) == (True, [])
    assert load(DAY) == (False, [])
    assert lake.rows(STALLED) == [("copied", "info"), ("first", "info"), ("moved", "info")]
    assert set(left(lake).values()) == {None}


@pytest.mark.slow
def test_a_run_that_began_and_died_between_two_loads_is_news(src, load, timed):
    timed("watched/old", range(-DAY, 20 - DAY))
    load(0, src / "watched")
    timed("watched/a", range(60, 80))
    timed("other/b", range(60, 80))
    assert load(DAY) == (True, ["a"])


@pytest.mark.slow
def test_a_state_is_judged_by_its_checkpoints_also_when_they_rotate(lake, src, load, saved):
    saved("a", 10, 0)
    load(1)
    assert lake.value("select outcome from run_checks where check_name = 'stalled'") == "not_logged"
    shutil.rmtree(src / "a")
    saved("a", 20, 60)
    load(61)
    assert left(lake) == {"a": 8 * 60}
    assert load(60 + 590) == (False, [])
    assert load(60 + 610) == (True, ["a"])


@pytest.mark.slow
def test_long_evaluations_are_no_stall(load, timed):
    timed("evaluated", [*range(-60, -50), *range(-9, 1)], evaluations=[(10, -11)])
    timed("first-is-due", range(-19, 1), eval_strategy="steps", eval_steps=20)
    timed("none-is-due", range(-19, 1), eval_strategy="steps", eval_steps=50)
    load(0)
    assert load(110) == (True, ["none-is-due"])
    assert load(200) == (True, ["evaluated", "first-is-due"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "quoted"),
    [
        (SLURM_CANCELS, f"It ended with: {CANCELLED}"),
        ("\x1b[31mwaiting for https://me:hunter2@hub\x1b[0m\n\n", "Its last line: waiting for https://"),
    ],
)
def test_a_log_with_no_clock_is_timed_by_its_file_and_quoted(lake, src, load, clock, ending, quoted):
    for minutes, step in ((0, 20), (5, 25)):
        capture = printed(history(step), killed=True) + f"\n{ending}" * bool(minutes)
        clock.stamp(write_file(src / "job.out", capture), minutes)
        load(minutes)
    assert load(50) == (False, [])
    assert load(60) == (True, ["job"])
    evidence = lake.value("select evidence from findings where check_name = 'stalled'")
    assert quoted in evidence
    assert "hunter2" not in evidence


@pytest.mark.slow
def test_a_job_that_went_on_elsewhere_is_not_waited_for(lake, src, load, clock, saved):
    saved("a", 10, -5)
    saved("a", 20, 0)
    load(1)
    clock.stamp(write_checkpoint(src / "b", entries(100, "a"), max_steps=100), 90)
    assert (load(100), lake.rows(STALLED)) == ((True, []), [])


@pytest.mark.slow
def test_thresholds_hold_for_loads_and_for_sql_alike(lake, load, timed):
    Path("runlake.toml").write_text("[checks]\nstalled_intervals = 3\nstalled_minutes = 0\n")
    timed("a", range(-19, 1))
    load(0)
    assert load(2.9) == (False, [])
    assert load(3.1) == (True, ["a"])
    Path("runlake.toml").write_text("[checks]\nstalled_minutes = 60\n")
    assert (load(59), lake.rows(STALLED)) == ((True, []), [])
    assert load(61) == (True, ["a"])


def test_the_killed_job_of_the_lab(shared_runs, lake):
    lake.ingest(shared_runs / "lab")
    assert ("grpo-live", "info") in lake.rows(STALLED)
    seconds = dict(lake.rows("select name, runtime_seconds from run_summary"))
    assert (seconds["grpo-preempted"], seconds["grpo-live"]) == pytest.approx((70, 258), abs=1)
    assert lake.value("select count(gpu_hours) from run_summary") == 0
