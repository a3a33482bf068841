import pytest
from plotted_runs import DIP, LONG, NAN, SPIKE, long_loss
from plotted_runs import paired_lake as paired_lake
from plotted_runs import plotted_lake as plotted_lake

from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.query.lines import LinesRequest, read_lines
from runlake.warehouse.query.reader import SnapshotReader
from runlake.warehouse.query.session import Session


def read(lake, *metrics, **choices):
    return SnapshotReader(lake.path).read(
        lambda session: read_lines(session, LinesRequest(metrics, **choices))
    )


def lines_of(lake, metric="reward", **choices):
    found = read(lake, metric, **choices)
    (key,) = found.keys
    return {one.subject.name + (one.detail and f" ({one.detail})"): one.lines[key] for one in found.entries}


@pytest.mark.parametrize(("axis", "last"), [("step", 20), ("epoch", 2), ("tokens", 2000), ("progress", 0.5)])
def test_axes(plotted_lake, axis, last):
    path = lines_of(plotted_lake, patterns=("slow-1",), axis=axis)["slow-1"].path
    assert (path.x[-1], path.y[-1], len(path.x)) == (last, 21, 20)


def test_smoothing_is_drawn_over_the_logged_values(plotted_lake):
    line = lines_of(plotted_lake, patterns=("slow-1",), smoothing=3)["slow-1"]
    assert line.path.y[:4] == [2, 2.5, 3, 4]
    assert line.raw.y[:4] == [2, 3, 4, 5]


def test_thinning_keeps_spikes_ends_and_logged_values(plotted_lake):
    line = lines_of(plotted_lake, metric="loss", patterns=("long",))["long"]
    assert 1000 < len(line.path.x) <= 2002
    assert {1, SPIKE, DIP, LONG} <= set(line.path.x)
    assert line.path.y == [long_loss(int(step)) for step in line.path.x]
    assert line.non_finite_at == [NAN]


@pytest.mark.parametrize(("spread", "half"), [("std", 1), ("ci", 4.303 / 3**0.5)])
def test_seed_bands(plotted_lake, spread, half):
    lines = lines_of(plotted_lake, spread=spread)
    assert list(lines) == ["fast-* (n=3)", "other-reward", "slow-* (n=3)"]
    fast = lines["fast-* (n=3)"]
    assert fast.path.y[-1] == 62
    assert (fast.band.low[-1], fast.band.high[-1]) == pytest.approx((62 - half, 62 + half), abs=0.01)
    assert lines["other-reward"].band is None


def test_variants_are_not_averaged_in_a_group(plotted_lake):
    lines = lines_of(plotted_lake, patterns=("slow-*", "other-reward"), spread="std", group_by=("status",))
    assert {label: line.path.y[-1] for label, line in lines.items()} == {
        "status=unfinished (n=1, other)": 10,
        "status=unfinished (n=3, right + tidy)": 22,
    }


@pytest.mark.parametrize(("group_by", "name"), [((), "a-*"), (("learning_rate",), "learning_rate=0.1")])
@pytest.mark.parametrize("patterns", [("a-*",), ("a-1", "a-2", "a-3", "a-4")])
def test_bands_leave_out_and_name_the_excluded_and_the_dead(paired_lake, patterns, group_by, name):
    found = read(paired_lake, "reward", patterns=patterns, spread="std", group_by=group_by)
    (entry,) = found.entries
    assert (entry.subject.name, entry.detail) == (name, "n=2")
    assert entry.lines["train/reward"].path.y == [step + 1.5 for step in range(1, 11)]
    assert [note.rpartition(": ")[2] for note in found.notes] == ["a-4.", "a-3 (step 3)."]


def test_a_dead_run_is_drawn_singly(paired_lake):
    assert list(lines_of(paired_lake, patterns=("a-*",))) == ["a-1", "a-2", "a-3"]
    with pytest.raises(RunlakeError, match="without bands"):
        read(paired_lake, "reward", patterns=("a-3",), spread="std")


