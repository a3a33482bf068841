import json
import time

import pytest
from logged_samples import rewarded, samples, trackio_table, write_dump, write_trl, write_wandb_table
from trackio_stores import calls, import_inbox, write_database, write_inbox
from trainer_logs import delete_logs, entries, write_args, write_file, write_state
from wandb_files import rows, write_launch

from runlake.warehouse.storage.snapshot import current_snapshot

pytestmark = pytest.mark.many_loads


def texts(lake):
    found = {}
    for name, text in lake.rows(
        "select name, completion from completions join runs using (run_id) order by name, step, sample"
    ):
        found.setdefault(name, []).append(text)
    return found


def written(*steps, job="a"):
    return [row["completion"] for step in steps for row in samples(step, job)]


def write_job(output, steps, job="a"):
    for step in range(1, steps + 1):
        if not (output / "completions" / f"completions_{step:05d}.parquet").exists():
            write_trl(output, step, samples(step, job))
    write_state(output, rewarded(steps, job))


def tracked(steps, job="a"):
    return [{"train/loss": one["loss"], "train/global_step": one["step"]} for one in entries(steps, job)]


def stored_text(lake):
    return lake.column("select completion from _samples order by all")


def test_samples_have_their_rewards_with_the_runs_weights(src, lake):
    chat = [{"role": "user", "content": "é?"}]
    logged = [row | {"prompt": chat, "length": 7} for row in samples(3)]
    logged[0]["right"] = float("nan")
    write_trl(src / "job", 3, logged)
    write_state(src / "job", rewarded(3))
    write_args(src / "job", reward_weights=[1.0, 0.25])
    lake.ingest(src)
    prompt = '[{"content": "é?", "role": "user"}]'
    assert lake.rows("select * exclude (run_id, file_path) from completions order by sample") == [
        (3, 0, prompt, "a at 3, try 0", 0.0, -0.5, '{"length": 7}'),
        (3, 1, prompt, "a at 3, try 1", 3.25, 0.5, '{"length": 7}'),
    ]
    assert lake.rows("select * exclude (run_id) from completion_rewards order by all") == [
        (3, 0, "format", 0.0),
        (3, 1, "format", 1.0),
        (3, 1, "right", 3.0),
    ]


def test_a_sample_that_three_writers_and_two_calls_logged_is_shown_and_stored_once(src, lake):
    batches = [samples(1), [row | {"step": 2} for row in samples(1)], samples(3), samples(3, "evaluation")]
    write_state(src / "job", rewarded(8, "a"))
    launch = write_launch(src / "wandb", rows(tracked(8))).parent
    for number, batch in enumerate(batches):
        write_trl(src / "job", batch[0]["step"], batch)
        write_wandb_table(launch, number, [row | {"step": str(row["step"])} for row in batch])
    write_database(src / "trackio" / "lab.db", calls([*tracked(8), *map(trackio_table, batches)]))
    lake.ingest(src)
    assert texts(lake) == {"job": written(1, 3) + written(3, job="evaluation")}
    assert len(stored_text(lake)) == 6
    assert lake.column("select sample from completions where step = 3 order by all") == [0, 1, 2, 3]
    assert lake.cli("verify").exit_code == 0


def test_a_load_reads_only_new_samples_and_rewrites_no_stored_ones(src, lake):
    write_job(src / "job", 2)
    lake.ingest(src)
    (first,) = current_snapshot(lake.path).files_of("_samples")
    assert lake.ingest(src).snapshot is None
    write_trl(src / "job", 3, samples(3))
    assert lake.ingest(src).files_read == 1
    assert [file.crc32 for file in current_snapshot(lake.path).files_of("_samples")][:1] == [first.crc32]
    assert texts(lake) == {"job": written(1, 2, 3)}


def test_small_files_of_samples_are_merged(src, lake):
    for steps in range(1, 11):
        write_job(src / "job", steps)
        lake.ingest(src)
    assert len(current_snapshot(lake.path).files_of("_samples")) == 2
    assert texts(lake) == {"job": written(*range(1, 11))}


def test_samples_wait_for_their_run_and_say_so(src, lake):
    path = write_trl(src / "job", 1, samples(1))
    (problem,) = lake.ingest(src).passed_over
    assert (problem.path, "not loaded" in problem.reason) == (str(path), True)
    write_state(src / "job", rewarded(1))
    assert lake.ingest(src).passed_over == []
    assert texts(lake) == {"job": written(1)}


def test_samples_outlive_a_move_a_reread_and_their_files(src, lake):
    write_job(src / "job", 5)
    lake.ingest(src)
    (src / "job").rename(src / "moved")
    lake.ingest(src)
    lake.ingest(src, reread=True)
    assert len(stored_text(lake)) == 10
    delete_logs(src / "moved")
    lake.ingest(src)
    assert texts(lake) == {"job": written(1, 2, 3, 4, 5)}
    assert lake.cli("verify").exit_code == 0


def test_another_job_in_the_same_directory_gets_its_own_samples(src, lake):
    write_job(src / "job", 5)
    lake.ingest(src)
    for _ in range(5):
        write_file(src / "time passes", "")
    write_trl(src / "job", 1, samples(1, "b"))
    lake.ingest(src)
    assert list(texts(lake).values()) == [written(1, 2, 3, 4, 5)]
    write_trl(src / "job", 2, samples(2, "b"))
    write_state(src / "job", rewarded(2, "b"))
    lake.ingest(src)
    assert sorted(texts(lake).values()) == [written(1, 2, 3, 4, 5), written(1, 2, job="b")]


