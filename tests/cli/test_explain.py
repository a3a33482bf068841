import math
import random

import pytest
from lakes import Lake
from trainer_logs import write_args, write_file, write_state

from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.query.effects import explain
from runlake.warehouse.query.reader import SnapshotReader


def write_run(folder, loss, steps=20, **arguments):
    noise = random.Random(folder.name)
    history = [{"step": step, "loss": loss + noise.gauss(0, 0.01)} for step in range(1, steps + 1)]
    write_state(folder, history, max_steps=20)
    if arguments:
        write_args(folder, **arguments)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The loss is 3, 1 and 2 at three rates, and 0.5 more on the data tagged dirty. Only for reading."""
    folder = tmp_path_factory.mktemp("swept")
    for rate, loss in ((1e-5, 3), (1e-4, 1), (1e-3, 2)):
        for rank in (8, 16):
            for seed, data in enumerate(("clean", "clean", "dirty", "dirty")):
                run = folder / f"src/lr{rate}-r{rank}-{data}-{seed}"
                arguments = {"learning_rate": rate, "lora_r": rank, "lora_alpha": 2 * rank, "seed": seed}
                write_run(run, loss + 0.5 * (data == "dirty"), **arguments)
    write_run(folder / "src/died", 50, steps=3, learning_rate=1e-4, lora_r=8, lora_alpha=16, seed=7)
    write_run(folder / "src/botched", 90, learning_rate=1e-4, lora_r=8, lora_alpha=16, seed=8)
    lake = Lake(folder / "lake")
    lake.ingest(folder / "src")
    lake.run("tag", "botched", "excluded=true")
    lake.run("tag", "*dirty*", "data=dirty")
    return lake


def test_it_says_what_matters_and_what_cannot_be_told_apart(swept):
    result = swept.cli("explain", "loss")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0] == "train/loss by tail_mean: 24 runs in src"
    assert lines[3].startswith("learning_rate 1e-05 → 0.0001 -") and lines[3].endswith("better")
    assert lines[4].startswith("data (unset) → dirty +0.") and lines[4].endswith("worse")
    assert "learning_rate does best at about 0.0001." in lines
    assert "Changed together, so cannot be told apart: lora_alpha, lora_r." in lines
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert "excluded=true or contained in another run: botched." in result.stderr
    assert "stop well before the others: died (step 3)." in result.stderr


def test_the_command_and_the_macro_give_the_same_rows(swept):
    rows = swept.cli_rows("explain", "loss", "--by", "last_value")
    expected = swept.dicts("from param_effects('loss', figure := 'last_value')")
    assert rows == [pytest.approx(row) for row in expected]
    assert {row["param"]: row["effect"] for row in rows} == pytest.approx(
        {"learning_rate": -2, "data": 0.5, "lora_r": 0, "lora_alpha": 0}, abs=0.02
    )


def test_runs_can_be_chosen(swept):
    (row,) = swept.cli_rows("explain", "loss", "*clean*", "--where", "lora_r = 8")
    assert (row["param"], row["runs"]) == ("learning_rate", 6)


def test_too_few_runs_are_said_to_be(swept):
    assert "Too few runs to judge learning_rate." in swept.run("explain", "loss", "*-r8-clean-0")
    result = swept.cli("explain", "loss", "lr0.001-r8-clean-*")
    assert "nothing to explain" in result.stdout and "Too few runs" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"), [(["los"], "Did you mean loss?"), (["loss", "botched"], "No run is left")]
)
def test_bad_input(swept, arguments, message):
    result = swept.cli("explain", *arguments)
    assert result.exit_code == 1 and message in result.stderr


def test_an_unknown_figure_is_refused(swept):
    with pytest.raises(RunlakeError, match="by cannot be mean"):
        SnapshotReader(swept.path).read(lambda session: explain(session, "loss", figure="mean"))


def test_runs_without_settings_and_broken_curves_are_named(lake, src):
    for seed in (1, 2):
        write_run(src / f"low{seed}", 1, learning_rate=0.1, seed=seed)
        write_run(src / f"high{seed}", 2, learning_rate=0.2, seed=seed)
    write_file(src / "bare/metrics.csv", "step,loss\n1,0.9\n2,0.7\n3,0.6\n")
    write_state(src / "high2", [{"step": 19, "loss": 2.0}, {"step": 20, "loss": math.nan}], max_steps=20)
    lake.ingest(src)
    said = lake.cli("explain", "loss").stderr
    assert "they record no settings: bare/metrics." in said
    assert "NaN or infinite points, which these figures leave out, are in high2." in said


def test_the_lab_sweep_is_explained_apart_from_other_jobs(lake, shared_runs):
    lake.ingest(shared_runs / "lab")
    first, *others = lake.cli_rows("explain", "eval/reward")
    assert (first["param"], first["runs"], first["verdict"]) == ("learning_rate", 4, "better")
    assert (first["effect"], first["ci_high"] - first["effect"]) == pytest.approx((2.148, 1.489), abs=1e-3)
    assert {row["verdict"] for row in others} == {"too few runs", "derived"}
