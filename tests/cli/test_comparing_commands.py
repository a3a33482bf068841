import json
import re

import click
import pytest
from curve_logs import loaded, rewards, write_run
from pytest import approx
from trainer_logs import write_file

from runlake.cli.comparing.figures import print_figures, print_in_blocks


def write_runs(src):
    for name, lr, seed, values in [
        ("slow1", 1e-6, 1, [0, 5, 1]),
        ("slow2", 1e-6, 2, [0, 4, 3]),
        ("fast1", 1e-5, 1, [0, 1, 20]),
        ("fast2", 1e-5, 2, [0, 2, 22]),
    ]:
        train = rewards(values) | {"loss": [0, 0, values[2]], "num_tokens": [1000, 2000, 3000]}
        args = {"learning_rate": lr, "seed": seed, "lora": {"r": round(lr * 8e6)}}
        write_run(src, name, train, {3: {"eval_reward": -values[2]}}, args=args)
    write_run(src, "it's [b]odd[b]", rewards([7, 7], "g"), args={"learning_rate": 1e-4, "extra": 1})
    write_run(src, "banned", rewards([99, 99, 99]))
    sets = {2: {"eval_a_loss": 1, "eval_a_runtime": 1}, 3: {"eval_b_loss": 2, "eval_b_runtime": 1}}
    entries = [{"step": 1, "loss": 1}, *({"step": step, **entry} for step, entry in sets.items())]
    write_file(src / "sets" / "log_history.json", json.dumps(entries))
    write_file(src / "sets" / "test_results.json", json.dumps({"test_accuracy": 0.5}))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    lake = loaded(tmp_path_factory, write_runs)
    assert lake.cli("tag", "banned", "excluded=true").exit_code == 0
    return lake


def names(lake, *args):
    return [row["name"] for row in lake.cli_rows(*args)]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--where", "learning_rate < 5e-6 and status = 'unfinished'"], ["slow1", "slow2"]),
        (["fast*", "--where", "seed = 2 -- the second"], ["fast2"]),
        (["--where", "lora.r = 80 and name != 'lora.r'"], ["fast1", "fast2"]),
        (["--where", "excluded"], ["banned"]),
    ],
)
def test_runs_are_filtered(sweep, args, expected):
    assert names(sweep, "runs", *args) == expected


def test_runs_begin_with_the_name_and_take_params(sweep):
    lines = sweep.cli("runs", "fast1", "-p", "seed,experiment").stdout.splitlines()
    assert " ".join(lines[0].split()) == (
        "name seed experiment trainer status steps progress age reward loss eval_reward"
    )
    assert re.fullmatch(r"fast1 1 src grpo unfinished 3 0% \d+d 20 20 -20", " ".join(lines[2].split()))
    assert "it's [b]odd[b]" in sweep.cli("runs").stdout


def test_long_names_shrink_to_globs_that_tell_them_apart(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    stem = "a-long-common-start-"
    print_figures(
        ["name", "some_figure"], [[f"{stem}{n}{'-and-a-long-end' * 2}", 1] for n in (1, 2)], "table"
    )
    shown = capsys.readouterr().out
    assert f"{stem}1-and-a*" in shown and f"{stem}2-and-a*" in shown


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["reward"], ["fast2", "fast1", "slow2", "slow1"]),
        (["eval/reward"], ["slow1", "slow2", "fast1", "fast2"]),
        (["eval_reward", "-n", "1"], ["slow1"]),
        (["reward", "--by", "best_value"], ["fast2", "fast1", "slow1", "slow2"]),
        (["reward", "--at-step", "2"], ["slow1", "slow2", "fast2", "fast1"]),
        (["reward", "--at-tokens", "2.5k", "--by", "last_value"], ["fast2", "fast1", "slow2", "slow1"]),
        (["loss", "--lowest"], ["slow1", "slow2", "fast1", "fast2"]),
    ],
)
def test_top_ranks(sweep, args, expected):
    rows = sweep.cli_rows("top", *args, "--where", "seed > 0")
    assert [(row["rank"], row["name"]) for row in rows] == list(enumerate(expected, 1))


