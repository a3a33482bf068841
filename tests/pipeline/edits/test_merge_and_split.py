"""`runlake merge` and `runlake split`, and the ids, names and tags of runs that were merged."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from event_files import START, curve, write_events, write_trainer_events
from lakes import stable_rows
from text_logs import write_lines
from trainer_logs import entries, write_args, write_checkpoint, write_file, write_state

IDS = "select name, run_id from runs order by name"
TAGS = "select name, tag, tag_value from tags join runs using (run_id) order by all"
LOGS = "select name, list(log_format order by log_format) from logs join runs using (run_id) group by all"

quick = pytest.mark.many_loads


def steps(lake):
    """By name, the steps of each run's training loss."""
    sql = "select name, list(step order by step) from metrics join runs using (run_id)"
    return dict(lake.rows(f"{sql} where split = 'train' and metric = 'loss' group by all"))


def span(first, last):
    return list(range(first, last + 1))


def write_part(src, name, first, last):
    return write_lines(src / name / f"{name}.jsonl", entries(range(first, last + 1), seed=name))


@pytest.fixture
def parts(src, lake):
    """One job that went on in another directory twice, which its logs do not tell. `a` was seen first."""
    for name, first in (("a", 1), ("b", 11), ("c", 21)):
        write_part(src, name, first, first + 9)
        lake.ingest(src)
    assert steps(lake) == {"a": span(1, 10), "b": span(11, 20), "c": span(21, 30)}
    return lake


@pytest.fixture
def resumed(src, lake):
    """One run of two launches."""
    write_events(src / "job", curve(range(1, 11)))
    write_events(src / "job", curve(range(8, 16), 0.5), began=START + 100)
    lake.ingest(src)
    assert steps(lake) == {"job": span(1, 15)}
    return lake


@quick
def test_a_merge_keeps_the_id_seen_first_and_a_split_gives_all_back(parts):
    parts.run("tag", "a", "team=x", "data=old")
    parts.run("tag", "b", "data=new", "gpu=h100")
    before = (
        stable_rows(parts),
        parts.rows(IDS),
        parts.rows(TAGS),
        parts.rows("select first_seen_at from runs"),
    )
    ids = dict(before[1])

    assert "Merged b, a into a." in parts.run("merge", "b", "a")
    assert steps(parts) == {"a": span(1, 20), "c": span(21, 30)}
    assert parts.rows("from run_aliases") == [(ids["a"], ids["b"], "b")]
    assert parts.rows(TAGS) == [("a", "data", "old"), ("a", "gpu", "h100"), ("a", "team", "x")]
    assert parts.column("select joined_because from logs where first_step = 11") == ["merged by the user"]
    assert parts.cli_rows("verify") == []

    assert "Split a into a, b." in parts.run("split", "a")
    after = (
        stable_rows(parts),
        parts.rows(IDS),
        parts.rows(TAGS),
        parts.rows("select first_seen_at from runs"),
    )
    assert after == before
    assert parts.rows("from run_aliases") == parts.cli_rows("verify") == []


@quick
def test_a_merge_undoes_a_split(resumed):
    resumed.run("tag", "job", "team=x")
    before = stable_rows(resumed), resumed.rows(IDS), resumed.rows(TAGS)
    resumed.run("split", "job")
    assert steps(resumed) == {"job": span(1, 10), "job~2": span(8, 15)}
    assert (resumed.rows(IDS)[0], resumed.rows("from superseded")) == (before[1][0], [])
    apart = resumed.rows(IDS)
    resumed.run("merge", "job*")
    assert (stable_rows(resumed), resumed.rows(IDS), resumed.rows(TAGS)) == before
    resumed.run("split", "job")
    assert resumed.rows(IDS) == apart


@quick
def test_a_merge_survives_loads_growth_and_moves(src, parts):
    ids = parts.rows(IDS)
    parts.run("merge", "b", "c")
    assert parts.ingest(src).snapshot is None
    write_part(src, "c", 21, 35)
    assert parts.ingest(src).runs_updated == 1
    shutil.move(src / "b", src / "moved")
    shutil.move(src / "c", src / "moved-too")
    assert parts.ingest(src).runs_new == parts.ingest(src, reread=True).runs_new == 0
    assert steps(parts) == {"a": span(1, 10), "b": span(11, 35)}
    parts.run("split", "b")
    assert (parts.rows(IDS), steps(parts)["c"]) == (ids, span(21, 35))
    assert parts.cli_rows("verify") == []


@quick
def test_a_split_survives_loads_growth_and_moves(src, resumed):
    resumed.run("split", "job")
    ids = resumed.rows(IDS)
    write_events(src / "job", curve(range(8, 19), 0.5), began=START + 100)
    assert resumed.ingest(src).runs_updated == 1
    shutil.move(src / "job", src / "moved")
    resumed.ingest(src)
    resumed.ingest(src, reread=True)
    assert (resumed.rows(IDS), steps(resumed)) == (ids, {"job": span(1, 10), "job~2": span(8, 18)})


