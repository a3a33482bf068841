"""What W&B's files hold besides plain rows: typed values, a summary that was set by hand, and old folders."""

import json
import struct

import pytest
from trainer_logs import write_file
from wandb_files import define, items, message, rows, varint, write_launch

from runlake.pipeline.readers.wandb.reader import WandbReader
from runlake.pipeline.sources.files import LocalStorage
from runlake.warehouse.errors import BadFile

VIDEO = {"_type": "video-file", "path": "media/videos/a.mp4", "size": 1500}


def read(path):
    (log,) = WandbReader().read(LocalStorage().describe(str(path)))
    return log


def points(log, split="train"):
    found = {}
    for index, step, value, text in log.points.rows.select("series", "step", "value", "text").rows():
        if (series := log.points.series[index]).split == split:
            found.setdefault(series.raw_key, []).append((step, text or value))
    return found


def leaf(path, *value):
    return message(1, *(message(2, key) for key in path), *value)


def test_version_1_has_typed_values(src):
    def double(number):
        return b"\x31" + struct.pack("<d", number)

    typed = {
        "none": b"\x18\0",
        "no": b"\x20\0",
        "zero": b"\x28\0",
        "below": b"\x28" + varint(5),
        "loss": double(0.1),
        "peak": double(float("inf")),
        "word": message(7, "é"),
        "list": message(8, "[1, 2]"),
    }
    file = write_launch(src, [message(2, *(leaf([key], value) for key, value in typed.items()))])
    file.write_bytes(file.read_bytes().replace(b"\xbe\0", b"\xbe\1", 1))
    values = {key: value for key, ((_, value),) in points(read(file)).items()}
    assert values == {"none": None, "no": 0, "zero": 0, "below": -3, "loss": 0.1, "peak": float("inf")} | {
        "word": '"é"',
        "list": "[1, 2]",
    }
    file.write_bytes(file.read_bytes().replace(b"\xbe\1", b"\xbe\2", 1))
    with pytest.raises(BadFile, match="version 2"):
        read(file)


def test_a_summary_that_was_set_by_hand_is_kept(src):
    def summary(**values):
        return message(3, *items(values))

    first, second = rows([{"acc": 0.9, "loss": 2, "f1": 0.1}, {"acc": 0.4, "loss": 1, "f1": 0.2}])
    removal = message(3, message(2, message(1, "tmp")), message(2, message(1, "group")))
    by_hand = summary(acc=0.9, loss=1, tmp=1, group={"a": 1}, **{"loss/final": 3})
    log = read(write_launch(src, [first, summary(f1=7), second, by_hand, removal]))
    assert points(log, "summary") == {"acc": [(1, 0.9)], "loss/final": [(1, 3)]}


def test_a_table_takes_no_metric_with_it(src):
    table = [leaf(["completions", key], message(16, json.dumps(value))) for key, value in VIDEO.items()]
    length = {"completions/mean_length": 12}
    records = [message(2, *table, *items(length)), message(2, *items({"completions": VIDEO, **length}))]
    assert points(read(write_launch(src, records))) == {"completions/mean_length": [(0, 12), (1, 12)]}


def test_a_counter_that_is_no_axis_stays_a_metric(src):
    logged = [{"loss": 1 / n, "epoch": n, "global_step": 50 * n} for n in (1, 2)]
    log = read(write_launch(src, [define("*", "epoch"), *rows(logged)]))
    assert points(log) == {"loss": [(1, 1), (2, 0.5)], "global_step": [(1, 50), (2, 100)]}


def test_steps_above_2_to_the_53_stay_apart(src):
    large = [2**53 + n for n in range(3)]
    own = read(write_launch(src, rows([{"_step": step, "loss": n} for n, step in enumerate(large)])))
    assert points(own) == {"loss": list(zip(large, range(3), strict=True))}
    keyed = [define("*", "seen"), *rows([{"seen": step, "loss": n} for n, step in enumerate(large)])]
    assert points(read(write_launch(src, keyed)))["loss"] == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("steps", [(0.5, 1.0, 1.5), (1, 2, 2.0**70)])
def test_steps_that_cannot_be_stored_are_kept_as_a_metric(src, steps):
    log = read(write_launch(src, rows([{"_step": step, "loss": 3} for step in steps])))
    assert points(log) == {"loss": [(0, 3), (1, 3), (2, 3)], "logged_step": list(enumerate(steps))}
    assert "no whole numbers" in log.warning


