"""Each check on both sides of its rule, and on real runs."""

import math
import random

import pytest
from lakes import Lake
from made_up_runs import GRAD_NORM, LOSS, REWARD, but, grpo, line, noisy, sft, write_run

from runlake.warehouse.query.definitions import built_in

NAN, INF = math.nan, math.inf
FROM_150 = range(150, 1000)
U_SHAPE = line((20, 1.0), (80, 0.6), (200, 0.9))
RISES = noisy(line((1, 0.2), (120, 2.0)), 0.05)
FALLS = noisy(line((60, 0.6), (140, 0.3)), 0.04)
LN_4 = math.log(4)


def rarely_solved(step):
    return float(random.Random(step).random() < 0.3)


def judged(accuracy, steps=200, **curves):
    """A run whose judge pays more and more."""
    return grpo(steps, rewards__judge__mean=RISES, rewards__accuracy__mean=accuracy, **curves)


# By check and case: the run, its severity or other outcome, and the range in which the finding's step lies.
CASES = {
    "non_finite": {
        "clean": (sft(), "ok"),
        "loss to the end": (sft(loss=but(LOSS, FROM_150, NAN)), "critical", 150, 150),
        "loss just now": (sft(loss=but(LOSS, [200], NAN)), "critical", 200, 200),
        "loss now and then": (sft(loss=but(LOSS, range(50, 201, 50), NAN)), "warning", 50, 50),
        "loss once": (sft(loss=but(LOSS, [70], NAN)), "warning", 70, 70),
        "gradient to the end": (sft(grad_norm=but(GRAD_NORM, FROM_150, NAN)), "critical", 150, 150),
        "fp16 finds its scale": (sft(grad_norm=but(GRAD_NORM, [1, 2, 3, 4], INF)), "info", 1, 1),
        "fp16 skips the latest step": (sft(grad_norm=but(GRAD_NORM, [200], INF)), "info", 200, 200),
        "gradient often": (sft(grad_norm=but(GRAD_NORM, range(5, 200, 5), INF)), "warning", 5, 5),
        "one of a GAN's losses": (sft(loss=None, gen_loss=but(LOSS, FROM_150, NAN)), "critical", 150, 150),
        "a side loss": (sft(mask_loss=but(LOSS, FROM_150, NAN)), "warning", 150, 150),
        "no reward yet": (grpo(reward=but(REWARD, range(30), NAN)), "ok"),
        "reward to the end": (grpo(reward=but(REWARD, FROM_150, NAN)), "critical", 150, 150),
        "fp16 in a short run": (sft(20, grad_norm=but(GRAD_NORM, [1, 2, 3, 4], INF)), "info", 1, 1),
        "evaluation": (sft(eval_loss=NAN), "warning", 20, 20),
        "unscored batches": (grpo(rewards__code__mean=but(REWARD, range(2, 200, 2), NAN)), "info", 2, 2),
    },
    "divergence": {
        "healthy": (sft(), "ok"),
        "explodes": (sft(loss=noisy(line((1, 2), (120, 0.5), (140, 9)), 0.02)), "critical", 110, 130),
        "explodes just now": (sft(loss=but(LOSS, [198, 199, 200], 40.0)), "critical", 185, 200),
        "overflows": (sft(loss=but(LOSS, FROM_150, 1e300)), "critical", 140, 150),
        "loses most of its gain": (
            sft(loss=noisy(line((1, 2), (100, 1), (160, 1.7)), 0.02)),
            "warning",
            95,
            125,
        ),
        "blows up and half recovers": (
            sft(
                80,
                loss=lambda step: (
                    LOSS(4 * step) if step < 44 else 2 + (80 - step) * (0.3 + step % 2 / 2) ** 2
                ),
            ),
            *("critical", 36, 44),
        ),
        "rises steadily, then collapses": (
            grpo(reward=but(REWARD, range(195, 201), 0.0)),
            "critical",
            185,
            195,
        ),
        "loses a little": (sft(loss=noisy(line((1, 2), (100, 1), (160, 1.3)), 0.02)), "ok"),
        "recovers": (sft(loss=but(LOSS, range(100, 130), 9.0)), "ok"),
        "last batch is hard": (sft(loss=but(LOSS, [200], 40.0)), "ok"),
        "last batch is hard, logged sparsely": (
            sft(loss=but(but(LOSS, {step for step in range(101, 200) if step % 20}, None), [200], 40.0)),
            "ok",
        ),
        "only noise": (sft(loss=noisy(3, 1)), "ok"),
        "NaN logged as 0": (sft(loss=but(LOSS, range(151, 201), 0.0)), "critical", 151, 151),
        "fades to 0": (sft(loss=lambda step: round(2 * math.exp(-step / 12), 4)), "ok"),
        "reward collapses": (grpo(reward=but(REWARD, FROM_150, 0.0)), "critical", 135, 150),
        "reward is 0 or 1": (grpo(reward=rarely_solved), "ok"),
        "surrogate loss rises": (grpo(loss=line((1, 0.001), (200, 0.4))), "ok"),
        "reward redefined": (
            grpo(reward=but(REWARD, FROM_150, 0.1), rewards__new__mean=but(REWARD, range(150), None)),
            "ok",
        ),
        "short": (sft(9, loss=line((1, 1), (9, 9))), "too_short"),
        "no loss": (sft(loss=None), "not_logged"),
    },
    "grad_spike": {
        "9 times": (sft(grad_norm=but(GRAD_NORM, [120], 9.0)), "ok"),
        "12 times": (sft(grad_norm=but(GRAD_NORM, [120], 12.0)), "info", 120, 120),
        "12 times, among high peaks": (sft(grad_norm=but(but(GRAD_NORM, [50], 7.0), [120], 12.0)), "ok"),
        "50 times": (sft(grad_norm=but(GRAD_NORM, [120], 50.0)), "warning", 120, 120),
        "recurring": (sft(grad_norm=but(but(GRAD_NORM, [60, 170], 12.0), [120], 14.0)), "warning", 120, 120),
        "stays high": (sft(grad_norm=but(GRAD_NORM, range(61, 201), 100.0)), "warning", 61, 70),
        "first steps": (sft(grad_norm=but(GRAD_NORM, [1, 2, 3], 80.0)), "ok"),
        "mostly zero": (grpo(grad_norm=rarely_solved), "ok"),
        "mostly tiny": (grpo(grad_norm=lambda step: 1.0 if step % 4 == 0 else 1e-5), "ok"),
        "absent": (sft(grad_norm=None), "not_logged"),
    },
    "entropy_collapse": {
        "keeps 30%": (grpo(entropy=line((10, 2.0), (100, 0.6))), "ok"),
        "keeps 5%": (grpo(entropy=line((10, 2.0), (100, 0.1))), "warning", 90, 105),
        "long ago": (grpo(2000, entropy=line((50, 2.0), (70, 0.2))), "warning", 51, 101),
        "recovers": (grpo(entropy=line((10, 2.0), (60, 0.1), (100, 0.1), (150, 1.0))), "ok"),
        "low all along": (grpo(entropy=0.05), "ok"),
        "masked batches": (grpo(entropy=lambda step: 0.0 if step > 150 and step % 10 else 1.0), "ok"),
        "falls to exactly 0": (grpo(entropy=but(lambda _: 1.0, FROM_150, 0.0)), "warning", 150, 150),
        "all is cut off and masked": (
            grpo(entropy=but(lambda _: 1.0, FROM_150, 0.0), completions__clipped_ratio=1.0),
            "ok",
        ),
        "on given text": (sft(entropy=line((10, 2.0), (100, 0.1))), "not_applicable"),
        "absent": (grpo(entropy=None), "not_logged"),
    },
    "kl_blowup": {
        "grows but stays low": (grpo(kl=line((1, 0.0001), (200, 0.4))), "ok"),
        "high": (grpo(kl=line((100, 0.01), (150, 1.0))), "warning", 125, 125),
        "extreme": (grpo(kl=line((100, 0.01), (150, 5.0))), "critical", 105, 105),
        "extreme just now": (grpo(kl=but(lambda _: 0.01, [198, 199, 200], 50.0)), "critical", 198, 200),
        "came back": (grpo(kl=but(lambda _: 0.01, range(101, 131), 5.0)), "warning", 101, 101),
        "at once": (grpo(24, kl=line((1, 0.0), (2, 3.0))), "critical", 2, 2),
        "brushes the level": (grpo(kl=but(line((1, 0.0), (50, 0.4)), range(101, 111), 0.55)), "ok"),
        "one token": (grpo(kl=but(lambda _: 0.01, [77], 900.0)), "info", 77, 77),
        "high from the start": (grpo(kl=noisy(3.0, 0.1)), "ok"),
        "beta is 0": (grpo(kl=0.0), "not_logged"),
        "no policy": (sft(kl=line((1, 0.0), (200, 30.0))), "not_applicable"),
    },
    "truncation": {
        "14%": (grpo(completions__clipped_ratio=0.14), "ok"),
        "16%": (grpo(completions__clipped_ratio=0.16), "warning", 1, 1),
        "all": (grpo(completions__clipped_ratio=1.0), "critical", 1, 1),
        "lately": (grpo(completions__clipped_ratio=line((170, 0.0), (171, 0.9))), "critical", 171, 171),
        "from the second step": (grpo(completions__clipped_ratio=line((1, 0.0), (2, 1.0))), "critical", 2, 2),
        "outgrown": (grpo(completions__clipped_ratio=line((1, 0.9), (100, 0.0))), "info", 1, 1),
        "one batch": (grpo(completions__clipped_ratio=but(lambda _: 0.0, [200], 1.0)), "ok"),
        "miscounted": (grpo(completions__clipped_ratio=-2.5), "not_logged"),
        "absent": (grpo(completions__clipped_ratio=None), "not_logged"),
    },
    "zero_variance_groups": {
        "25%": (grpo(frac_reward_zero_std=0.25), "ok"),
        "40%": (grpo(frac_reward_zero_std=0.4), "info", 1, 1),
        "60%": (grpo(frac_reward_zero_std=0.6), "warning", 1, 1),
        "saturates": (grpo(frac_reward_zero_std=line((50, 0.0), (150, 1.0))), "warning", 95, 105),
        "dead": (grpo(frac_reward_zero_std=1.0, reward=0.0, grad_norm=0.0), "critical", 1, 1),
        "dead, in an old log": (
            grpo(frac_reward_zero_std=None, reward_std=0.0, reward=0.0, grad_norm=1e-6),
            *("critical", 1, 1),
        ),
        "distillation": (grpo(frac_reward_zero_std=1.0, reward=0.0), "not_applicable"),
        "absent": (grpo(frac_reward_zero_std=None), "not_logged"),
    },
    "no_learning": {
        "reward rises": (grpo(), "ok"),
        "reward is flat": (
            grpo(reward=lambda step: 0.5 + 0.1 * (-1) ** step, eval_reward=0.5),
            "warning",
            200,
            200,
        ),
        "reward falls": (
            grpo(reward=noisy(line((1, 0.5), (200, 0.4)), 0.05), eval_reward=None),
            "warning",
            200,
            200,
        ),
        "slow gain under noise": (
            grpo(2000, reward=noisy(line((1, 0.5), (2000, 0.6)), 0.3), eval_reward=None),
            "ok",
        ),
        "loss is flat": (sft(loss=lambda step: 2 + 0.1 * (-1) ** step), "warning", 200, 200),
        "loss falls at once": (sft(loss=lambda step: 9.0 if step == 1 else 2 + 0.1 * (-1) ** step), "ok"),
        "only evaluation shows it": (
            sft(loss=lambda step: 2 + 0.1 * (-1) ** step, eval_loss=line((1, 2.0), (200, 1.9))),
            "ok",
        ),
        "diverged": (sft(loss=but(LOSS, FROM_150, 9.0)), "not_applicable"),
        "few points": (sft(30, loss=lambda step: 2 + 0.1 * (-1) ** step), "info", 30, 30),
        "barely moves": (sft(loss=line((1, 40.2), (200, 40.0))), "warning", 200, 200),
        "barely moves, with an odd batch": (
            sft(loss=but(line((1, 40.2), (200, 40)), [90], 44)),
            "warning",
            200,
            200,
        ),
        "moves by 3%": (sft(loss=line((1, 40.2), (200, 39.0))), "ok"),
        "frozen": (sft(12, loss=2.0), "warning", 12, 12),
        "frozen, in evaluations alone": (sft(loss=None, eval_loss=1.06), "warning", 200, 200),
        "guesses": (sft(loss=but(noisy(LN_4, 0.01), [1], 20.0), eval_accuracy=0.26), "warning", 200, 200),
        "ends at ln 4 by chance": (sft(loss=but(noisy(LN_4, 0.01), [1], 20.0), eval_accuracy=0.6), "ok"),
        "only held-out reward shows it": (grpo(reward=lambda step: 0.5 + 0.1 * (-1) ** step), "ok"),
        "jumps at once in a short run": (grpo(25, reward=lambda step: 0.5 * (step > 2) + step % 2 / 5), "ok"),
        "a gain that noise could explain": (
            grpo(60, reward=lambda step: step % 2 + 0.35 * (step > 54), eval_reward=None),
            "too_short",
        ),
        "turned NaN": (sft(loss=but(lambda step: 2 + 0.1 * (-1) ** step, FROM_150, NAN)), "not_applicable"),
        "NaN from the second point": (sft(loss=but(LOSS, range(2, 201), NAN)), "too_short"),
        "no gradient": (sft(loss=0.0, grad_norm=0.0), "critical", 200, 200),
        "distillation": (grpo(reward=0.0), "info", 200, 200),
        "short": (sft(15, loss=lambda step: 2 + 0.1 * (-1) ** step), "too_short"),
    },
    "overfitting": {
        "keeps falling": (sft(eval_loss=LOSS), "ok"),
        "turns up": (sft(eval_loss=U_SHAPE), "warning", 80, 80),
        "turns up a little": (sft(eval_loss=line((20, 1.0), (80, 0.6), (200, 0.64))), "ok"),
        "one bad evaluation": (sft(eval_loss=but(LOSS, [200], 0.9)), "ok"),
        "tiny against its gain": (sft(eval_loss=line((20, 1.0), (80, 0.01), (200, 0.02))), "ok"),
        "accuracy holds": (sft(eval_loss=U_SHAPE, eval_accuracy=line((1, 0.5), (200, 0.9))), "info", 80, 80),
        "accuracy falls": (
            sft(eval_loss=U_SHAPE, eval_accuracy=line((1, 0.9), (200, 0.7))),
            "warning",
            80,
            80,
        ),
        "training turns too": (sft(eval_loss=U_SHAPE, loss=line((1, 2.0), (70, 0.5), (200, 0.9))), "ok"),
        "reward hacking": (grpo(eval_reward=line((20, 0.2), (100, 0.6), (200, 0.3))), "warning", 100, 100),
        "one lucky evaluation": (grpo(eval_reward=but(line((1, 0.2), (200, 0.4)), [140], 0.9)), "ok"),
        "erratic reward": (
            grpo(2000, eval_reward=lambda step: 0.1 if step > 1900 or step // 100 % 4 == 0 else 0.9),
            "ok",
        ),
        "surrogate loss": (grpo(eval_loss=U_SHAPE), "ok"),
        "two evaluations": (sft(40, eval_loss=line((20, 1.0), (40, 2.0))), "too_short"),
        "no evaluation": (sft(), "not_logged"),
    },
    "reward_hacking": {
        "both rise": (judged(REWARD), "ok"),
        "the other is flat": (judged(noisy(0.5, 0.2)), "ok"),
        "the other falls a little": (judged(noisy(line((60, 0.6), (140, 0.5)), 0.02)), "ok"),
        "the other halves": (judged(FALLS), "warning", 90, 110),
        "the other collapses": (judged(line((60, 0.6), (140, 0.05))), "critical", 90, 110),
        "the other rises first": (
            judged(noisy(line((1, 0.2), (100, 0.8), (180, 0.3)), 0.04)),
            "warning",
            135,
            155,
        ),
        "the other dies at once": (judged(lambda step: 0.2 * (step == 1), 30), "critical", 2, 2),
        "the other seldom pays": (judged(lambda step: 0.1 * (step in (30, 70))), "ok"),
        "the other never paid": (judged(0.0), "ok"),
        "held-out reward falls": (grpo(eval_reward=line((60, 0.6), (180, 0.3))), "warning", 100, 140),
        "held-out score falls": (grpo(eval_pass_at_1=line((60, 0.6), (140, 0.1))), "critical", 80, 120),
        "one of few evaluations is low": (
            grpo(60, eval_reward=line((20, 0.16), (40, 0.09), (60, 0.06))),
            "ok",
        ),
        "held-out score dies": (grpo(eval_accuracy=lambda step: 0.1 * (step <= 40)), "critical", 60, 60),
        "one lucky held-out answer": (grpo(eval_accuracy=lambda step: 0.01 * (step == 20)), "ok"),
        "nothing climbs": (grpo(rewards__accuracy__mean=FALLS, reward=0.5), "ok"),
        "the total falls too": (judged(FALLS, reward=FALLS), "ok"),
        "right answers cost length": (grpo(rewards__length__mean=FALLS), "ok"),
        "right answers cost form": (grpo(rewards__format__mean=FALLS), "info", 90, 110),
        "short": (judged(FALLS, 15), "too_short"),
        "one function": (grpo(eval_reward=None), "not_logged"),
        "supervised": (sft(), "not_applicable"),
    },
    "length_growth": {
        "within the first tenth": (
            grpo(completions__mean_length=noisy(line((1, 100), (12, 400)), 5)),
            *("warning", 3, 4),
        ),
        "by 40%": (grpo(completions__mean_length=line((20, 100), (180, 140))), "ok"),
        "with the reward": (grpo(completions__mean_length=line((20, 100), (180, 200))), "info", 95, 105),
        "fourfold": (grpo(completions__mean_length=line((20, 100), (180, 400))), "warning", 40, 55),
        "for nothing": (
            grpo(completions__mean_length=line((20, 100), (180, 200)), reward=lambda step: step % 2),
            *("warning", 95, 105),
        ),
        "one long batch": (grpo(completions__mean_length=but(lambda _: 100, [195], 4000)), "ok"),
        "absent": (grpo(completions__mean_length=None), "not_logged"),
    },
    "reward_changed": {
        "two throughout": (grpo(rewards__format__mean=1.0), "ok"),
        "added": (grpo(rewards__format__mean=but(REWARD, range(91), None)), "warning", 91, 91),
        "removed": (grpo(rewards__format__mean=but(REWARD, FROM_150, None)), "warning", 150, 150),
        "scored nothing at first": (
            grpo(rewards__format__mean=but(REWARD, range(91), NAN)),
            "warning",
            91,
            91,
        ),
        "scores some batches": (grpo(rewards__code__mean=lambda step: 1.0 if step % 7 == 6 else None), "ok"),
        "no functions": (grpo(rewards__accuracy__mean=None), "not_logged"),
        "supervised": (sft(), "not_applicable"),
    },
}
NAMED = {f"{check}: {case}": (check, *rest) for check, cases in CASES.items() for case, rest in cases.items()}
FOLDERS = {name: f"run{number}" for number, name in enumerate(NAMED)}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """run_checks by run and check."""
    root = tmp_path_factory.mktemp("cases")
    for name, (_, history, *_) in NAMED.items():
        write_run(root / "src" / FOLDERS[name], history)
    write_run(root / "src" / "healthy-grpo", grpo())
    write_run(
        root / "src" / "just-begun",
        grpo(reward=lambda step: step % 2 - step / 1e4, eval_reward=None),
        planned=5000,
    )
    lake = Lake(root / "lake")
    lake.ingest(root / "src", jobs=1)
    rows = lake.dicts("from run_checks")
    by_key = {(row["name"], row["check_name"]): row for row in rows}
    assert len(by_key) == len(rows) == (len(NAMED) + 2) * len({*CASES, "stalled"})
    return by_key


@pytest.mark.parametrize("name", NAMED)
def test_verdict(checked, name):
    check, _, verdict, *steps = NAMED[name]
    row = checked[FOLDERS[name], check]
    assert (row["severity"] or row["outcome"]) == verdict
    if steps:
        assert steps[0] <= row["step"] <= steps[1]


def test_every_check_has_cases():
    # stalled takes several loads, and has tests of its own.
    assert {*CASES, "stalled"} == {
        name.removeprefix("_check_") for name in built_in() if name.startswith("_check_")
    }


def test_a_healthy_run_passes_every_check(checked):
    assert {checked["healthy-grpo", check]["outcome"] for check in CASES} == {"ok"}


def test_no_gain_early_in_a_long_run_is_only_info(checked):
    assert checked["just-begun", "no_learning"]["severity"] == "info"


def test_findings_are_complete_and_other_outcomes_bare(checked):
    for row in checked.values():
        details = [row[column] for column in ("severity", "step", "evidence", "advice", "metric", "observed")]
        assert [value is not None for value in details] == [row["outcome"] == "finding"] * 6, row


@pytest.mark.parametrize(
    ("name", "observed", "baseline", "evidence"),
    [
        ("grad_spike: stays high", 100, 1, "grad_norm is 100 at step"),
        ("non_finite: loss to the end", 51, 200, "train loss is NaN or infinite at 51 of 200 points"),
        ("entropy_collapse: keeps 5%", 0.1, 2, "entropy fell from 2 to 0.1, which is 5% of it."),
        ("truncation: lately", 0.9, 0.135, "cut off at the length limit, and 90% in the last tenth."),
        ("overfitting: turns up", 0.9, 0.6, "eval loss was best at step 80 with 0.6 and ends at 0.9"),
        ("length_growth: fourfold", 400, 100, "from 100 to 400 tokens, 4 times as long"),
        ("kl_blowup: at once", 3, 0, "kl began at 0, passed 0.5 at step 2, and ends near 3."),
        ("no_learning: barely moves", 40, 40.2, "loss stays within 0.3% of 40.1 from step 1 to 200."),
        ("no_learning: barely moves, with an odd batch", 40, 40.2, "that is only 0.45% of its level."),
        ("no_learning: reward falls", 0.4, 0.5, ": it got worse."),
        ("no_learning: guesses", LN_4, 2.3, "accuracy at 0.26, as when guessing among 4 classes."),
        (
            "reward_hacking: the other collapses",
            0.05,
            0.6,
            "while rewards/accuracy/mean fell from 0.6 at steps",
        ),
        (
            "reward_hacking: the other dies at once",
            0,
            0.2,
            "averaged 0.2 before step 2 and has been 0 since.",
        ),
        ("reward_changed: removed", 1, 0, "rewards/format/mean stops at step 150."),
    ],
)
def test_evidence_has_the_numbers(checked, name, observed, baseline, evidence):
    row = checked[FOLDERS[name], NAMED[name][0]]
    assert (row["observed"], row["baseline"] or 0) == pytest.approx((observed, baseline), rel=0.1)
    assert evidence in row["evidence"]


@pytest.mark.parametrize(
    ("name", "advises_more_room"), [("truncation: all", True), ("truncation: lately", False)]
)
def test_more_room_is_advised_only_where_completions_did_not_grow_into_the_limit(
    checked, name, advises_more_room
):
    assert (
        "Raise max_completion_length" in checked[FOLDERS[name], "truncation"]["advice"]
    ) == advises_more_room


def test_no_values_break_a_check(lake, src):
    pools = [
        [0.0],
        [0.0, 1.0],
        [-3.0, 0.0, 1e-320],
        [1e308, -1e308, 1.0],
        [NAN, INF, 2.0, None],
        [1e200, 1e-200],
    ]
    keys = [key.replace("/", "__") for entry in grpo(20)[-2:] for key in entry if key != "step"]
    for seed in range(80):
        draw = random.Random(seed)
        curves = {key: draw.choices(draw.choice(pools), k=131).__getitem__ for key in keys}
        if seed % 2:
            curves = {key: curves[key] for key in ("loss", "grad_norm")} | {"eval_loss": curves["kl"]}
        write_run(
            src / f"run{seed}", (sft if seed % 2 else grpo)(draw.choice([1, 2, 3, 11, 25, 130]), **curves)
        )
    runs = lake.ingest(src, jobs=1).runs_new
    assert lake.value("select count(*) from run_checks") == runs * len({*CASES, "stalled"})
    assert lake.value("select count(distinct check_name) from findings") > len(CASES) / 2
    assert lake.rows("from findings where evidence is null or advice is null or step is null") == []


def test_real_grpo_runs(grpo_lake):
    found = {
        (name, check): (severity, step)
        for name, check, severity, step in grpo_lake.rows(
            "select name[:3], check_name, severity, step from findings"
        )
    }
    assert {key for key, (severity, _) in found.items() if severity != "info"} == {
        ("000", "no_learning"),
        *(("003", check) for check in ("reward_changed", "entropy_collapse", "grad_spike", "non_finite")),
        ("004", "truncation"),
    }
    assert found["003", "reward_changed"][1] == 651
    assert found["003", "grad_spike"][1] == 2783


def test_real_runs_that_only_guess_are_found(public_lake):
    guessing = public_lake.column("select name from findings where evidence like '%as when guessing%'")
    assert {"run-23", "run-34", "run-45", "surely-zoe__NLP244-quest4/results"} <= set(guessing)
    assert public_lake.rows("from findings where check_name in ('reward_hacking', 'grad_spike')") == []