@quick
def test_a_run_of_one_launch_is_split_into_its_logs(src, lake):
    for history in (entries(10), entries(14)):
        write_checkpoint(src / "job", history)
        write_trainer_events(src / "job", history)
        lake.ingest(src)
        if len(history) == 10:
            lake.run("split", "job")
        assert dict(lake.rows(LOGS)) == {"job": ["trainer_state"], "job~2": ["tensorboard"]}
        assert steps(lake) == dict.fromkeys(("job", "job~2"), span(1, len(history)))


@quick
def test_three_runs_merge_at_once(parts):
    ids = parts.rows(IDS)
    parts.run("merge", "*")
    assert steps(parts) == {"a": span(1, 30)}
    parts.run("split", "c")
    assert parts.rows(IDS) == ids


@quick
def test_merges_are_undone_latest_first(src, parts):
    write_trainer_events(src / "b", entries(range(11, 21), seed="b"))
    assert parts.ingest(src).runs_new == 0
    parts.run("tag", "c", "team=x")
    before = parts.rows(IDS), parts.rows(TAGS), dict(parts.rows(LOGS))
    parts.run("merge", "b", "c")
    parts.run("merge", "a", "c")
    assert parts.column("select distinct run_id from run_aliases") == [before[0][0][1]]
    parts.run("split", "a")
    assert (steps(parts), parts.rows(TAGS)) == ({"a": span(1, 10), "b": span(11, 30)}, [("b", "team", "x")])
    parts.run("split", "c")
    assert (parts.rows(IDS), parts.rows(TAGS), dict(parts.rows(LOGS))) == before


@quick
def test_a_copy_that_arrives_after_a_merge_leaves_with_its_own_job(src, parts):
    parts.run("merge", "a", "b")
    write_trainer_events(src / "b", entries(range(11, 21), seed="b"))
    assert parts.ingest(src).runs_new == 0
    parts.run("split", "a")
    assert dict(parts.rows(LOGS)) == {"a": ["jsonl"], "b": ["jsonl", "tensorboard"], "c": ["jsonl"]}


@quick
def test_two_trainer_jobs_keep_their_results_and_params(src, lake):
    def write_job(name, length):
        write_checkpoint(src / name, entries(length, seed=name))
        write_state(src / name, entries(length, seed=name))
        write_args(src / name, seed=length)
        write_file(src / name / "eval_results.json", json.dumps({"eval_accuracy": length / 16}))

    for name, length in (("a", 8), ("b", 12)):
        write_job(name, length)
        lake.ingest(src)
    before, ids = stable_rows(lake), lake.rows(IDS)
    lake.run("merge", "a", "b")
    assert (steps(lake), lake.cli_rows("verify")) == ({"a": span(1, 12)}, [])
    lake.run("split", "a")
    assert (stable_rows(lake), lake.rows(IDS)) == (before, ids)
    assert lake.cli("split", "a").exit_code == 1


@quick
def test_results_stay_with_the_state_in_a_split(src, lake):
    write_state(src / "job", entries(10))
    write_trainer_events(src / "job", entries(10))
    write_file(src / "job" / "eval_results.json", json.dumps({"eval_accuracy": 0.75}))
    lake.ingest(src)
    lake.run("split", "job")
    for accuracy in (0.75, 0.875):
        write_file(src / "job" / "eval_results.json", json.dumps({"eval_accuracy": accuracy}))
        lake.ingest(src)
        assert dict(lake.rows(LOGS)) == {"job": ["results", "trainer_state"], "job~2": ["tensorboard"]}
        assert lake.value("select value from metrics where metric like '%accuracy'") == accuracy


@quick
def test_a_run_of_results_alone_can_be_merged_and_split(src, lake):
    write_state(src / "job", entries(10))
    lake.ingest(src)
    write_state(src / "evaluated", [])
    write_file(src / "evaluated" / "eval_results.json", json.dumps({"eval_accuracy": 0.75}))
    lake.ingest(src)
    before = stable_rows(lake), lake.rows(IDS)
    lake.run("merge", "job", "evaluated")
    write_state(src / "job", entries(10))
    assert lake.ingest(src).runs_new == 0
    assert dict(lake.rows(LOGS)) == {"job": ["results", "trainer_state"]}
    lake.run("split", "job")
    assert (stable_rows(lake), lake.rows(IDS)) == before


@quick
def test_a_name_that_a_user_gave_wins(parts):
    parts.run("rename", "b", "chosen")
    ids = parts.rows(IDS)
    assert "into chosen." in parts.run("merge", "a", "chosen")
    assert parts.rows(IDS) == [ids[1], ("chosen", dict(ids)["a"])]
    assert [row["name"] for row in parts.cli_rows("runs", "a")] == ["chosen"]
    parts.run("split", "chosen")
    assert (parts.rows(IDS), parts.rows("from run_aliases")) == (ids, [])


