"""Runtime, GPU hours and waste, of jobs whose event files have one entry a second."""

import json

import pytest
from event_files import START, write_trainer_events
from lakes import Lake
from text_logs import write_lines
from trainer_logs import entries, write_args, write_checkpoint, write_file, write_state
from wandb_files import message, rows, varint, write_launch

from runlake.pipeline.identity.devices import gpus_of
from runlake.pipeline.identity.params import as_params


def closing(step, seconds):
    return [{"train_runtime": seconds, "total_flos": 1.0, "train_loss": 0.5, "step": step}]


def clocked(history, before=0):
    """With the runtime that a Trainer logs beside its count of tokens: two seconds a step."""
    return [entry | {"train_runtime": 2.0 * (entry["step"] - before)} for entry in history]


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    src = tmp_path_factory.mktemp("src")
    for seed, (name, stated) in enumerate((("resumed", 13.0), ("cumulative", 5000.0))):
        write_trainer_events(src / name, entries(13, seed), max_steps=20, n_gpu=1, world_size=8)
        again = entries(range(9, 21), seed) + closing(20, stated)
        write_trainer_events(src / name, again, START + 100, max_steps=20, n_gpu=1, world_size=2)
    write_state(
        src / "extended", entries(10, 2) + closing(10, 70) + entries(range(11, 21), 2) + closing(20, 30)
    )
    write_state(src / "clocked", clocked(entries(10, 3)) + clocked(entries(range(11, 16), 3), before=10))
    write_checkpoint(src / "forked", clocked(entries(10, 4)))
    write_checkpoint(src / "forked", clocked(entries(20, 4)))
    write_checkpoint(src / "forked", clocked(entries(10, 4)) + clocked(entries(range(11, 31), 5), before=10))
    write_state(src / "closed-beside", entries(10, 6), max_steps=10)
    write_file(
        src / "closed-beside" / "train_results.json", json.dumps({"train_runtime": 1800, "train_loss": 1})
    )
    write_args(src / "closed-beside", n_gpu=4)
    broken = entries(15, 7) + [entry | {"loss": float("nan")} for entry in entries(range(16, 21), 7)]
    write_trainer_events(src / "broken", broken, max_steps=40, n_gpu=2)
    write_state(src / "broken-untimed", [*broken[1:], *closing(20, 200)], max_steps=20)
    counted = [
        {"current_steps": n, "total_steps": 9, "loss": 1 / n, "elapsed_time": f"0:0{n}:00"}
        for n in range(1, 6)
    ]
    write_lines(src / "elapsed" / "trainer_log.jsonl", counted)
    write_state(src / "untimed", entries(10, 8))
    write_state(src / "nonsense", entries(10, 9) + closing(10, float("nan")))
    logged = rows([{"loss": 7 / n} for n in range(1, 12)])
    write_launch(src / "new", [message(26, varint(19 << 3) + varint(4)), *logged])
    older = write_launch(
        src / "old", [message(17, message(1, "older")), *rows([{"loss": n + 0.5} for n in range(6)], 1.6e9)]
    )
    write_file(older.parent / "files" / "wandb-metadata.json", '{"gpu_count": 3}')
    lake = Lake(tmp_path_factory.mktemp("lake"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(src)
        lake.ingest(src)
    found = lake.dicts("from run_costs")
    assert len(found) == lake.value("select count(*) from runs")

    def seconds(name, *columns):
        (row,) = (row for row in found if row["name"] == name)
        return [None if row[column] is None else round(row[column] * 3600) for column in columns]

    seconds.lake = lake
    return seconds


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("resumed", [13 + 13, 13 * 8 + 13 * 2]),
        ("cumulative", [13 + 13, 13 * 8 + 13 * 2]),
        ("extended", [70 + 30, None]),
        ("clocked", [20 + 10, None]),
        ("closed-beside", [1800, 4 * 1800]),
        ("elapsed", [300, None]),
        ("untimed", [None, None]),
        ("nonsense", [None, None]),
        ("id", [10, 4 * 10]),
        ("older", [5, 3 * 5]),
    ],
)
def test_time_is_summed_over_launches(costs, name, expected):
    assert costs(name, "hours", "gpu_hours") == expected


def test_a_fork_is_not_charged_for_its_parents_steps(costs):
    query = "select fork_step, runtime_seconds from runs join run_summary using (run_id) where path like ?"
    assert set(costs.lake.rows(query, "%/forked")) == {(None, 40), (10, 40)}


def test_waste(costs):
    columns = ("abandoned_hours", "abandoned_gpu_hours", "hours_after_critical", "gpu_hours_after_critical")
    assert costs("resumed", *columns) == [5, 5 * 8, 0, 0]
    assert costs("broken", *columns) == [0, 0, 4, 4 * 2]
    assert costs("broken-untimed", *columns) == [0, None, 40, None]


def test_progress(costs):
    progress = dict(costs.lake.rows("select name, progress from run_summary"))
    assert [progress[name] for name in ("resumed", "broken", "untimed", "id")] == [1, 0.5, 0.01, None]


@pytest.mark.parametrize(
    ("settings", "on_machine", "gpus"),
    [
        ({"n_gpu": 1, "world_size": 16}, 8, 16),
        ({"n_gpu": 4, "world_size": 1}, 8, 4),
        ({"n_gpu": 0, "world_size": 4}, 8, None),
        ({"n_gpu": 1, "local_rank": 0}, None, None),
        ({"n_gpu": 1, "local_rank": -1}, None, 1),
        ({"use_cpu": True}, 8, None),
        ({"device": "cpu"}, 8, None),
        ({"device": "0,1"}, 8, 2),
        ({"device": "cuda:3"}, 8, 1),
        ({"trainer.n_gpus_per_node": 8, "trainer.nnodes": 4}, 8, 32),
        ({"trainer.accelerator": "gpu", "trainer.devices": 2, "trainer.num_nodes": 3}, 8, 6),
        ({"world_size": 16}, 8, 16),
        ({"world_size": 16}, None, None),
        ({"n_gpu": "many"}, 2, 2),
    ],
)
def test_gpus(settings, on_machine, gpus):
    assert gpus_of(as_params(settings, "args.json"), on_machine) == gpus
