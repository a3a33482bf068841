"""What a run is, within a load and across loads."""

import math
import shutil
from itertools import permutations

import pytest
from trainer_logs import delete_logs, entries, write_args, write_checkpoint, write_file, write_state

from runlake.pipeline.settling.run_names import give_names


def steps_by_run(lake):
    return dict(
        lake.rows(
            "select name, points from series join runs using (run_id) where raw_keys = 'loss' order by name"
        )
    )


def containers(lake):
    return dict(lake.rows("select a.name, b.name from runs a left join runs b on a.contained_in = b.run_id"))


def test_prefixes_are_one_run_stored_once(src, lake):
    for steps in (5, 10):
        write_checkpoint(src / "run", entries(steps))
    write_state(src / "run" / "last-checkpoint", entries(10))
    write_state(src / "run", entries(12))
    lake.ingest(src)
    assert steps_by_run(lake) == {"run": 12}
    assert lake.value("select count(*) from superseded") == 0
    assert lake.rows("select step, checkpoint_path from checkpoints order by step") == [
        (step, str(src / "run" / f"checkpoint-{step}")) for step in (5, 10)
    ]


def test_timing_keys_and_nan_against_null_do_not_part_histories(src, lake):
    write_checkpoint(src, [{**entry, "step_time": 1.0, "kl": math.nan} for entry in entries(5)])
    write_checkpoint(src, [{**entry, "step_time": 2.0, "kl": None} for entry in entries(8)])
    lake.ingest(src)
    assert steps_by_run(lake) == {"src": 8}


def test_a_stale_higher_checkpoint_is_another_run_and_root_files_go_to_the_newest(src, lake):
    write_checkpoint(src / "run", entries(20, seed="stale"))
    write_checkpoint(src / "run", entries(5))
    write_args(src / "run", seed=7)
    lake.ingest(src)
    assert steps_by_run(lake) == {"run": 20, "run~2": 5}
    assert lake.column("select name from params join runs using (run_id) where param = 'seed'") == ["run~2"]
    assert lake.value("select count(forked_from) from runs") == 0


def test_an_overwritten_run_is_kept_with_its_own_arguments(src, lake):
    for seed in (1, 2):
        write_state(src / "run", entries(5, seed))
        write_args(src / "run", seed=seed)
        lake.ingest(src)
    assert lake.rows(
        "select name, source_present, value_number from runs join params using (run_id) "
        "where param = 'seed' order by name"
    ) == [("run", False, 1), ("run~2", True, 2)]


@pytest.mark.parametrize("load_between", [True, False])
def test_resuming_from_an_earlier_checkpoint_forks(src, lake, load_between):
    write_checkpoint(src / "run", entries(5))
    write_checkpoint(src / "run", entries(10))
    if load_between:
        lake.ingest(src)
    write_checkpoint(src / "run", entries(5) + entries(range(6, 13), seed=1))
    lake.ingest(src)
    # Of two that are first seen together, the plain name goes to the one that got furthest.
    parent, fork = ("run", "run~2") if load_between else ("run~2", "run")
    assert steps_by_run(lake) == {parent: 10, fork: 12}
    assert lake.rows(
        "select a.name, b.name, a.fork_step from runs a join runs b on a.forked_from = b.run_id"
    ) == [(fork, parent, 5)]


def test_rotation_that_leaves_a_shorter_history_shrinks_nothing(src, lake):
    write_checkpoint(src / "run", entries(10))
    lake.ingest(src)
    shutil.rmtree(src / "run")
    write_checkpoint(src / "run", entries(5))
    lake.ingest(src)
    assert steps_by_run(lake) == {"run": 10}
    assert lake.value("select steps_done from runs") == 10
    assert lake.rows("select step, on_disk from checkpoints order by step") == [(5, True), (10, False)]


def test_a_changed_evaluation_supersedes_the_earlier_one(src, lake):
    for loss in (0.9, 0.8):
        write_state(src, [*entries(3), {"eval_loss": loss, "step": 3}])
        lake.ingest(src)
    assert lake.column("select value from metrics where split = 'eval'") == [0.8]
    assert lake.column("select value from superseded") == [0.9]


def test_the_summary_of_a_run_that_went_on_is_superseded(src, lake):
    summary = {"train_loss": 0.5, "train_runtime": 9.0, "step": 3}
    write_state(src, [*entries(3), summary], max_steps=3)
    lake.ingest(src)
    write_checkpoint(src, entries(6), max_steps=10)
    lake.ingest(src)
    assert lake.rows("select status, steps_done from runs") == [("unfinished", 6)]
    assert lake.rows("select distinct split, reason from superseded") == [("summary", "continued")]


def test_a_moved_run_keeps_its_id_and_name_though_it_grew(src, lake):
    write_checkpoint(src / "old", entries(5))
    lake.ingest(src)
    before = lake.rows("select run_id, name, first_seen_at from runs")
    (src / "old").rename(src / "new")
    write_checkpoint(src / "new", entries(8))
    report = lake.ingest(src)
    assert (report.runs_new, report.runs_updated) == (0, 1)
    assert lake.rows("select run_id, name, first_seen_at from runs") == before
    assert lake.rows("select path, source_present, steps_done from runs") == [(str(src / "new"), True, 8)]
    assert lake.column("select checkpoint_path from checkpoints where on_disk order by step") == [
        str(src / "new" / f"checkpoint-{step}") for step in (5, 8)
    ]
    assert lake.cli("verify").exit_code == 0


