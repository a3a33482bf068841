"""Asking a Warehouse from Python."""

import math
from datetime import timedelta

import pandas
import polars
import pyarrow
import pytest
from curve_logs import loaded, rewards, write_run
from lakes import PROJECT
from pytest import approx

from runlake.warehouse import RunlakeError, Warehouse


def write_runs(src):
    for name, lr, seed, values in [
        ("slow1", 1e-6, 1, [0, 5, 1]),
        ("slow2", 1e-6, 2, [0, 4, 3]),
        ("fast1", 1e-5, 1, [0, 1, 20]),
        ("fast2", 1e-5, 2, [0, 2, 22]),
    ]:
        args = {"learning_rate": lr, "seed": seed, "beta": 0.1, "rank": round(lr * 8e6), "fused": lr > 5e-6}
        write_run(src, name, rewards(values), {3: {"eval_reward": -values[2]}}, args=args)
    write_run(src, "<b>nan", {"loss": [2, math.nan, math.nan]})


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return loaded(tmp_path_factory, write_runs)


@pytest.fixture
def warehouse(sweep):
    return sweep.warehouse


@pytest.mark.parametrize(
    ("command", "ask"),
    [
        ("runs slow* -p seed", lambda lake: lake.runs("slow*", params="seed")),
        ("top reward --lowest -n 3", lambda lake: lake.top("reward", order="lowest", limit=3, params=())),
        ("top reward --at-step 2 -p rank", lambda lake: lake.top("reward", at_step=2, params=["rank"])),
        ("compare --by-group --by gain", lambda lake: lake.compare(by_group=True, by="gain")),
        ("compare --group-by seed -m reward", lambda lake: lake.compare(group_by="seed", metrics="reward")),
        ("doctor", lambda lake: lake.findings()),
        ("doctor slow1 --all", lambda lake: lake.findings("slow1", every_check=True)),
    ],
)
def test_a_method_gives_what_its_command_prints(sweep, command, ask):
    frame, printed = ask(sweep.warehouse), sweep.cli_rows(*command.split())
    assert printed and frame.columns == list(printed[0])
    plain = frame.select(polars.exclude(polars.Datetime))
    assert plain.to_dicts() == [approx({name: row[name] for name in plain.columns}) for row in printed]


def test_top_adds_the_params_that_differ_among_its_rows(warehouse):
    ranked = warehouse.top("reward")
    assert ranked.select("rank", "name", "learning_rate", "param_rank", "fused", "seed").rows() == [
        (1, "fast2", 1e-5, 80, True, 2),
        (2, "fast1", 1e-5, 80, True, 1),
        (3, "slow2", 1e-6, 8, False, 2),
        (4, "slow1", 1e-6, 8, False, 1),
    ]
    assert "beta" not in ranked.columns and "output_dir" not in ranked.columns
    best_two = warehouse.top("reward", limit=2).columns
    assert "seed" in best_two and "learning_rate" not in best_two


def test_top_marks_a_critical_finding_and_warns_of_it(warehouse, caplog):
    assert warehouse.top("loss").select("name", "critical").rows() == [("<b>nan", "non_finite")]
    assert "Critical findings in <b>nan (non_finite)" in caplog.text
    assert warehouse.top("reward")["critical"].null_count() == 4


def test_compare_has_a_typed_row_for_each_run(warehouse):
    compared = warehouse.compare(["slow1", "fast2"], metrics=["reward", "eval/reward"]).drop("run_id")
    assert compared.to_dict(as_series=False) == {
        "name": ["slow1", "fast2"],
        "fused": [False, True],
        "learning_rate": [1e-6, 1e-5],
        "rank": [8, 80],
        "seed": [1, 2],
        "train/reward": [1, 22],
        "eval/reward": [-1, -22],
    }


def test_history_is_long_or_wide(warehouse):
    long = warehouse.history(["reward", "eval_reward"], "slow1", params="seed")
    assert long.select("key", "step", "value", "seed").rows() == [
        ("eval/reward", 3, -1, 1),
        *(("train/reward", step, value, 1) for step, value in enumerate([0, 5, 1], 1)),
    ]
    wide = warehouse.history(["reward", "eval/reward"], where="learning_rate < 5e-6", wide=True)
    assert wide.select("name", "step", "train/reward", "eval/reward").rows() == [
        *(("slow1", 1, 0, None), ("slow1", 2, 5, None), ("slow1", 3, 1, -1)),
        *(("slow2", 1, 0, None), ("slow2", 2, 4, None), ("slow2", 3, 3, -3)),
    ]
    assert wide.to_pandas().groupby("name")["train/reward"].max().to_dict() == {"slow1": 5, "slow2": 4}


