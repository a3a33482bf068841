"""Each input to the project's own parsers loads, or is rejected with a reason, within the caps.

FUZZ_SEEDS=0-9999 tries more seeds for each parser, and FUZZ_SEEDS=17 replays one.
"""

import os
from collections import Counter

import pytest
from fuzzing import PARSERS, outcomes

_FIRST, _, _LAST = os.environ.get("FUZZ_SEEDS", "0-199").partition("-")
SEEDS = range(int(_FIRST), int(_LAST or _FIRST) + 1)


@pytest.mark.slow
@pytest.mark.parametrize("parser", PARSERS)
def test_each_input_loads_or_is_rejected_with_a_reason(parser, tmp_path):
    found = outcomes(parser, SEEDS, tmp_path)
    verdicts = Counter(one.verdict for one in found)
    slowest = max(found, key=lambda one: one.seconds)
    print(f"\n{parser}: {dict(verdicts)}. The slowest was seed {slowest.case}, with {slowest.seconds:.1f} s.")
    failures = [f"Seed {one.case}: {one.detail}" for one in found if one.verdict == "failed"]
    assert not failures, "\n".join(failures)
    if len(SEEDS) >= 200:  # mutations that spoil everything, or nothing, would prove little
        assert verdicts["loaded"] > len(SEEDS) / 4 and verdicts["rejected"]
