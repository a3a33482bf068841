"""What a mean over seeds leaves out, what it cannot claim, and how a paper prints it."""

import math

import pytest
from curve_logs import loaded, rewards, write_run
from trainer_logs import write_file

from runlake.warehouse.markup import latex_text
from runlake.warehouse.query.paper_table import _even_digits

STEPS = 10


def write_runs(src):
    def write(name, lr, seed, final, steps=STEPS):
        values = [0] * (steps - 1) + [final]
        train = rewards(values) | {"accuracy": [lr / 10] * steps}
        write_run(src, name, train, args={"lr": lr, "seed": seed}, max_steps=STEPS)

    for seed, final in enumerate([1, 2, 3]):
        write(f"low_{seed}", 1, seed, final)
    write("low_3", 1, 3, -50, steps=2)
    write("low_4", 1, 4, 99)
    for seed, final in enumerate([10, 10.5]):
        write(f"50%&[up]_{seed}", 2, seed, final)
    for seed in range(2):
        write(f"doomed_{seed}", 3, seed, 70 + seed, steps=3)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    lake = loaded(tmp_path_factory, write_runs)
    lake.warehouse.tag("low_4", {"excluded": True})
    return lake


@pytest.mark.parametrize("grouping", ["--by-group", "--group-by=lr"])
def test_runs_that_died_early_are_left_out_and_named(sweep, grouping):
    rows = sweep.cli_rows("compare", grouping, "-m", "reward")
    assert sorted((row["n"], row["mean"]) for row in rows) == [(2, 10.25), (3, 2)]
    said = sweep.cli("compare", grouping, "-m", "reward").stderr
    assert "stop well before the others: low_3 (step 2), doomed_0 (step 3), doomed_1 (step 3)." in said


def test_sql_leaves_them_out_too(sweep):
    assert sweep.rows(
        "select n, mean, left_out from group_stats() where key = 'train/reward' and group_name = 'low_*'"
    ) == [(3, 2, "low_3")]
    assert sweep.column("select distinct n from group_curves('reward') where group_name = 'low_*'") == [3]


def test_seeds_that_are_all_under_way_count(src, lake):
    for seed, steps in enumerate([19, 20]):
        write_run(
            src, f"live{seed}", {"loss": [1 + seed] * steps}, args={"lr": 1, "seed": seed}, max_steps=99
        )
    write_run(src / "elsewhere", "done", {"loss": [1] * 99}, max_steps=99)
    lake.ingest(src)
    assert lake.warehouse.compare("live*", by_group=True).select("n", "mean").rows() == [(2, 1.5)]


def test_a_log_that_cannot_tell_a_crash_from_early_stopping_gets_the_benefit_of_the_doubt(src, lake, caplog):
    for name, epochs in {"long": 20, "patient": 14, "crashed": 4}.items():
        lines = (f"{epoch},{epochs / (epoch + 7)},{epochs / (epoch + 3)}\n" for epoch in range(epochs))
        write_file(src / name / "history.csv", "epoch,loss,val_loss\n" + "".join(lines))
    lake.ingest(src)
    assert lake.warehouse.compare(group_by="format", metrics="loss")["n"].to_list() == [2]
    assert "before the others: crashed" in caplog.text and "whether they finished: patient" in caplog.text


def test_no_spread_is_a_caveat_and_no_verdict(sweep):
    rows = sweep.cli_rows("compare", "low*", "50*", "--by-group", "-m", "accuracy")
    assert [(r["mean"], r["ci_low"], r["difference_low"], r["verdict"], r["caveat"]) for r in rows] == [
        (pytest.approx(0.1), None, None, "baseline", "no spread"),
        (0.2, None, None, "no spread", "no spread"),
    ]
    result = sweep.cli("compare", "low*", "50*", "--by-group", "-m", "accuracy")
    assert "±" not in result.stdout and "better" not in result.stdout
    assert "That is no certainty" in result.stderr


