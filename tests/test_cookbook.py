"""docs/cookbook.md on the example runs. Expected answers come straight from the log files."""

import json
import re
from pathlib import Path
from statistics import correlation, mean, stdev

import pytest
from lakes import EXAMPLES, PROJECT
from trainer_logs import entries, write_checkpoint

PAGE = (PROJECT / "docs" / "cookbook.md").read_text("utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n.*?```sql\n(.*?)```", PAGE, re.S | re.M))
FAST, SLOW = ([f"{rate}-seed{seed}" for seed in (1, 2, 3)] for rate in ("lr3e-4", "lr5e-5"))


def logged(run, key):
    history = json.loads((EXAMPLES / "grpo-sweep" / run / "trainer_state.json").read_text())["log_history"]
    return [entry[key] for entry in history if key in entry]


def evaluations(run):
    """By step. The last one in the log was made after training closed, and is no step's own."""
    return dict(zip(range(10, 61, 10), logged(run, "eval_reward")[:-1], strict=True))


@pytest.fixture(scope="module")
def answer(examples_lake):
    answers = {question: examples_lake.dicts(sql) for question, sql in RECIPES.items()}

    def about(words):
        (rows,) = (rows for question, rows in answers.items() if words in question)
        return rows

    return about


def column(rows, name):
    return [row[name] for row in rows]


def by_name(rows, name):
    return {row["name"]: row[name] for row in rows}


def test_every_question_has_one_query_and_an_answer(answer):
    assert len(RECIPES) == PAGE.count("\n## ") == PAGE.count("```sql") >= 20
    assert [question for question in RECIPES if not answer(question)] == []


def test_best_run(answer):
    expected = sorted(FAST + SLOW, key=lambda run: -evaluations(run)[60])
    assert column(answer("run is best"), "name") == expected


def test_gains(answer):
    rewards = {run: logged(run, "reward") for run in FAST + SLOW}
    expected = {run: mean(values[-6:]) - mean(values[:6]) for run, values in rewards.items()}
    assert by_name(answer("really learned"), "gain") == pytest.approx(expected)


def test_seeds_and_the_learning_rate(answer):
    fast, slow = ([evaluations(run)[60] for run in group] for group in (FAST, SLOW))
    assert column(answer("seeds differ"), "std") == pytest.approx([stdev(fast), stdev(slow)])
    difference = answer("seed noise")[0]
    assert (difference["key"], difference["verdict"]) == ("eval/reward", "better")
    assert difference["difference"] == pytest.approx(mean(fast) - mean(slow))
    assert column(answer("settings differ"), "param") == ["learning_rate"]
    assert column(answer("learning rate do"), "learning_rate") == [5e-5, 3e-4]


def test_no_checkpoint_to_keep_is_among_those_that_can_go(answer):
    disposable = column(answer("can go"), "checkpoint_path")
    assert set(disposable).isdisjoint(column(answer("should I keep"), "best_path_on_disk"))
    assert {(row["name"], row["step"]) for row in answer("can go") if row["name"] in FAST} == {
        (run, 30) for run in FAST if evaluations(run)[30] < evaluations(run)[60]
    }


def test_what_checkpoints_free(answer):
    rows = answer("can go")
    sizes = [sum(file.stat().st_size for file in Path(row["checkpoint_path"]).iterdir()) for row in rows]
    assert (column(rows, "checkpoint_bytes"), rows[0]["all_bytes"]) == (sizes, sum(sizes))


def test_a_checkpoint_that_was_never_evaluated_is_not_offered(src, lake):
    scores, history = {10: 0.9, 30: 0.5, 40: 0.7}, []
    for step in (10, 20, 30, 40):
        history += entries([step]) + ([{"eval_loss": scores[step], "step": step}] if step in scores else [])
        write_checkpoint(src / "a", history)
    lake.ingest(src)
    assert column(lake.dicts(RECIPES["Which checkpoints can go?"]), "step") == [10]


def test_cost(answer):
    found = by_name(answer("each run cost"), "hours")
    assert [found[run] * 3600 for run in FAST] == pytest.approx(
        [logged(run, "train_runtime")[0] for run in FAST]
    )


def test_budgets(answer):
    at_step = {run: mean(logged(run, "reward")[27:30]) for run in FAST + SLOW}
    assert by_name(answer("at step 30"), "tail_mean") == pytest.approx(at_step)
    within = {run: sum(tokens <= 10000 for tokens in logged(run, "num_tokens")) for run in FAST + SLOW}
    assert by_name(answer("number of tokens"), "step") == within


def test_first_to_a_reward(answer):
    def first(values):
        return next((step for step in range(5, 61) if mean(values[step - 5 : step]) >= 1.3), None)

    expected = {run: first(logged(run, "reward")) for run in FAST + SLOW}
    assert by_name(answer("1.3 first"), "step") == expected


def test_largest_gradient(answer):
    largest = max(max(logged(run, "grad_norm")) for run in FAST + SLOW)
    assert column(answer("largest gradient"), "grad_norm")[2] == largest


def test_length_and_reward(answer):
    expected = {
        run: correlation(logged(run, "reward"), logged(run, "completions/mean_length")) for run in FAST + SLOW
    }
    assert by_name(answer("longer completions"), "correlation") == pytest.approx(expected)


def test_the_example_runs_are_healthy(answer):
    assert by_name(answer("are sick"), "passed") == {"sft": 5, "dpo": 5} | dict.fromkeys(FAST + SLOW, 12)


def test_repeated_evaluations(answer):
    found = {row["name"]: [row["in_training"], row["afterwards"]] for row in answer("logged twice")}
    assert found == {run: logged(run, "eval_reward")[-2:] for run in FAST + SLOW}