def test_samples_follow_merge_split_and_forget(src, lake, monkeypatch):
    write_job(src / "a", 2)
    write_job(src / "b", 1, "b")
    lake.ingest(src)
    apart = {"a": written(1, 2), "b": written(1, job="b")}
    lake.run("merge", "a", "b")
    assert lake.value("select count(distinct (step, sample)) from completions") == 6
    assert list(texts(lake)) == ["a"]
    lake.run("split", "a")
    assert texts(lake) == apart
    lake.run("forget", "b", "--yes")
    assert lake.value("select count(*) from completions") == 4
    lake.run("forget", "--undo", "b")
    assert texts(lake) == apart

    lake.run("forget", "b", "--yes")
    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    write_job(src / "a", 3)
    lake.ingest(src)
    lake.ingest(src)
    assert stored_text(lake) == written(1, 2, 3)
    assert lake.cli("verify").exit_code == 0
    lake.ingest(src, restore_forgotten=True)
    assert texts(lake) == apart | {"a": written(1, 2, 3)}


def test_trackios_tables_are_known_again_when_its_inbox_is_imported(src, lake):
    logged = calls(
        [*tracked(8), trackio_table(samples(8)), *tracked(range(9, 11)), trackio_table(samples(10))]
    )
    write_inbox(src / "trackio", logged[:9])
    lake.ingest(src)
    assert list(texts(lake).values()) == [written(8)]
    write_inbox(src / "trackio", logged[9:], first=9)
    import_inbox(src / "trackio")
    lake.ingest(src)
    assert list(texts(lake).values()) == [written(8, 10)]


def test_verls_dumps_join_the_run_beside_them_and_are_no_runs(src, lake):
    log = "".join(json.dumps({"step": n, "data": {"critic/score/mean": n / 7}}) + "\n" for n in range(1, 4))
    write_file(src / "exp" / "metrics.jsonl", log)
    write_dump(src / "exp" / "rollouts", 1, ["one\u2028line", "same", "same"])
    whole = write_dump(src / "exp" / "rollouts", 2, ["first", "second"]).read_bytes()
    write_file(src / "exp" / "rollouts" / "2.jsonl", whole[:-20])
    lake.ingest(src)
    write_file(src / "exp" / "rollouts" / "2.jsonl", whole)
    lake.ingest(src)
    assert lake.value("select count(*) from runs") == 1
    assert list(texts(lake).values()) == [["one\u2028line", "same", "same", "first", "second"]]
    assert lake.rows("select distinct reward, extras from completions") == [(0.5, '{"gts": "4"}')]


def test_a_cumulative_wide_table_gives_each_sample_once(src, lake):
    launch = write_launch(src / "wandb", rows([{"loss": n / 7} for n in range(3)])).parent
    table = [
        {"step": step, "input_1": "p", "output_1": f"x{step}", "score_1": 1.0}
        | {"input_2": "q", "output_2": f"y{step}", "score_2": 0.0}
        for step in (1, 2)
    ]
    for number in (1, 2):
        write_wandb_table(launch, number, table[:number], key="val/generations")
    write_wandb_table(launch, 2, [{"class": "cat", "count": 3}], key="confusion")
    assert lake.ingest(src).passed_over == []
    assert list(texts(lake).values()) == [["x1", "y1", "x2", "y2"]]


def test_a_cut_file_is_rejected_alone_and_read_when_whole(src, lake):
    write_job(src / "job", 2)
    path = src / "job" / "completions" / "completions_00002.parquet"
    whole = path.read_bytes()
    write_file(path, whole[:100])
    (problem,) = lake.ingest(src).rejected
    assert "no whole Parquet file" in problem.reason
    write_file(path, whole)
    assert lake.ingest(src).rejected == []
    assert texts(lake) == {"job": written(1, 2)}


def test_they_can_be_turned_off_removed_and_turned_on_again(src, lake, tmp_path):
    write_job(src / "job", 2)
    write_database(src / "trackio" / "lab.db", calls([*tracked(8, "b"), trackio_table(samples(8, "b"))], "b"))
    off = write_file(tmp_path / "off.toml", "completions = false\n")
    lake.ingest(src, config=off)
    lake.ingest(src)
    assert stored_text(lake) == []
    assert "completions = false" in lake.cli("completions", "job").output
    lake.ingest(src, config=write_file(tmp_path / "on.toml", ""))
    assert stored_text(lake) == written(1, 2) + written(8, job="b")

    (src / "job" / "completions" / "completions_00001.parquet").unlink()
    lake.ingest(src, config=off, reread=True)
    assert texts(lake) == {"job": written(1)}
    assert stored_text(lake) == written(1)


def test_real_jobs_have_each_batch_once(lake, shared_runs):
    lake.ingest(shared_runs / "lab")
    counts = {name: len(found) for name, found in texts(lake).items()}
    # 16 for each step, and for each of the three evaluations that a tracker kept the training batch of.
    tracked_jobs = ["grpo-preempted", "lr1e-2-seed1", "lr1e-2-seed2", "lr1e-3-seed1", "lr1e-3-seed2"]
    assert counts == {"grpo-nokl": 30 * 16} | dict.fromkeys(tracked_jobs, 27 * 16)
