"""Random lives of jobs in every format, against a model of which jobs happened.

JOB_LIVES=0-4999 plays those seeds, and JOB_LIVES=17,40 replays two. With --basetemp the files stay.
"""

import os
import random

import pytest
from job_audit import Audit, Fault, stored_runs
from job_lives import Life
from lakes import Lake

from runlake.pipeline import LoadFailed

pytestmark = pytest.mark.slow

RANGES = [part.split("-") for part in os.environ.get("JOB_LIVES", "0-99").split(",")]
SEEDS = [seed for ends in RANGES for seed in range(int(ends[0]), int(ends[-1]) + 1)]
# So many lives share a tree and a warehouse, so that one load checks them all.
AT_ONCE = 100
# After each stretch of events, the whole tree is loaded, or what each life chooses of itself.
LOADS = ("chosen", "chosen", "tree", "chosen", "chosen", "chosen", "tree")
LOADS_IN_ANOTHER_ORDER = 3


class Campaign:
    def __init__(self, seeds, folder):
        self.folder, self.tree = folder, folder / "tree"
        # A life leaves at its first fault.
        self.lives = [Life(seed, self.tree) for seed in seeds]
        self.faults = []
        self.tags = []

    def warehouse(self, name):
        return Lake(self.folder / name), {life: Audit(life) for life in self.lives}

    def load(self, lake, audits, chosen=None):
        """`chosen` has the paths to load of each life. Without it, the whole tree is loaded."""
        for life in self.lives:
            paths = chosen[life] if chosen else [life.folder]
            if paths:
                life.note(f"LOAD {' '.join(map(str, paths)) if paths != [life.folder] else 'all'}")
            audits[life].model.see(
                [log for log in life.disk.logs if any(map(log.file.is_relative_to, paths))]
            )
        sources = [path for life in self.lives for path in chosen[life]] if chosen else [self.tree]
        if sources and self.lives:
            try:
                report = lake.ingest(*sources)
            except LoadFailed as error:
                report = error.report
                assert all("is empty" in source.reason for source in report.failed_sources)
            assert report.rejected == []
            runs = stored_runs(lake)
            self.for_each_life(lambda life: audits[life].check(runs[life.seed]))

    def for_each_life(self, check):
        for life in list(self.lives):
            try:
                check(life)
            except Fault as fault:
                self.lives.remove(life)
                self.faults.append("\n    ".join([f"JOB_LIVES={life.seed} {fault}", *life.events]))

    def live(self):
        lake, audits = self.warehouse("lake")
        for load in LOADS:
            self.tag_and_forget(lake, audits)
            for life in self.lives:
                life.go_on()
            self.load(
                lake, audits, {life: some_of(life) for life in self.lives} if load == "chosen" else None
            )
        return audits

    def tag_and_forget(self, lake, audits):
        tagged, forgotten, tag = [], [], f"tag{len(self.tags)}"
        self.tags.append(tag)
        for life in self.lives:
            audit = audits[life]
            for job, run_id in list(audit.run_ids.items()):
                draw = life.random.random()
                if draw < 0.15:
                    life.note(f"{job.name}: tag")
                    audit.tags[job].add(tag)
                    tagged.append(run_id)
                elif draw < 0.19:
                    life.note(f"{job.name}: forget")
                    audit.forgotten.add(job)
                    forgotten.append(audit.run_ids.pop(job))
        for command, run_ids, last in (("tag", tagged, f"{tag}=yes"), ("forget", forgotten, "--yes")):
            if run_ids:
                result = lake.cli(command, *run_ids, last)
                assert result.exit_code == 0, result.output

    def load_anew(self, name, loads):
        """Into a new warehouse, with each life's parts dealt out to so many loads."""
        lake, audits = self.warehouse(name)
        turns = {}
        for life in self.lives:
            life.note(f"NEW WAREHOUSE {name}")
            turns[life] = random.Random(life.seed).sample(life.parts(), len(life.parts()))
        for turn in range(loads):
            self.load(lake, audits, {life: turns[life][turn::loads] for life in self.lives})
        return audits


def some_of(life):
    draw = life.random.random()
    if draw < 0.45:
        return [life.folder]
    paths = life.parts() if draw < 0.85 else life.parts() + life.subfolders()
    return [path for path in paths if life.random.random() < 0.45]


def compare(one, other):
    if one.grouping != other.grouping:
        groups = [sorted(len(stored) for stored, _ in audit.grouping.elements()) for audit in (one, other)]
        kind = "grouping" if groups[0] != groups[1] else "standing points"
        raise Fault(
            f"the order of loads changes the {kind}", f"runs of {groups[0]} and of {groups[1]} points"
        )


@pytest.mark.many_loads
@pytest.mark.parametrize("first", SEEDS[::AT_ONCE])
def test_every_job_is_one_run_with_all_its_points(first, tmp_path):
    campaign = Campaign(SEEDS[SEEDS.index(first) :][:AT_ONCE], tmp_path)
    lived = campaign.live()
    at_once = campaign.load_anew("at-once", 1)
    campaign.for_each_life(
        lambda life: (
            not lived[life].forgotten
            and lived[life].model.is_all_in(life.disk.logs)
            and compare(lived[life], at_once[life])
        )
    )
    in_parts = campaign.load_anew("in-parts", LOADS_IN_ANOTHER_ORDER)
    campaign.for_each_life(lambda life: compare(at_once[life], in_parts[life]))
    if campaign.faults:
        pytest.fail("\n\n".join(sorted(campaign.faults, key=len)), pytrace=False)


def test_the_same_tree_always_gives_the_same_reasons_for_joining(tmp_path):
    for seed in (*range(150), 4648):
        life = Life(seed, tmp_path / "tree")
        for _ in range(4):
            life.go_on()
    lakes = [Lake(tmp_path / name) for name in "abc"]
    for lake in lakes:
        lake.ingest(tmp_path / "tree")
    first, *others = (lake.rows("from logs order by log_id") for lake in lakes)
    assert "false start" in lakes[0].column("select joined_because from logs")
    assert others == [first, first]