def test_a_wide_history_of_all_metrics_keeps_nan_apart_from_null(warehouse):
    wide = warehouse.history(runs=["<b>nan", "fast1"], wide=True)
    assert wide["train/loss"].is_nan().to_list() == [False, True, True, None, None, None]


def test_runs_can_come_from_another_result(warehouse):
    best = warehouse.top("reward", limit=1)
    assert warehouse.history("reward", best["run_id"])["value"].to_list() == [0, 2, 22]
    with pytest.raises(RunlakeError, match="list of runs is empty"):
        warehouse.history("reward", best.clear()["run_id"])


@pytest.mark.parametrize(
    "make",
    [polars.DataFrame, polars.LazyFrame, pandas.DataFrame, pyarrow.table],
    ids=lambda make: make.__module__,
)
def test_sql_joins_the_users_frames(warehouse, make):
    scores = make({"name": ["fast1", "slow1"], "score": [0.5, 0.25]})
    query = "select name, score * reward from run_summary join scores using (name) where score > ?"
    assert warehouse.sql(query, [0.3], frames={"scores": scores}).rows() == [("fast1", 10)]
    with pytest.raises(RunlakeError, match="no table, view or macro named scores"):
        warehouse.sql(query, [0.3])


def test_sql_streams_batches_while_other_queries_run(warehouse):
    # Far more rows than any memory holds.
    endless = "select name, range + ? as n from range(1_000_000_000_000) cross join mine"
    reader = warehouse.sql(endless, [5], frames={"mine": polars.DataFrame({"name": ["a"]})}, batch_size=1000)
    assert reader.read_next_batch()["n"].to_pylist() == list(range(5, 1005))
    assert len(warehouse.runs()) == 5
    assert reader.read_next_batch()["n"].to_pylist() == list(range(1005, 2005))
    whole = warehouse.sql("from metrics order by all", batch_size=7).read_all()
    assert polars.DataFrame(whole).equals(warehouse.sql("from metrics order by all"))


def test_a_stream_that_fails_midway_says_why(warehouse):
    failing = "select if(range < 5_000_000, range, error('too far')) from range(9_000_000)"
    with pytest.raises(RunlakeError, match="too far"):
        warehouse.sql(failing, batch_size=100_000).read_all()


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda lake: lake.sql("from group_stats"), r"^group_stats is a macro, so add \(\) .*figure := "),
        (lambda lake: lake.sql("from Leaderboard()"), r"^leaderboard is a table or view.*Leave out the \(\)"),
        (lambda lake: lake.sql("from grup_stats"), r"Did you mean group_stats\(\)"),
        (lambda lake: lake.sql("from lake.runs"), "with nothing before it"),
        (lambda lake: lake.sql("from scors", frames={"scores": polars.DataFrame({"a": [1]})}), "mean scores"),
        (lambda lake: lake.sql("from runs", frames={"Runs": polars.DataFrame({"a": [1]})}), "my_Runs"),
        (lambda lake: lake.sql("from mine", frames={"mine": [1]}), "mine is a list"),
        (lambda lake: lake.sql("copy runs to 'x.csv'", batch_size=5), "COPY is refused"),
        (lambda lake: lake.sql("from runs", batch_size=0), "1 or more"),
        (lambda lake: lake.history("rewrd"), "Did you mean reward"),
        (lambda lake: lake.runs("slo1"), "Did you mean slow1"),
        (lambda lake: lake.runs(params="sed"), "Did you mean seed"),
        (lambda lake: lake.runs(lake.runs()), "got a Series"),
        (lambda lake: lake.top("reward", by="1; drop"), "Give one of: tail_mean"),
        (lambda lake: lake.top("reward", order="max"), "Give one of: highest, lowest"),
        (lambda lake: lake.top("reward", at_step=1, at_tokens=1), "not both"),
        (lambda lake: lake.top("reward", at_step=math.nan), "0 or more"),
        (lambda lake: lake.top("reward", at_step=1, by="gain"), "At a budget"),
        (lambda lake: lake.top("reward", limit=0), "1 or more"),
        (lambda lake: lake.compare(by="mean"), "Give one of: tail_mean"),
        (lambda lake: lake.compare(by_group=True, by="mean"), "Give one of: tail_mean"),
        (lambda lake: lake.paper_table(format="html"), "Give one of: markdown, latex"),
        (lambda lake: lake.export("bi", buckets=0), "buckets cannot be 0"),
        (lambda lake: lake.export(), "Name a folder or URL"),
        (lambda lake: lake.forget([]), "list of runs is empty"),
        (lambda lake: lake.tag([], {"a": 1}), "list of runs is empty"),
    ],
)
def test_mistakes_get_a_message(warehouse, ask, said):
    with pytest.raises(RunlakeError, match=said):
        ask(warehouse)


