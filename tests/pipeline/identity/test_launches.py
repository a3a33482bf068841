"""Restarts and resumes in append-only logs."""

import json
import shutil

import pytest
from event_files import (
    START,
    curve,
    write_events,
)
from trainer_logs import write_file


def curves(lake, metric="loss", split="train"):
    """Each run's values."""
    return sorted(
        lake.column(
            "select list(value order by step) from metrics where metric = ? and split = ? group by run_id",
            metric,
            split,
        )
    )


def gave_way(lake):
    return lake.rows("select metric, step, value, reason from superseded order by all")


def write_lines(path, rows):
    return write_file(path, "".join(json.dumps({"step": step, **values}) + "\n" for step, values in rows))


class Job:
    """Writes launches as a new event file each, or all to one log without times."""

    def __init__(self, folder, kind):
        self.folder, self.kind, self.rows, self.launches = folder, kind, [], 0

    def launch(self, rows):
        self.launches += 1
        self.current = []
        self.go_on(rows)

    def go_on(self, rows):
        self.current += rows
        self.rows += rows
        if self.kind == "events":
            write_events(self.folder, self.current, START + 1000 * self.launches)
        elif self.kind == "one event file":
            write_events(self.folder, self.rows)
        else:
            write_lines(
                self.folder / "metrics.jsonl", self.current if self.kind == "truncated" else self.rows
            )


@pytest.fixture(params=["events", "one event file", "appended", "truncated"])
def job(request, src):
    return Job(src / "job", request.param)


def test_a_later_start_continues_the_run_and_a_start_from_the_top_is_another(job, src, lake):
    job.launch(curve(range(1, 7)))
    lake.ingest(src)
    run_id = lake.value("select run_id from runs")
    job.launch(curve([4, 5], 0.5))
    lake.ingest(src)
    assert curves(lake) == [[1, 2, 3, 4.5, 5.5]]
    job.launch(curve([1, 2], 0.25))
    lake.ingest(src)
    job.go_on(curve([3], 0.25))
    lake.ingest(src)
    assert curves(lake) == [[1, 2, 3, 4.5, 5.5], [1.25, 2.25, 3.25]]
    assert gave_way(lake) == [("loss", step, step, "rewound") for step in (4, 5, 6)]
    assert lake.value("select run_id from metrics where value = 5.5") == run_id
    assert None not in lake.column("select step_unit from runs")


def test_a_resumed_job_that_logs_the_same_values_again_keeps_them(job, src, lake):
    job.launch(curve(range(1, 9)))
    lake.ingest(src)
    job.launch(curve([5]))
    lake.ingest(src)
    job.go_on(curve([6, 7]))
    lake.ingest(src)
    assert curves(lake) == [[1, 2, 3, 4, 5, 6, 7]]
    assert [step for _, step, _, _ in gave_way(lake)] == [5, 6, 7, 8]


def test_an_opening_evaluation_moves_to_its_run_once_that_trains(job, src, lake):
    job.launch([(0, {"val_loss": 9}), *curve([1, 2, 3]), (3, {"val_loss": 8})])
    lake.ingest(src)
    job.launch([(0, {"val_loss": 7})])
    lake.ingest(src)
    job.go_on(curve([1, 2], 0.5))
    lake.ingest(src)
    assert curves(lake) == [[1, 2, 3], [1.5, 2.5]]
    assert curves(lake, split="eval") == [[7], [9, 8]]
    assert gave_way(lake) == []


def test_a_log_that_is_cut_back_to_the_checkpoint_loses_nothing(src, lake):
    for rows in (curve(range(1, 9)), curve(range(1, 5)), curve(range(1, 5)) + curve([5, 6], 0.5)):
        write_lines(src / "metrics.jsonl", rows)
        lake.ingest(src)
        assert lake.value("select (select count(*) from metrics) + count(*) from superseded") >= 8
    assert curves(lake) == [[1, 2, 3, 4, 5.5, 6.5]]
    assert gave_way(lake) == [("loss", step, step, "rewound") for step in (5, 6, 7, 8)]