def test_an_excluded_run_is_compared_only_when_it_is_named(sweep):
    def compared(*runs):
        return sweep.warehouse.compare(runs, metrics="reward")["name"].to_list()

    assert compared("low*") == ["low_0", "low_1", "low_2", "low_3"]
    assert sorted(sweep.warehouse.top("reward", "low*")["name"]) == compared("low*")
    assert compared("low_0", "low_4") == ["low_0", "low_4"]


def test_tops_table_shows_what_differs_and_what_is_sick(src, lake):
    write_run(src, "well", {"loss": [3, 2, 2]}, args={"lr": 1, "beta": 5})
    write_run(src, "sick", {"loss": [3, 1, math.nan]}, args={"lr": 2, "beta": 5})
    lake.ingest(src)
    header, _, first, second = (line.split() for line in lake.run("top", "loss").splitlines())
    assert header[:5] == ["rank", "name", "tail_mean", "critical", "lr"] and "beta" not in header
    assert (first[:5], second[:4]) == (["1", "sick", "1", "non_finite", "2"], ["2", "well", "2", "1"])
    assert " lr " not in lake.run("top", "loss", "-p", "beta")


PAPER = ("compare", "low*", "50*", "-m", "reward", "-m", "accuracy")


def test_the_table_for_a_paper_in_markdown(sweep):
    # Student's t is 4.3027 for three runs and 12.706 for two, and the standard errors are 0.577 and 0.25.
    assert sweep.run(*PAPER, "--paper").splitlines()[:4] == [
        "| configuration | lr | n | train/reward ↑ | train/accuracy ↑ |",
        "| --- | --- | ---: | ---: | ---: |",
        r"| low\_\* | 1 | 3 | 2.00 ± 2.48 | 0.100† |",
        r"| 50%\&\[up\]\_\* | 2 | 2 | **10.25** ± 3.18 | **0.200**† |",
    ]


def test_the_table_for_a_paper_in_latex(sweep):
    text = sweep.run(*PAPER, "--format", "latex")
    assert text == sweep.warehouse.paper_table(PAPER[1:3], metrics=["reward", "accuracy"], format="latex")
    assert r"\begin{tabular}{llrrr}" in text and r"95\% interval" in text
    row = r"50\%\&{[}up{]}\_{*} & 2 & 2 & \textbf{10.25} $\pm$ 3.18 & \textbf{0.200}$^\dagger$ \\"
    assert row in text.splitlines()


def test_variants_have_a_column_and_a_best_each(src, lake):
    for name, function, final in [("a", "f", -1), ("b", "f", -2), ("c", "g", 9)]:
        write_run(src, name, rewards([0, final], function))
    lake.ingest(src)
    header, _, *rows = lake.warehouse.paper_table(metrics="reward").splitlines()[:5]
    assert header == "| configuration | n | train/reward (f) ↑ | train/reward (g) ↑ |"
    assert rows == ["| a | 1 | **-1.00** |  |", "| b | 1 | -2.00 |  |", "| c | 1 |  | 9.00 |"]


def test_latex_runs_nothing_of_a_name():
    assert latex_text("\\input{x}\n$^~--") == (
        r"\textbackslash{}input\{x\}\textbackslash{}n\$\textasciicircum{}\textasciitilde{}-{}-"
    )


@pytest.mark.parametrize(
    ("means", "margins", "power_and_decimals"),
    [
        ([0.8123, 0.8301], [0.0042, 0.3], (0, 4)),
        ([1234.5, 1500], [250], (0, 0)),
        ([2.5e-7, 3e-7], [], (-7, 2)),
        ([0.5, 0.6], [1e-12], (0, 6)),
        ([0, 0], [], (0, 2)),
    ],
)
def test_a_column_has_even_digits(means, margins, power_and_decimals):
    assert _even_digits(means, margins) == power_and_decimals


def test_latex_sets_greek_letters_as_mathematics():
    assert latex_text("β=0.1, Δ≤2") == r"$\beta$=0.1, $\Delta$$\leq$2"