def test_top_ranks_among_the_chosen_runs(sweep):
    assert [(row["rank"], row["seed"]) for row in sweep.cli_rows("top", "reward", "slow*", "-p", "seed")] == [
        (1, 2),
        (2, 1),
    ]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["top", "reward"], "different reward functions"),
        (["runs"], "different reward functions"),
        (["compare", "fast1", "it*"], "different reward functions"),
        (["top", "reward"], "excluded=true or contained in another run: banned"),
        (["top", "reward"], "Also logged: eval/reward (4 runs)"),
        (["top", "reward", "--at-step", "3"], "does not span that step: it's"),
        (["top", "loss", "fast*"], "Neither direction is better"),
        (["top", "accuracy"], "closing figure stands in for the curve in sets"),
        (["compare", "fast1", "it*"], "Only some of the runs record extra"),
        (["compare", "--by-group"], "without replicates (no known hyper-parameters): sets"),
    ],
)
def test_commands_say_what_would_mislead(sweep, args, said):
    result = sweep.cli(*args)
    assert result.exit_code == 0
    assert said in result.stderr


def test_runs_of_one_reward_function_get_no_warning(sweep):
    assert "Warning" not in sweep.cli("top", "reward", "fast*", "slow*").stderr


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (["top", "rewrd"], 1, "Did you mean reward"),
        (["top", "eval/rewrd"], 1, "Did you mean eval/reward"),
        (["top", "runtime", "sets"], 1, "Give one of: eval/a/runtime, eval/b/runtime"),
        (["top", "reward", "--at-step", "99"], 1, "No run is left"),
        (["top", "reward", "--at-tokens", "lots"], 2, "not an amount"),
        (["top", "reward", "--at-step", "1", "--at-tokens", "1"], 2, "not both"),
        (["runs", "--where", "lerning_rate < 1"], 1, "Did you mean learning_rate"),
        (["runs", "--where", "lora.rr < 1"], 1, "Did you mean lora.r"),
        (["runs", "--where", "seed >"], 1, "Cannot use --where"),
        (["runs", "--where", "seed > 9"], 1, "No run meets"),
        (["compare", "--group-by", "sed"], 1, "Did you mean seed"),
        (["compare", "fast1"], 1, "two runs or more"),
        (["compare", "banned", "--by-group"], 1, "No run is left"),
        (["compare", "fast*", "--by-group", "-m", "loss", "--by", "best_value"], 1, "no better direction"),
        (["compare"], 2, "Name the runs"),
        (["show", "fast*"], 1, "matches fast1, fast2"),
    ],
)
def test_mistakes_get_a_message(sweep, args, code, said):
    result = sweep.cli(*args)
    assert (result.exit_code, result.stdout) == (code, "")
    assert said in result.stderr


def test_compare_sets_runs_side_by_side(sweep):
    assert sweep.cli_rows("compare", "slow1", "fast1", "-m", "reward", "-m", "eval/reward") == [
        {"kind": "param", "item": "learning_rate", "slow1": "1e-06", "fast1": "1e-05"},
        {"kind": "param", "item": "lora.r", "slow1": "8", "fast1": "80"},
        {"kind": "tail_mean", "item": "train/reward", "slow1": 1, "fast1": 20},
        {"kind": "tail_mean", "item": "eval/reward", "slow1": -1, "fast1": -20},
    ]
    assert "output_dir" in sweep.cli("compare", "slow1", "fast1", "--all").stdout


def test_compare_by_group_measures_from_the_first_runs_group(sweep):
    base, other = sweep.cli_rows("compare", "slow*", "fast*", "--by-group", "-m", "reward")
    assert (base["group_name"], base["mean"], base["verdict"]) == ("slow*", 2, "baseline")
    # Both means have variance 1, so there are two degrees of freedom.
    assert (other["difference"], other["verdict"]) == (19, "better")
    assert other["difference_high"] == approx(19 + 4.3027 * 2**0.5, abs=1e-3)
    table = sweep.cli("compare", "slow*", "fast*", "--by-group").stdout
    assert "+19 ± 6.1" in table and "learning_rate" in table and "seed" not in table


def test_the_baseline_is_no_group_of_one(examples_lake):
    rows = examples_lake.cli_rows("compare", "--by-group")
    assert [(row["group_name"], row["verdict"]) for row in rows if row["key"] == "eval/reward"] == [
        ("lr3e-4-seed*", "baseline"),
        ("lr5e-5-seed*", "worse"),
    ]


def test_group_by_overrides_the_seed_groups(sweep):
    rows = sweep.cli_rows("compare", "--where", "seed > 0", "--group-by", "seed", "-m", "reward")
    assert [(row["group_name"], row["mean"], row["verdict"]) for row in rows] == [
        ("seed=1", 10.5, "baseline"),
        ("seed=2", 12.5, "within noise"),
    ]


