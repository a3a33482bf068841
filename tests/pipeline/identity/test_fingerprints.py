"""The quick comparisons of two readings agree with comparing them point by point."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runlake.pipeline.identity.fingerprints import lacking, same_points
from runlake.pipeline.points import PointFrame, Series

SERIES = [Series("train", "default", key, "jsonl") for key in ("loss", "reward")]
points = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 3), st.sampled_from([0.5, 1.0, 2.0])), max_size=6
)


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("runlake.pipeline.identity.fingerprints.PIECE_POINTS", 4)
        yield


def frame(rows, **axes):
    index, step, value = np.array(rows, float).reshape(-1, 3).T
    return PointFrame.of(SERIES, index=index, step=step, entry=np.arange(len(rows)), value=value, **axes)


def counted(points):
    rows = points.rows.select("series", "step", "value").rows()
    return Counter((SERIES.index(points.series[index]), step, value) for index, step, value in rows)


@given(points, points, st.booleans())
def test_what_is_lacking_is_the_difference_of_the_points(ours, more, grows):
    theirs = ours + more if grows else more
    assert counted(lacking(frame(ours), frame(theirs), "step")) == Counter(ours) - Counter(theirs)


@given(points, st.data())
def test_points_are_the_same_in_any_order_but_not_with_their_values_swapped(ours, data):
    values = data.draw(st.permutations([value for *_, value in ours]))
    theirs = data.draw(st.permutations([(*row[:2], value) for row, value in zip(ours, values, strict=True)]))
    assert same_points(frame(ours), frame(theirs)) == (Counter(ours) == Counter(theirs))


@given(points)
def test_points_come_back_whole_from_a_pickle(rows):
    sent = frame(rows, epoch=np.array([np.nan, 1.0] * 3)[: len(rows)])
    received = pickle.loads(pickle.dumps(sent))
    assert (received.series, received.rows.schema) == (sent.series, sent.rows.schema)
    assert received.rows.equals(sent.rows)