def test_a_papers_table_marks_a_sick_group_and_keeps_to_the_objective(src, lake):
    for name, loss in {"sick": [3, 1, math.nan], "well": [3, 2, 2]}.items():
        write_run(src, name, {"loss": loss, "accuracy": [0.1, 0.2, 0.3]}, {3: {"eval_loss": 2}})
    lake.ingest(src)
    header, _, sick, well, _, caption = lake.warehouse.paper_table().splitlines()
    assert header == "| configuration | n | train/loss ↓ | eval/loss ↓ |"
    assert (
        sick.startswith("| sick‡ |") and well.startswith("| well |") and "‡ A run has a critical" in caption
    )


def test_an_empty_warehouse_says_to_load(src, lake):
    write_run(src, "gone", {"loss": [2, 1]})
    lake.ingest(src)
    lake.warehouse.forget("gone")
    for command in (["top", "loss"], ["explain", "loss"], ["compare", "--by-group"]):
        assert "runlake ingest PATH" in lake.cli(*command).stderr


@pytest.mark.parametrize(
    ("path", "plan"), [("lr{}/seed{}", 10), ("lr{}-seed{}", 20)], ids=["own folder", "own plan"]
)
def test_a_configuration_whose_seeds_all_died_is_left_out_everywhere(src, lake, tmp_path, path, plan):
    for lr, finals in {1: [1, 2], 2: [5, 6], 3: [70, 71]}.items():
        for seed, final in enumerate(finals):
            steps, planned = (3, plan) if lr == 3 else (10, 10)
            train, args = rewards([0] * (steps - 1) + [final]), {"lr": lr, "seed": seed}
            write_run(src, path.format(lr, seed), train, args=args, max_steps=planned)
    lake.ingest(src)
    assert lake.warehouse.compare(by_group=True, metrics="reward")["mean"].to_list() == [1.5, 5.5]
    assert sorted(lake.column("select mean from group_stats() where key = 'train/reward'")) == [1.5, 5.5]
    assert lake.column("select mean from group_curves('reward') where mean > 0 order by mean") == [1.5, 5.5]
    assert lake.rows("select param, effect, runs from param_effects('reward')") == [
        ("lr", pytest.approx(4), 4)
    ]
    named = f"before the others: {path.format(3, 0)} (step 3), {path.format(3, 1)} (step 3)."
    for command in (
        "compare --paper",
        "explain reward",
        "plot reward --bands",
        f"report -o {tmp_path}/r.html",
    ):
        assert named in lake.cli(*command.split()).stderr
    # Beside no finished run, they may just be under way.
    assert lake.warehouse.compare("lr3*", by_group=True, metrics="reward")["mean"].to_list() == [70.5]


def test_top_names_a_run_that_died_unless_it_ranks_at_a_budget(sweep):
    warning = "Unfinished, yet compared with finished runs: low_3 (step 2 of 10)."
    assert warning in sweep.cli("top", "reward", "low*").stderr
    assert "Unfinished" not in sweep.cli("top", "reward", "low*", "--at-step", "2").stderr


def test_a_metric_that_was_asked_for_and_has_no_column_is_named(sweep):
    result = sweep.cli("compare", "--paper", "-m", "reward", "-m", "grad_norm", "--by", "best_value")
    assert "grad_norm" not in result.stdout
    assert "none of these runs has a best_value for it: train/grad_norm." in result.stderr


def test_an_interval_of_no_width_is_drawn_with_a_caveat(sweep):
    said = sweep.cli("plot", "reward,accuracy", "low*", "--ci").stderr
    assert "Every run ends at the same train/accuracy in low_*" in said and "same train/reward" not in said


def test_latex_sets_signs_at_which_pdflatex_would_stop():
    assert latex_text("\N{INCREMENT}=\N{MINUS SIGN}√2") == r"$\Delta$=$-$$\surd$2"