def test_a_rerun_with_one_seed_is_another_run_until_it_has_repeated_all_of_the_first(src, lake):
    write_lines(src / "metrics.jsonl", curve([1, 2, 3, 4, 1, 2, 3]))
    lake.ingest(src)
    assert sorted(curves(lake)) == [[1, 2, 3], [1, 2, 3, 4]]
    write_lines(src / "metrics.jsonl", curve([1, 2, 3, 4, 1, 2, 3, 4, 5]))
    lake.ingest(src)
    assert curves(lake) == [[1, 2, 3, 4, 5]]
    assert gave_way(lake) == [("loss", step, step, "rewound") for step in (1, 2, 3, 4)]
    assert lake.rows("select launch, last_step from launches order by launch") == [(1, 4), (2, 5)]


def test_a_false_start_of_one_entry_does_not_tie_its_job_to_the_one_before(src, lake):
    # Alone, step 5 looks like a resume of the first job.
    for launch, rows in enumerate([curve(range(1, 9)), curve([5], 0.5), curve([5, 10, 15], 0.5)]):
        write_events(src / "job", rows, START + 1000 * launch)
    lake.ingest(src)
    assert curves(lake) == [[1, 2, 3, 4, 5, 6, 7, 8], [5.5, 10.5, 15.5]]


def test_series_with_axes_of_their_own(src, lake):
    def epochs(numbers, offset):
        rows = [(0, {"parameters": 1000})]
        for epoch in numbers:
            rows += [(epoch, {"lr": epoch + offset})]
            rows += curve(range(epoch * 10, epoch * 10 + 10, 5), offset) + curve([0, 1], tag="in_epoch")
        return rows

    write_events(src / "job", epochs([0, 1, 2, 3], 0))
    write_events(src / "job", epochs([2], 0.5), START + 1000)
    lake.ingest(src)
    assert curves(lake) == [[0, 5, 10, 15, 20.5, 25.5]]
    assert curves(lake, "learning_rate") == [[0, 1, 2.5]]


def test_folders_of_one_resumed_job_do_not_rewind_one_another(src, lake):
    for began, rows in [(START, curve(range(1, 6))), (START + 1000, curve([4], 0.5))]:
        write_events(src / "job", [], began)
        for position, key in enumerate(["val", "a", "b"]):
            write_events(src / "job" / f"loss_{key}", rows, began + position / 100)
    lake.ingest(src)
    assert curves(lake, "loss/a") == curves(lake, "loss/b") == curves(lake, split="eval") == [[1, 2, 3, 4.5]]


def test_steps_that_parallel_workers_log_out_of_order_are_no_launches(src, lake):
    write_events(src / "job", curve(step ^ 1 for step in range(1, 2000)))
    lake.ingest(src)
    assert curves(lake) == [[0, *range(2, 2000)]]


def test_a_rerun_with_other_keys_is_another_run(src, lake):
    rows = [(step, {"loss": step, "a": 0, "b": 0}) for step in (1, 2, 3)]
    rows += [(step, {"loss": -step, "c": 0, "d": 0}) for step in (1, 2)]
    write_events(src / "job", rows)
    write_events(src / "job", curve([1, 2], tag="reward"), START + 1000)
    lake.ingest(src)
    assert curves(lake) == [[-1, -2], [1, 2, 3]]
    assert lake.value("select count(*) from runs") == 3


def test_a_copied_touched_or_moved_file_adds_nothing(src, lake):
    first = write_events(src / "job", curve(range(1, 6)))
    write_events(src / "job", curve([4, 5, 6], 0.5), START + 1000)
    lake.ingest(src)
    before = lake.rows("select run_id, step, value from metrics order by all"), gave_way(lake)
    shutil.copy(first, f"{first} copy")
    first.touch()
    lake.ingest(src)
    (src / "job").rename(src / "archived")
    lake.ingest(src)
    assert (lake.rows("select run_id, step, value from metrics order by all"), gave_way(lake)) == before


def test_a_forgotten_run_stays_forgotten_as_it_goes_on(job, src, lake):
    job.launch(curve([1, 2, 3]))
    lake.ingest(src)
    assert lake.cli("forget", lake.value("select run_id from runs"), "--yes").exit_code == 0
    job.go_on(curve([4]))
    lake.ingest(src)
    job.launch(curve([3, 4, 5], 0.5))
    lake.ingest(src)
    assert curves(lake) == []
    job.launch(curve([1, 2], 0.25))
    lake.ingest(src)
    assert curves(lake) == [[1.25, 2.25]]