def test_rays_bookkeeping_is_left_out(src):
    own = {"timestamp": 1.7e9, "time_since_restore": 2.0, "time_this_iter_s": 1.0}
    log = read(write_launch(src, rows([{"loss": 1 / n, "training_iteration": n, **own} for n in (1, 2)])))
    assert points(log) == {"loss": [(1, 1), (2, 0.5)], "time_this_iter_s": [(1, 1), (2, 1)]}
    assert log.step_unit == "report"


def write_old(folder, scale, state="finished", **summary):
    history = [
        {"loss": scale / (n + 1), "_step": n, "_timestamp": 1.6e9 + n, "_runtime": n} for n in range(4)
    ]
    history[1] |= {"clip": VIDEO, "weights": {"fc": {"_type": "histogram", "values": [1], "bins": [0, 1]}}}
    write_file(folder / "wandb-history.jsonl", "".join(f"{json.dumps(row)}\n" for row in history))
    write_file(folder / "wandb-summary.json", json.dumps(history[-1] | {"clip": VIDEO} | summary))
    events = [{"system.cpu": n, "_wandb": True, "_timestamp": 1.6e9 + n, "_runtime": n} for n in range(9)]
    write_file(folder / "wandb-events.jsonl", "".join(f"{json.dumps(row)}\n" for row in events))
    metadata = {"project": "toy", "state": state, "host": "node", "startedAt": "2020-09-13T12:26:00"}
    write_file(folder / "wandb-metadata.json", json.dumps(metadata))
    settings = f"wandb_version: 1\n_wandb:\n  value: {{cli_version: 0.8.0}}\nlr:\n  value: {scale}\n"
    write_file(folder / "config.yaml", settings)
    return folder


@pytest.mark.many_loads
def test_folders_from_before_version_0_10(src, lake):
    write_old(src / "wandb" / "run-20200913_122600-done", 1, best=0.25)
    live = write_old(src / "wandb" / "dryrun-20200913_122601-live", 2, "running", loss=9, _step=1)
    write_old(src / "wandb" / "run-20200913_122602-later" / "files", 3, "failed")
    write_old(src / "saved", 5)
    report = lake.ingest(src)
    assert report.rejected == report.warnings == report.passed_over == []
    runs = "select name, experiment, status, lr from runs join run_params using (run_id) order by all"
    assert lake.rows(runs) == [
        ("done", "toy", "finished", 1),
        ("later", "toy", "unfinished", 3),
        ("live", "toy", "unfinished", 2),
        ("saved", "toy", "finished", 5),
    ]
    counts = "select split, raw_key, source_format, count(*) from metrics group by all order by all"
    assert lake.rows(counts) == [("summary", "best", "wandb", 1), ("train", "loss", "wandb", 16)]
    assert lake.rows("from annotations") == []
    assert lake.column("select distinct param from params") == ["lr"]

    write_file(live / "wandb-metadata.json", json.dumps({"project": "toy", "state": "finished"}))
    assert lake.ingest(src).runs_new == 0
    assert lake.value("select status from runs where name = 'live'") == "finished"


def test_damage_in_an_old_folder_is_named(src):
    history = write_old(src, 1) / "wandb-history.jsonl"
    history.write_bytes(history.read_bytes().replace(b'"loss": 0.5', b'"loss": \xff') + b'{"loss": 0.1')
    write_file(src / "wandb-summary.json", '{"best": ')
    log = read(history)
    assert points(log) == {"loss": [(0, 1), (2, 1 / 3), (3, 0.25)]}
    assert "the first line 2" in log.warning and "without wandb-summary.json" in log.warning


def test_a_key_that_a_record_repeats_without_end_is_refused(src, lake):
    write_launch(src, [message(2, *items({"loss": 1}) * 101)])
    (problem,) = lake.ingest(src).rejected
    assert "one key over 100 times" in problem.reason


def test_a_group_in_the_summary_replaces_its_own_keys_and_no_others(src, lake):
    first = {"a": {"old": 1, "deep": {"old": 2}}, "a0": 3, "ab": {"kept": 4}}
    write_launch(
        src, [*rows([{"loss": 1}]), message(3, *items(first)), message(3, *items({"a": {"new": 5}}))]
    )
    lake.ingest(src)
    closing = lake.rows("select raw_key, value from metrics where split = 'summary' order by value")
    assert closing == [("a0", 3), ("ab/kept", 4), ("a/new", 5)]
