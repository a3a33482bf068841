"""param_effects on sweeps whose effects are known."""

import math
import random

import numpy as np
import pytest
from simulated_sweeps import (
    CLAIMS,
    DESIGNS,
    Run,
    claims,
    database,
    drawn,
    effects_of,
    grid,
    one_at_a_time,
    peak,
    planted,
    played,
)

RATES = [1e-5, 3e-4, 1e-2]
PARTIAL = random.Random(5).sample(grid(lr=RATES, bias=[False, True], batch=[8, 16, 32]), 12)


def quiet(configurations, truth, seeds=3):
    return played(configurations, truth, seeds, noise=0.01)


def results(*values, **settings):
    return [Run(settings, value) for value in values]


def in_folders(runs, folder):
    return [run._replace(experiment=folder(run.settings)) for run in runs]


def searched(runs, **more):
    return [
        one | {name: of(one) for name, of in more.items()} for one in drawn(random.Random(2), runs, inert=1)
    ]


SWEEPS = {
    "by hand": results(1, 3, lr=1) + results(11, 13, lr=2),
    "partial": played(PARTIAL, planted, 2)[1:],
    "singly": quiet(one_at_a_time(lr=RATES, bias=[False, True], batch=[8, 16]), planted),
    "search": quiet(searched(30), lambda one: planted(one) + 50 * one["decay"], seeds=1),
    "negative": quiet([{"shift": -step / 2} for step in range(12)], lambda one: one["shift"], seeds=1),
    "with zero": quiet(
        grid(decay=[0, *(10.0**-power for power in range(1, 11))]),
        lambda one: math.log10(one["decay"] or 1e-30),
        seeds=1,
    ),
    "texts": quiet(
        grid(optim=["adam", "lion", "sgd"], clip=[None, 1.0]),
        lambda one: (one["optim"] == "lion") + 0.5 * (one["optim"] == "adam") - 2 * (one["clip"] is None),
    ),
    "twins": quiet(
        [one | {"warmup": 100 / one["lr"]} for one in grid(lr=[1, 2], bias=[False, True])],
        lambda one: one["lr"] + one["bias"],
    ),
    "twin curves": quiet(searched(30, floor=lambda one: one["lr"] / 10), planted, seeds=1),
    "nearly": results(*range(8), a=0, b=0) + results(*range(6, 14), a=1, b=1) + results(7, a=1, b=0),
    "nested": quiet(
        [{"rank": None, "lora": False}, {"rank": 8, "lora": True}, {"rank": 16, "lora": True}],
        lambda one: 5 * one["lora"] + (one["rank"] == 16),
    ),
    "derived": quiet(
        [
            one
            | {"state.max_steps": 800 * one["epochs"] // one["batch"], "state.train_batch_size": one["batch"]}
            | {"effective_batch_size": 4 * one["batch"], "path.bs": one["batch"], "config": str(one)}
            for one in grid(batch=[8, 16], epochs=[1, 2])
        ],
        lambda one: one["batch"] + one["epochs"],
    ),
    "trials": quiet(
        searched(
            30,
            **{
                "state.trial_params.lr": lambda one: one["lr"],
                "state.trial_params.depth": lambda one: int(one["decay"] * 1e4) % 2,
            },
        ),
        lambda one: one["state.trial_params.depth"],
        seeds=1,
    ),
    "labels": [
        run._replace(settings=run.settings | {"uuid": f"u{n}", "output_dir": f"o{n}", "data_seed": n})
        for n, run in enumerate(quiet(grid(lr=[1, 2]), lambda one: one["lr"]))
    ],
    "all agree": results(1, 1, 1, lr=1) + results(2, 2, 2, lr=2),
    "some agree": results(0.96875, 0.734375, lr=1) + results(3, 3, lr=2),
    "two runs": results(1, lr=1) + results(9, lr=2),
    "saturated": quiet(one_at_a_time(lr=[1, 2], bias=[False, True]), lambda one: one["lr"], seeds=1),
    "interaction": quiet(grid(lr=[1, 2], bias=[False, True]), lambda one: one["lr"] * (1 + 9 * one["bias"])),
    "folders": in_folders(
        quiet(grid(lr=[1, 2], bias=[False, True]), lambda one: one["lr"]), lambda one: f"lr{one['lr']}"
    ),
    "two tasks": in_folders(
        quiet(grid(lr=[1, 2, 3, 4]), lambda one: 100 * (one["lr"] > 2)), lambda one: f"task{one['lr'] > 2}"
    ),
    "stranger": quiet(grid(lr=[1, 2], bias=[False, True], held=[7]), lambda one: one["lr"] + 2 * one["bias"])
    + results(50, other=1),
    "huge": results(1e200, 1, 2, lr=1) + results(None, 3, 4, lr=2),
}


@pytest.fixture(scope="module")
def found():
    return effects_of(SWEEPS)


def verdicts(rows):
    return {param: row["verdict"] for param, row in rows.items()}


def change(row):
    return row["from_value"], row["to_value"], pytest.approx(row["effect"], abs=0.05)


def test_two_groups_give_students_interval(found):
    row = found["by hand"]["lr"]
    assert change(row) == ("1", "2", 10)
    assert (row["runs"], row["degrees_of_freedom"], row["verdict"]) == (4, 2, "better")
    assert row["std_error"] == pytest.approx(math.sqrt(2))
    assert (row["ci_low"], row["ci_high"]) == pytest.approx((10 - 6.08487, 10 + 6.08487), abs=1e-4)


def test_an_unbalanced_grid_gives_the_least_squares_fit(found):
    runs = SWEEPS["partial"]
    columns = [("lr", 3e-4), ("lr", 1e-2), ("bias", True), ("batch", 16), ("batch", 32)]
    design = np.array([[1.0, *(run.settings[name] == value for name, value in columns)] for run in runs])
    slopes, (squares,), *_ = np.linalg.lstsq(design, [run.result for run in runs])
    covariance = np.linalg.inv(design.T @ design) * squares / (len(runs) - 6)
    assert set(found["partial"]) == {"lr", "bias", "batch"}
    for param, row in found["partial"].items():
        signs = {row["to_value"]: 1, row["from_value"]: -1}
        contrast = np.array([0, *(signs.get(str(value), 0) * (name == param) for name, value in columns)])
        assert row["effect"] == pytest.approx(contrast @ slopes)
        assert row["std_error"] == pytest.approx(math.sqrt(contrast @ covariance @ contrast))


def test_one_at_a_time_credits_no_bystander(found):
    assert verdicts(found["singly"])["batch"] == "within noise"
    assert change(found["singly"]["bias"]) == ("False", "True", 3)
    assert found["singly"]["lr"]["best_at"] == "0.0003"


def test_a_random_search_finds_an_optimum_and_a_small_effect_beside_large_ones(found):
    rows = found["search"]
    assert rows["inert0"]["verdict"] == "within noise"
    assert change(rows["bias"]) == ("False", "True", 3)
    for param, truth in (("lr", lambda lr: 20 * peak(lr)), ("decay", lambda decay: 50 * decay)):
        start, end, effect = change(rows[param])
        assert rows[param]["verdict"] in CLAIMS and effect == truth(float(end)) - truth(float(start))
    assert 1e-4 < float(rows["lr"]["best_at"]) < 1e-3


def test_curves_take_negative_numbers_and_a_zero_beside_a_log_scale(found):
    assert change(found["negative"]["shift"]) == ("-5.5", "0.0", 5.5)
    assert change(found["with zero"]["decay"]) == ("0", "0.1", 29)


def test_texts_and_unset_values(found):
    assert change(found["texts"]["optim"]) == ("lion", "sgd", -1)
    assert change(found["texts"]["clip"]) == ("(unset)", "1.0", 2)
    assert (found["texts"]["optim"]["verdict"], found["texts"]["optim"]["best_at"]) == ("worse", "lion")


def test_settings_that_always_changed_together_share_one_effect(found):
    rows = found["twins"]
    assert verdicts(rows) == {"lr": "confounded", "warmup": "confounded", "bias": "better"}
    assert [rows[param]["confounded_with"] for param in ("lr", "warmup", "bias")] == ["warmup", "lr", None]
    assert (change(rows["lr"]), change(rows["warmup"])) == (("1", "2", 1), ("100.0", "50.0", 1))
    curve = found["twin curves"]["lr"]
    assert (curve["verdict"], curve["confounded_with"]) == ("confounded", "floor")


def test_settings_that_nearly_always_changed_together(found):
    assert verdicts(found["nearly"]) == {"a": "confounded", "b": "confounded"}
    assert found["nearly"]["a"]["confounded_with"] == "b"


def test_only_the_part_that_can_be_told_apart_is_claimed(found):
    rank, lora = found["nested"]["rank"], found["nested"]["lora"]
    assert (change(rank), rank["verdict"], rank["best_at"]) == (("8", "16", 1), "better", None)
    assert (lora["effect"], lora["verdict"], lora["confounded_with"]) == (None, "confounded", "rank")


def test_derived_settings_do_not_hide_their_causes(found):
    rows = found["derived"]
    assert (change(rows["batch"]), change(rows["epochs"])) == (("8", "16", 8), ("1", "2", 1))
    assert rows["batch"]["verdict"] == rows["epochs"]["verdict"] == "better"
    assert {param: row["confounded_with"] for param, row in rows.items() if row["verdict"] == "derived"} == {
        "state.max_steps": "batch, epochs",
        "config": "batch, epochs",
        "state.train_batch_size": "batch",
        "effective_batch_size": "batch",
        "path.bs": "batch",
    }


def test_a_trials_record_is_a_setting_unless_it_repeats_one(found):
    assert verdicts(found["trials"])["state.trial_params.lr"] == "derived"
    assert verdicts(found["trials"])["state.trial_params.depth"] == "better"


def test_seeds_bookkeeping_and_ids_are_not_judged(found):
    assert verdicts(found["labels"]) == {"lr": "better", "uuid": "too many values"}


def test_seeds_that_agree_are_no_evidence_of_precision(found):
    row = found["all agree"]["lr"]
    assert (row["effect"], row["ci_low"], row["verdict"]) == (1, None, "no spread")
    row = found["some agree"]["lr"]
    assert (row["degrees_of_freedom"], row["ci_high"] - row["effect"]) == (1, pytest.approx(1.489, abs=1e-3))


@pytest.mark.parametrize("sweep", ["two runs", "saturated"])
def test_too_few_runs(found, sweep):
    assert {(row["verdict"], row["ci_low"]) for row in found[sweep].values()} == {("too few runs", None)}


def test_a_full_grid_averages_over_an_interaction(found):
    assert (change(found["interaction"]["lr"]), found["interaction"]["lr"]["verdict"]) == (
        ("1", "2", 5.5),
        "better",
    )


def test_a_folder_for_each_value_is_one_sweep(found):
    assert verdicts(found["folders"]) == {"lr": "better", "bias": "within noise"}
    assert found["folders"]["lr"]["experiments"] == "lr1, lr2"


def test_a_gap_between_experiments_is_not_credited_to_a_setting(found):
    row = found["two tasks"]["lr"]
    assert (row["verdict"], row["confounded_with"]) == ("confounded", "experiment")


def test_a_run_that_records_other_settings_spoils_nothing(found):
    rows = found["stranger"]
    assert verdicts(rows) == {"lr": "better", "bias": "better", "held": "confounded", "other": "confounded"}
    assert (change(rows["lr"]), change(rows["bias"])) == (("1", "2", 1), ("False", "True", 2))


def test_absurd_and_missing_figures_are_left_out(found):
    assert (found["huge"]["lr"]["runs"], change(found["huge"]["lr"])) == (4, ("1", "2", 2))


def test_experiments_that_vary_other_settings_are_apart_unless_pooled():
    runs = in_folders(quiet(grid(lr=[1, 2], batch=[8]), lambda one: one["lr"]), lambda _: "rates")
    runs += in_folders(quiet(grid(lr=[1], batch=[8, 16]), lambda one: one["lr"], 2), lambda _: "batches")
    with database({"one": runs}) as connection:
        query = "select param, sweep, runs from param_effects('score', pooled := {})"
        assert connection.sql(query.format(False)).fetchall() == [("lr", 1, 6), ("batch", 2, 4)]
        assert connection.sql(query.format(True)).fetchall() == [("lr", 1, 10), ("batch", 1, 10)]


def test_independent_settings_are_seldom_called_confounded():
    chance = random.Random(4)
    sweeps = {str(number): played(drawn(chance, 20), planted, chance=chance) for number in range(60)}
    rows = [row for found in effects_of(sweeps).values() for row in found.values()]
    assert sum(row["confounded_with"] is not None for row in rows) <= 0.03 * len(rows)


def test_a_heap_of_unrelated_runs_is_not_fitted():
    chance = random.Random(0)
    runs = [Run({f"p{n}": f"v{chance.randrange(30)}" for n in range(40)}, 1.0) for _ in range(150)]
    assert set(verdicts(effects_of({"heap": runs})["heap"]).values()) == {"too many values"}


# From scipy.stats.t.isf(chance / 2, df).
@pytest.mark.parametrize(
    ("chance", "df", "expected"),
    [
        (0.05, 1, 12.7062),
        (0.001, 2, 31.5991),
        (0.05, 3, 3.18245),
        (1e-05, 4, 27.7716),
        (0.001, 12, 4.31779),
        (1e-06, 500, 4.95328),
    ],
)
def test_critical_values(chance, df, expected):
    with database({}) as connection:
        query = f"with t(chance, df) as (select {chance}, {df}) select critical from _critical_values('t')"
        assert connection.sql(query).fetchall() == [(pytest.approx(expected, rel=1e-3),)]


# Seeded, with bounds about three standard deviations from the rates in docs/explain.md.
def test_sweeps_without_effects_get_a_claim_about_one_time_in_twenty():
    designs = list(DESIGNS.values())[:5]
    false = sum(bool(found) for design in designs for found in claims(design, lambda _: 0, 80))
    assert 6 <= false <= 32


@pytest.mark.slow
@pytest.mark.parametrize("title", DESIGNS)
def test_planted_effects_are_found_and_no_others(title):
    found = claims(DESIGNS[title], planted, 200)
    assert sum("lr" in one for one in found) >= 196
    assert sum("bias" in one for one in found) >= (135 if title.startswith("one at a time") else 185)
    assert sum(bool(one - {"lr", "bias"}) for one in found) <= 15
