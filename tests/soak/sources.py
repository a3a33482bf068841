"""A tree of jobs that live on between loads, in every format."""

import os

from captures import history, without_bar
from event_files import START
from job_audit import Audit, Fault, stored_runs
from job_lives import Life
from lakes import Lake
from logged_samples import rewarded, samples, write_trl
from trackio_stores import calls, write_database
from trainer_logs import entries, write_file, write_state

from .states import Breach

_LIVES = 3


class Sources:
    def __init__(self, tree, random):
        self.tree, self._steps = tree, 0
        self._audits = [Audit(Life(seed, tree)) for seed in random.sample(range(1, 5000), _LIVES)]

    def go_on(self):
        """The whole tree must be loaded before it goes on again."""
        for audit in self._audits:
            audit.life.go_on()
            audit.model.see(audit.life.disk.logs)
        self._grow_others(self.tree / "life-0")

    def audit(self, lake):
        """Twins could agree and both be wrong, so the undisturbed one is held against the model."""
        runs = stored_runs(Lake(lake))
        try:
            for audit in self._audits:
                audit.check(runs[audit.life.seed])
        except Fault as fault:
            raise Breach("\n".join([str(fault), *audit.life.events])) from None
        if len(runs[0]) != 3:
            raise Breach(f"A capture, a Trackio job and a job with completions are {len(runs[0])} runs.")

    def _grow_others(self, folder):
        """What no life writes: a console capture, Trackio's database and completions."""
        done, self._steps = self._steps, self._steps + 10
        write_file(folder / "printed" / "slurm-7.out", without_bar(history(self._steps, every=1)))
        logged = calls([{"loss": entry["loss"]} for entry in entries(self._steps, "tracked")])
        write_database(folder / "trackio" / "lab.db", logged[done:])
        write_state(folder / "rewarded", rewarded(self._steps, "rewarded"))
        write_trl(folder / "rewarded", self._steps, samples(self._steps))
        # Long ago, or a run could stall between a twin's load and another's.
        for path in folder.rglob("*"):
            if path.stat().st_mtime > START + self._steps:
                os.utime(path, (START + self._steps,) * 2)