def test_show(sweep):
    found = {(row["section"], row["item"]): row["value"] for row in sweep.cli_rows("show", "slow1")}
    assert found["run", "trainer"] == "grpo"
    assert found["params", "learning_rate"] == "1e-06"
    assert found["train/reward", "best_value"] == 5
    assert found["best_checkpoint", "key"] == "eval/reward"
    assert "excluded  true" in sweep.cli("show", "banned").stdout
    assert "trainer_state.json" in sweep.cli("show", "slow1", "--all").stdout


def test_show_lists_findings(src, lake):
    write_run(src, "sick", {"loss": [1, float("nan"), float("nan")]})
    lake.ingest(src)
    assert "non_finite  critical at step 2" in lake.cli("show", "sick").stdout


def test_mixed_step_units_are_warned_of(src, lake):
    write_run(src, "steps", {"accuracy": [1, 2, 3]})
    write_file(src / "keras" / "history.csv", "epoch,loss,accuracy\n1,3,0.5\n2,2,0.6\n3,1,0.7\n")
    lake.ingest(src)
    assert (
        "A step means different things in these runs: epoch, optimizer_step"
        in lake.cli("top", "accuracy").stderr
    )


def test_the_best_value_follows_the_direction_that_is_asked_for(sweep):
    def best(*args):
        rows = sweep.cli_rows("top", *args, "--by", "best_value")
        return [(row["rank"], row["name"], row["best_value"], row["step_at_best"]) for row in rows]

    assert best("loss", "fast*", "--highest") == [(1, "fast2", 22, 3), (2, "fast1", 20, 3)]
    assert best("reward", "slow1", "--lowest") == [(1, "slow1", 0, 1)]


def test_a_param_does_not_hide_behind_a_column_of_the_same_name(src, lake):
    write_run(src, "lora", {"loss": [2, 1]}, args={"rank": 16, "dataset": "gsm8k", "loss": "focal"})
    lake.ingest(src)
    (row,) = lake.cli_rows("top", "loss", "-p", "rank,dataset,status,model")
    assert (row["rank"], row["param_rank"], row["param_dataset"]) == (1, 16, "gsm8k")
    assert "param_status" not in row and "model" in row
    (row,) = lake.cli_rows("runs", "-p", "loss,rank")
    assert (row["loss"], row["param_loss"], row["rank"]) == (1, "focal", 16)


def test_the_baseline_is_a_group_that_has_the_metric(src, lake):
    for seed in (1, 2):
        write_run(src, f"a{seed}", {"loss": [2, seed]}, args={"lr": 1, "seed": seed})
        for lr, name, function in [(2, "b", "f"), (3, "c", "f"), (4, "d", "g")]:
            write_run(src, f"{name}{seed}", rewards([0, lr + seed], function), args={"lr": lr, "seed": seed})
    lake.ingest(src)
    rows = lake.cli_rows("compare", "--by-group", "-m", "reward")
    assert [(row["group_name"], row["difference"], row["verdict"]) for row in rows] == [
        ("b*", None, "baseline"),
        ("c*", 1, "within noise"),
        ("d*", None, "not in baseline"),
    ]
    assert (
        "no tail_mean for these metrics: a1, a2" in lake.cli("compare", "--by-group", "-m", "reward").stderr
    )


def test_sick_and_crashed_runs_are_named_beside_their_figures(src, lake):
    curves = {"well": [3, 2, 1], "zeroed": [3, 0, 0], "nan": [3, 2, float("nan")], "crashed": [3]}
    for seed, (name, loss) in enumerate(curves.items()):
        write_run(src, name, {"loss": loss}, args={"lr": 1, "seed": seed})
    lake.ingest(src)
    for args in (["top", "loss"], ["compare", "*"], ["compare", "--by-group"]):
        said = lake.cli(*args).stderr
        assert "ends at exactly 0 in zeroed." in said and "leave out, are in nan." in said
    assert "before the others: crashed (step 1)." in lake.cli("compare", "--by-group").stderr
    assert "Warning" not in lake.cli("top", "loss", "well", "crashed").stderr


def test_runs_that_do_not_fit_side_by_side_go_on_below(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_in_blocks(
        ["item", "first-run", "second-run", "third-run"], [["kl", 1, 2, None], ["lr", 4, 5, 6]], 1
    )
    shown = capsys.readouterr()
    lines = [click.unstyle(line).split() for line in shown.out.splitlines() if line and "─" not in line]
    assert lines == [
        ["item", "first-run", "second-run"],
        ["kl", "1", "2"],
        ["lr", "4", "5"],
        ["item", "third-run"],
        ["lr", "6"],
    ]
    assert not shown.err
