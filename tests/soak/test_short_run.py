"""A few episodes of the fault campaign, so that `make soak` goes on working."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from lakes import PROJECT
from real_parts import missing

pytestmark = pytest.mark.slow


def test_faults_fire_in_each_kind_of_trial_and_do_no_harm():
    if not shutil.which("weed"):
        missing("SeaweedFS (weed) is not on PATH")
    paths = os.pathsep.join(str(PROJECT / folder) for folder in ("tests", "tests/support"))
    episodes = [f"--episode={number}" for number in range(6)]
    done = subprocess.run(
        [sys.executable, "-m", "soak", "--seed=1", "--each=2", *episodes],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    counted = set(re.findall(r"^ +[1-9]\d*  (.+)$", done.stdout, re.MULTILINE))
    assert counted >= {"race of writers", "race with a reader", "disk", "no links", "store"}
    assert counted >= {"Load", "Migration", "Merge", "DeltaExport"}