@quick
def test_a_load_that_joins_stored_runs_unites_their_labels(src, lake):
    """Two launches are too far apart to be one job, until a state arrives that holds both."""
    write_events(src / "job", [(one["step"], {"loss": one["loss"]}) for one in entries(6)])
    lake.ingest(src)
    later = [(one["step"], {"loss": one["loss"]}) for one in entries(range(40, 46))]
    write_events(src / "job", later, began=START + 200)
    lake.ingest(src)
    first, second = lake.column("select run_id from runs order by first_seen_at")
    lake.run("tag", first, "team=x")
    lake.run("tag", second, "gpu=h100")
    lake.run("rename", second, "chosen")
    write_checkpoint(src / "job", entries(45))
    assert lake.ingest(src).runs_new == 0
    assert lake.rows(IDS) == [("chosen", first)]
    assert lake.rows(TAGS) == [("chosen", "gpu", "h100"), ("chosen", "team", "x")]
    assert [row["name"] for row in lake.cli_rows("runs", second, "job")] == ["chosen"]


@pytest.mark.parametrize("by", ["name", "run_id"])
@pytest.mark.slow
def test_a_former_name_or_id_works_in_every_command(parts, by):
    former = parts.value(f"select {by} from runs where name = 'b'")
    parts.run("merge", "a", "b")
    for command in (["runs"], ["show"], ["doctor"], ["top", "loss"], ["compare", "c"], ["plot", "loss"]):
        assert parts.run(*command, former) == parts.run(*command, "a"), command
    parts.run("report", former, "-o", "report.html")
    parts.run("tag", former, "team=x")
    write_file(Path("tags.csv"), f"run,gpu\n{former},h100\n")
    parts.run("tag", "--from", "tags.csv")
    parts.run("rename", former, "job")
    parts.run("forget", former, "--yes")
    assert (list(steps(parts)), parts.rows("from run_aliases")) == (["c"], [])
    parts.run("forget", "--undo", former)
    assert parts.rows(TAGS) == [("job", "gpu", "h100"), ("job", "team", "x")]
    parts.run("merge", former, "c")
    assert steps(parts) == {"job": span(1, 30)}
    assert "into c, job" in parts.run("split", former)


@quick
def test_a_former_name_is_not_given_out_again(src, parts):
    parts.run("merge", "a", "b")
    assert "still leads to" in parts.cli("rename", "c", "b").stderr
    write_lines(src / "other" / "b" / "b.jsonl", entries(5, seed=9))
    parts.ingest(src)
    assert sorted(steps(parts)) == ["a", "b/b", "c"]


@quick
def test_mistakes_change_nothing(parts):
    parts.run("merge", "a", "b")
    before = parts.cli_rows("status")[0]["snapshot"]
    for command, message in (
        (["merge", "c"], "only one run, c"),
        (["merge", "a", "b"], "only one run, a"),
        (["merge", "a", "nowhere"], "No run matches nowhere"),
        (["split", "c"], "c has only one log"),
        (["split", "*"], "Name one run"),
        (["split", "nowhere"], "No run matches nowhere"),
    ):
        result = parts.cli(*command)
        assert (result.exit_code, message in result.stderr) == (1, True), result.output
    assert parts.cli_rows("status")[0]["snapshot"] == before


def shown(lake, run):
    return {(row["section"], row["item"]): row["value"] for row in lake.cli_rows("show", run)}


def test_show_lists_launches_logs_and_former_names(src, resumed):
    write_part(src, "rest", 16, 20)
    resumed.ingest(src)
    assert not {"Launches", "Logs", "Former names", "Kept apart"} & set(
        resumed.run("show", "rest").split("\n")
    )
    assert {"Launches", "Logs"} <= set(resumed.run("show", "rest", "--all").split("\n"))
    assert "continues it" in resumed.run("show", "job")
    former_id = dict(resumed.rows(IDS))["rest"]
    resumed.run("merge", "job", "rest")
    text, rows = resumed.run("show", "job"), shown(resumed, "job")
    for words in ("Launches\n", "Logs\n", "merged by the user", f"names\n  rest  {former_id}"):
        assert words in text
    assert (rows["launch 2", "first_step"], rows["launch 2", "last_step"]) == (8, 15)
    assert rows[f"log {former_id}", "file_path"] == str(src / "rest" / "rest.jsonl")
    assert rows["former_names", "rest"] == former_id


def test_show_names_a_near_match_with_the_command_that_joins_it(src, lake):
    write_state(src / "first try", entries(10))
    write_trainer_events(src / "again", entries(6) + entries(range(7, 11), seed=1))
    lake.ingest(src)
    advice = shown(lake, "again")["kept_apart", "first try"]
    assert advice == "values differ from step 7. If they are one job: runlake merge again 'first try'"
    assert "Kept apart\n  again  values differ from step 7" in lake.run("show", "first try")
    lake.run(*shlex.split(advice.partition("runlake")[2]))
    assert "Kept apart" not in lake.run("show", "again")