def test_n_covers_every_panel(paired_lake):
    (entry,) = read(paired_lake, "reward", "top1,5", patterns=("a-*",), spread="std").entries
    assert entry.detail == "n=1 to 2" and entry.lines["train/top1,5"].band is None


def test_a_name_with_a_comma_is_one_metric(paired_lake):
    assert read(paired_lake, "top1,5", "kl,reward").keys == ["train/top1,5", "train/kl", "train/reward"]
    with pytest.raises(RunlakeError, match="Did you mean top1,5"):
        read(paired_lake, "top1,6")


def test_each_group_has_a_grid_of_its_own(plotted_lake):
    lines = lines_of(plotted_lake, "loss", spread="std", group_by=("steps_done",))
    assert lines["steps_done=30 (n=2)"].path.x == list(range(1, 31))


def test_more_groups_take_no_more_queries(plotted_lake, monkeypatch):
    asked, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda *arguments: asked.append(1) or run(*arguments))
    counts = {}
    for column in ("status", "seed"):
        asked.clear()
        lines = lines_of(plotted_lake, patterns=("*-[123]",), spread="std", group_by=(column,))
        counts[len(lines)] = len(asked)
    assert counts[1] == counts[3]


@pytest.mark.parametrize(
    ("metric", "axis", "smoothing", "x", "y"),
    [
        # kl is logged at even steps, so those are the pairs.
        ("reward", "kl", 1, [4, 16, 36, 64, 100], [3, 5, 7, 9, 11]),
        ("reward", "kl", 2, [4, 10, 26, 50, 82], [3, 4, 6, 8, 10]),
        # Step 1 is before the first kl, and step 5 is halfway between two.
        ("eval/reward", "kl", 1, [26, 100], [50, 100]),
        ("kl", "eval/reward", 1, [50, 100], [26, 100]),
        # entropy is NaN at step 4, which its neighbours must not stand in for.
        ("kl", "entropy", 1, [-2, -6, -8, -10], [4, 36, 64, 100]),
    ],
)
def test_one_metric_against_another(paired_lake, metric, axis, smoothing, x, y):
    line = lines_of(paired_lake, metric, patterns=("a-1",), axis=axis, smoothing=smoothing)["a-1"]
    assert line.path == (x, y)


def test_many_pairs_are_thinned_evenly(plotted_lake):
    path = lines_of(plotted_lake, "loss", patterns=("long",), axis="loss")["long"].path
    finite = [step for step in range(1, LONG + 1) if step != NAN]
    assert path.x == path.y == [long_loss(step) for step in finite[2::4]]


def test_pairing_says_what_it_filled_in_or_lacks(paired_lake):
    assert read(paired_lake, "reward", patterns=("a-1",), axis="kl").notes == []
    found = read(paired_lake, "eval/reward", patterns=("a-1", "a-3"), axis="kl")
    assert found.x_label == "train/kl" and "different steps in a-1." in found.notes[0]
    assert found.warnings == ["eval/reward has no finite value within the steps of train/kl in a-3."]
    (warning,) = read(paired_lake, "kl", patterns=("a-1",), axis="entropy").warnings
    assert warning.startswith("train/entropy has NaN")


def test_bands_against_a_metric_average_both_at_each_step(paired_lake):
    line = lines_of(paired_lake, axis="kl", spread="std")["a-* (n=2)"]
    assert line.path == ([6, 24, 54, 96, 150], [3.5, 5.5, 7.5, 9.5, 11.5])
    assert (line.band.x[0], line.band.high[0]) == pytest.approx((6, 3.5 + 0.5**0.5))


def test_a_panel_without_lines_is_named(plotted_lake):
    found = read(plotted_lake, "reward,loss", patterns=("slow-1", "long"), limit=1)
    assert found.keys == ["train/reward"] and "train/loss, so it has no panel" in found.warnings[0]