def test_edits_from_python(src, lake, tmp_path):
    write_runs(src)
    lake.ingest(src)
    warehouse = lake.warehouse

    def names(frame):
        return frame["name"].to_list()

    assert names(warehouse.tag("slow*", {"size": 7, "excluded": True}, where="seed = 1")) == ["slow1"]
    assert names(warehouse.tag("slow*", {"size": 7})) == ["slow2"]
    assert names(warehouse.top("reward", where="size = 7")) == ["slow2"]
    warehouse.tag("*", {"excluded": None})
    assert lake.column("select distinct tag from tags") == ["size"]

    assert names(warehouse.rename("fast1", "winner")) == ["winner"]
    assert names(warehouse.forget("<b>nan")) == ["<b>nan"]
    (merged,) = warehouse.merge(["slow1", "slow2"])["run_id"]
    assert len(warehouse.runs()) == 3
    assert names(warehouse.split(merged)) == ["slow1", "slow2"]
    assert names(warehouse.forget("<b>*", undo=True)) == ["<b>nan"]
    assert names(warehouse.runs()) == ["<b>nan", "fast2", "slow1", "slow2", "winner"]

    written = dict(warehouse.export(tmp_path / "bi", format="csv", where="seed = 2").rows())
    assert written["runs.csv"] == len(polars.read_csv(tmp_path / "bi" / "runs.csv")) == 2


def test_findings_follow_the_thresholds_of_the_named_config(src, lake, tmp_path):
    write_run(src, "cut", rewards([1] * 12) | {"completions/clipped_ratio": [0.3] * 12})
    lake.ingest(src)
    (tmp_path / "lax.toml").write_text("[checks]\ntruncation_share = 0.5\n")
    assert "truncation" in lake.warehouse.findings()["check_name"]
    assert "truncation" not in Warehouse(lake.path, config="lax.toml").findings()["check_name"]


def test_what_is_remembered_ends_with_the_next_load(src, lake):
    for seed in (1, 2):
        write_run(src, f"run{seed}", {"loss": [2, seed]}, args={"lr": 1, "seed": seed})
    lake.ingest(src)
    assert lake.warehouse.compare(by_group=True)["n"].to_list() == [2]
    assert lake.warehouse.top("loss")["critical"].null_count() == 2
    write_run(src, "run3", {"loss": [2, math.nan]}, args={"lr": 1, "seed": 3})
    lake.ingest(src)
    assert lake.warehouse.compare(by_group=True)["n"].to_list() == [3]
    assert "non_finite" in lake.warehouse.top("loss")["critical"].drop_nulls()


