"""The advice that goes with a hacked reward, and the check on real jobs."""

import re
import shlex
import subprocess

import pytest
from lakes import Lake, cli
from logged_samples import samples, write_trl
from made_up_runs import grpo, line, noisy, write_run

from runlake.cli.commands import doctor

NAMES = ("plain", "lr 1e-2 (it's $HOME; *)", "-dash", "back`tick", "two  spaces")


def hacked(seed):
    return grpo(
        60,
        reward=noisy(line((1, 0.5), (40, 3.0)), 0.05 + seed / 100),
        rewards__format__mean=line((1, 0.1), (40, 3.0)),
        rewards__accuracy__mean=None,
        rewards__right__mean=line((1, 0.3), (20, 0.5), (40, 0.0)),
        completions__clipped_ratio=1.0,
        frac_reward_zero_std=0.9,
    )


@pytest.fixture(scope="module")
def hacks(tmp_path_factory):
    root = tmp_path_factory.mktemp("hacks")
    logged = dict.fromkeys(NAMES, (3, 9, 33, 57)) | {"once": (57,), "silent": ()}
    for seed, (name, steps) in enumerate(logged.items()):
        write_run(root / "src" / name, hacked(seed))
        for step in steps:
            write_trl(root / "src" / name, step, samples(step, job=f"job{seed}"))
    lake = Lake(root / "lake")
    lake.ingest(root / "src", jobs=1)
    return lake


def advice(lake, name, check="reward_hacking"):
    return lake.value("select advice from findings where name = ? and check_name = ?", name, check)


def pasted(lake, name):
    """What each command of the advice prints, with its words as a real shell splits them."""
    for command in re.findall(r"`(runlake .*?)`", advice(lake, name)):
        script = f"runlake() {{ printf '%s\\n' \"$@\"; }}; {command}"
        words = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
        yield lake.run(*words.splitlines())


def test_both_functions_are_named(hacks):
    evidence = hacks.value(
        "select evidence from findings where name = 'plain' and check_name = 'reward_hacking'"
    )
    assert re.fullmatch(r"rewards/format/mean climbed .*, while rewards/right/mean .*", evidence)


@pytest.mark.parametrize("name", NAMES)
def test_the_commands_show_completions_from_before_and_after(hacks, name):
    before, after = pasted(hacks, name)
    assert f"job{NAMES.index(name)} at 9," in before
    assert f"job{NAMES.index(name)} at 57," in after


def test_a_narrow_terminal_shows_each_command_whole(hacks, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    doctor.command.main([NAMES[1], "-w", str(hacks.path)], standalone_mode=False)
    lines = [
        shlex.split(line) for line in capsys.readouterr().out.splitlines() if "runlake completions" in line
    ]
    before, after = (cli(*words[1:]).stdout for words in lines)
    assert "job1 at 9," in before
    assert "job1 at 57," in after


def test_completions_of_one_step_give_one_command(hacks):
    (only,) = pasted(hacks, "once")
    assert "at 57," in only


def test_a_run_without_completions_is_told_how_to_log_them(hacks):
    assert "log_completions=True" in advice(hacks, "silent")
    assert list(pasted(hacks, "silent")) == []


@pytest.mark.parametrize("check", ["truncation", "zero_variance_groups"])
def test_other_advice_does_not_feed_the_hack(hacks, check):
    assert advice(hacks, "plain", check).startswith("Fix the reward first")


def test_real_jobs_that_game_their_format_reward(lake, shared_runs):
    lake.ingest(shared_runs / "lab")
    assert lake.rows(
        "select name, severity, step from findings where check_name = 'reward_hacking' order by name"
    ) == [
        ("grpo-nokl", "critical", 2),
        ("lr1e-2-seed1", "critical", 5),
        ("lr1e-2-seed2", "critical", 8),
    ]
    # The step at which the KL is said to pass its level is one at which it does.
    assert (
        lake.value(
            "select min(value) from findings join metrics using (run_id, split, dataset, metric, step) "
            "where check_name = 'kl_blowup'"
        )
        >= 0.5
    )