def test_a_new_run_where_one_moved_from_is_another(src, lake):
    write_state(src / "a", entries(5))
    lake.ingest(src)
    (src / "a").rename(src / "b")
    lake.ingest(src)
    write_state(src / "a", entries(5))
    lake.ingest(src)
    assert lake.rows("select count(distinct run_id), count(contained_in) from runs") == [(2, 1)]


def test_a_whole_tree_moves_with_its_copies_and_resumed_jobs(src, lake, tmp_path):
    for name, steps in (("job1", 4), ("job2", 8), ("job2-copy", 8)):
        write_state(src / name, entries(steps))
    lake.ingest(src)
    before = lake.rows("select run_id, contained_in, name from runs order by name")
    lake.ingest(src.rename(tmp_path / "archive"))
    assert lake.rows("select run_id, contained_in, parse_filename(path) from runs order by name") == before
    assert lake.value("select bool_and(source_present and path like '%/archive/%') from runs")


def test_two_copies_of_a_deleted_run_are_no_move(src, lake):
    write_state(src / "a", entries(5))
    lake.ingest(src)
    for name in "bc":
        shutil.copytree(src / "a", src / name)
    shutil.rmtree(src / "a")
    lake.ingest(src)
    assert containers(lake) == {"a": None, "b": "a", "c": "a"}


@pytest.mark.parametrize(("steps", "expected"), [(2, {"a": None}), (6, {"a": None, "b": None})])
def test_a_short_run_has_moved_only_if_it_arrives_as_it_left(src, lake, steps, expected):
    write_state(src / "a", entries(2))
    lake.ingest(src)
    shutil.rmtree(src / "a")
    write_state(src / "b", entries(steps))
    lake.ingest(src)
    assert containers(lake) == expected


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])), ids=str)
def test_jobs_that_resume_into_new_directories_in_any_order(src, lake, order):
    for job in order:
        write_checkpoint(src / f"job{job}", entries(5 * job))
        lake.ingest(src / f"job{job}")
    assert containers(lake) == {"job1": "job3", "job2": "job3", "job3": None}


def test_containment_is_kept_true(src, lake):
    write_state(src / "a", entries(5))
    write_state(src / "b", entries(5))
    lake.ingest(src)
    assert containers(lake) == {"a": None, "b": "a"}
    write_state(src / "b", entries(7))
    lake.ingest(src)
    assert containers(lake) == {"a": "b", "b": None}
    write_state(src / "a", entries(5) + entries(range(6, 8), seed=1))
    lake.ingest(src / "a")
    assert containers(lake) == {"a": None, "b": None}


def test_deleting_the_source_deletes_nothing(src, lake):
    write_checkpoint(src / "run", entries(5))
    lake.ingest(src)
    delete_logs(src / "run")
    lake.ingest(src)
    assert steps_by_run(lake) == {"run": 5}
    assert lake.rows("select source_present, on_disk from runs join checkpoints using (run_id)") == [
        (False, False)
    ]
    write_checkpoint(src / "run", entries(5))
    lake.ingest(src)
    assert lake.rows("select source_present, on_disk from runs join checkpoints using (run_id)") == [
        (True, True)
    ]


def test_names_are_short_and_unique_and_never_change(src, lake):
    for path in ("alice/outputs", "bob/outputs", "x/tiny", "y/tiny", "solo"):
        write_state(src / path, entries(3, seed=path))
    lake.ingest(src)
    write_state(src / "z" / "solo", entries(3))
    lake.ingest(src)
    assert lake.column("select name from runs order by name") == [
        *("alice/outputs", "bob/outputs", "solo", "x/tiny", "y/tiny", "z/solo")
    ]


@pytest.mark.parametrize(("project", "runs"), [("P4P4N1CK", 1), ("SecurityLab", 2), ("gauri0508", 2)])
def test_real_directories_played_version_by_version(src, lake, shared_runs, project, runs):
    (folder,) = (shared_runs / "over-time").glob(f"{project}*")
    for version in sorted(path for path in folder.iterdir() if path.is_dir()):
        shutil.rmtree(src / "out", ignore_errors=True)
        for file in sorted(path for path in version.rglob("*") if path.is_file()):
            write_file(src / "out" / file.relative_to(version), file.read_bytes())
        lake.ingest(src)
    assert lake.rows("select count(*), count(forked_from) from runs") == [(runs, 0)]


def test_an_experiment_named_by_a_path_gives_short_names():
    rows = [
        {"run_id": model, "name": "adam", "experiment": f"/Shared/{model}", "path": model, "started_at": 0}
        for model in ("yolo", "detr")
    ]
    rows = [row | {"steps_done": 1} for row in rows]
    give_names(rows, {})
    assert [row["name"] for row in rows] == ["yolo/adam", "detr/adam"]