def test_a_warehouse_shows_itself_in_a_notebook(warehouse, tmp_path):
    shown = warehouse._repr_html_()
    assert "5 runs" in shown and "<td>&lt;b&gt;nan</td>" in shown and "eval/reward" in shown
    assert "There is no warehouse at" in Warehouse(tmp_path / "nowhere")._repr_html_()


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    import nbclient
    import nbformat

    (tmp_path / "runs").symlink_to(PROJECT / "examples" / "runs")
    notebook = nbformat.read(PROJECT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "8 runs" in shown[0]["text/html"]
    assert any("image/png" in data for data in shown)
    assert any("lr3e-4-seed*" in data.get("text/html", "") for data in shown)


def test_params_with_awkward_names_each_keep_a_column(tmp_path_factory):
    def write(src):
        for n in (1, 2):
            args = {"^p.*$": n, "*": 2 * n, "rank": 3 * n, "param_rank": 4 * n, "train/reward": 5 * n}
            write_run(src, f"r{n}", rewards([0, -n]), args=args | {"learning_rate": 1, "salt": 2**70 + n})

    lake = loaded(tmp_path_factory, write)
    ranked, compared = lake.warehouse.top("reward").row(0, named=True), lake.warehouse.compare()
    assert [ranked[name] for name in ("^p.*$", "*", "rank", "param_param_rank", "param_rank")] == [
        1,
        2,
        1,
        3,
        4,
    ]
    assert ranked["salt"] == str(2**70 + 1)
    assert lake.warehouse.top("reward", params=["rank", "param_rank"])["param_rank"].to_list() == [4, 8]
    second = compared.row(1, named=True)
    assert [second[name] for name in ("^p.*$", "*", "param_train/reward", "train/reward")] == [2, 4, 10, -2]
    assert lake.cli("top", "reward").exit_code == 0


def test_runs_has_params_where_release_0_1_had_them(sweep):
    columns = list(sweep.cli_rows("runs", "-p", "seed,beta")[0])
    assert columns[19:23] == ["last_activity_at", "seed", "beta", "gpu_hours"]


def test_sql_gives_a_difference_of_times_as_a_duration(warehouse):
    query = "select ? as n, timestamp '2025-01-03 01:00' - timestamp '2025-01-01', null::interval as unknown"
    assert warehouse.sql(query, [1]).rows() == [(1, timedelta(days=2, hours=1), None)]


@pytest.mark.parametrize(
    ("ask", "advice"),
    [
        (lambda lake: lake.top(["reward", "kl"]), "metric cannot be a list. Give one name"),
        (lambda lake: lake.explain(["reward"]), "metric cannot be a list. Give one name"),
        (lambda lake: lake.completions(["slow1"]), "run cannot be a list. Give one name"),
        (lambda lake: lake.rename(["slow1"], "x"), "run cannot be a list. Give one name"),
        (lambda lake: lake.split(["slow1"]), "run cannot be a list. Give one name"),
        (lambda lake: lake.top("reward", at_tokens="5M"), "at_tokens cannot be a str. Give a number"),
        (lambda lake: lake.top("reward", limit="3"), "limit cannot be a str. Give a whole number"),
        (lambda lake: lake.completions("slow1", step="3"), "step cannot be a str. Give a whole number"),
        (lambda lake: lake.compare(by_group="learning_rate"), "To group by a param, use group_by"),
        (lambda lake: lake.sql(PROJECT / "query.sql"), "Give SQL as text"),
        (lambda lake: lake.sql("select ?", 3), r"a list or a dict, such as \[3\]"),
        (lambda lake: lake.runs(where=polars.col("seed") == 1), "where takes SQL as text"),
        (lambda lake: lake.tag("slow1", "data=v2"), "tags cannot be a str. Give a dict"),
        (
            lambda lake: lake.sql("from x", frames=polars.DataFrame({"a": [1]})),
            "frames cannot be a DataFrame",
        ),
    ],
)
def test_an_argument_of_the_wrong_kind_gets_advice(warehouse, ask, advice):
    with pytest.raises(RunlakeError, match=advice):
        ask(warehouse)


def test_groups_warn_of_a_lone_unfinished_run_beside_finished_ones(tmp_path_factory, caplog):
    def write(src):
        write_run(src, "a/whole", rewards([1] * 10), max_steps=10, args={"lr": 1})
        write_run(src, "b/died", rewards([9] * 3), max_steps=20, args={"lr": 2})
        write_run(src, "c/running", rewards([5] * 3), max_steps=30)

    warehouse = loaded(tmp_path_factory, write).warehouse
    warehouse.compare(["died", "running"], by_group=True)
    assert "Unfinished" not in caplog.text
    warehouse.compare(["died", "whole"], by_group=True)
    assert "Unfinished, yet compared with finished runs: died (step 3 of 20)." in caplog.text
    caplog.clear()
    warehouse.explain("reward", ["died", "whole"])
    assert "Unfinished, yet compared with finished runs: died (step 3 of 20)." in caplog.text


@pytest.mark.parametrize(
    ("ask", "near"),
    [
        (lambda lake: lake.runs("SLOW1"), "slow1"),
        (lambda lake: lake.sql("from param_effects('rewrd')"), "reward"),
        (lambda lake: lake.sql("from group_curves('eval/rewrd')"), "eval/reward"),
    ],
)
def test_a_wrong_name_gets_the_near_ones(warehouse, ask, near):
    with pytest.raises(RunlakeError, match=f"Did you mean {near}[,?]"):
        ask(warehouse)


def test_sql_says_what_to_do_with_a_type_that_polars_lacks(warehouse):
    with pytest.raises(RunlakeError, match="Cast"):
        warehouse.sql("select [interval 1 day]")
