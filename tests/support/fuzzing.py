"""Reading inputs in a child process that has a cap on memory, and on processor time for each input."""

import faulthandler
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from mutated_captures import capture
from mutated_pickles import training_arguments
from mutated_records import event_file, wandb_file

from runlake.pipeline import ingest
from runlake.pipeline.params import read_params
from runlake.pipeline.readers import NoLog
from runlake.pipeline.readers.registry import all_readers
from runlake.pipeline.sources.files import LocalStorage
from runlake.warehouse.errors import BadFile

MOST_BYTES = 2**30
MOST_SECONDS = 10
# The name of each parser's file, and what makes one from a random generator.
PARSERS = {
    "tensorboard": ("events.out.tfevents.1700000000.host.7.0", event_file),
    "wandb": ("run-id.wandb", wandb_file),
    "pickle": ("training_args.bin", training_arguments),
    "console": ("job.out", capture),
}
# Of the seeds, some also go through a whole load, which is slower. So many share one.
_ONE_LOADED_IN, _LOADED_TOGETHER = 10, 50
_FAULTS = ("please report", "stays as it was stored")


class Outcome(NamedTuple):
    case: int | str
    # loaded, rejected, or failed
    verdict: str
    detail: str
    seconds: float = 0


def outcomes(parser, cases, folder):
    """A case is a seed, or the path of a file. One that kills the child has failed, and the rest go on."""
    found, cases = [], list(cases)
    while left := cases[len(found) :]:
        child = subprocess.run(
            [sys.executable, __file__, parser, folder],
            input=json.dumps(left),
            capture_output=True,
            text=True,
            env=os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        found += [Outcome(*json.loads(line)) for line in child.stdout.splitlines()]
        if child.returncode:
            assert len(found) < len(cases) and child.returncode < 0, child.stderr
            ending = f"{signal.Signals(-child.returncode).name}: {child.stderr[:1000]}"
            found.append(Outcome(cases[len(found)], "failed", ending))
    return found


def _read(parser, path):
    if parser == "pickle":
        return read_params(path.name, path.read_bytes())
    file, reader = LocalStorage().describe(str(path)), all_readers()[parser]
    reader.recognises(file, file.head(), False)
    return list(reader.read(file))


def _load(folder):
    report = ingest(folder / "src", folder / "lake", jobs=1)
    problems = [*report.rejected, *report.warnings]
    faults = [one for one in problems if any(fault in one.reason for fault in _FAULTS)]
    assert not faults, faults
    shutil.rmtree(folder)


def _judged(work, seconds):
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        work()
    except (BadFile, NoLog) as error:
        return "rejected" if str(error) else "failed", str(error)
    except Exception:  # what a load reports as "could not be understood"
        return "failed", traceback.format_exc(-3)[-1500:]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "loaded", ""


def _serve(parser, folder, cases):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.register(signal.SIGPROF, all_threads=False, chain=True)  # says where, and then ends it
    (name, make), batch, waiting = PARSERS[parser], folder / "batch", 0
    shutil.rmtree(batch, ignore_errors=True)
    for case in cases:
        is_seed = isinstance(case, int)
        path = folder / name if is_seed else Path(case)
        if is_seed:
            path.write_bytes(make(random.Random(case)))
        began = time.process_time()
        verdict, detail = _judged(lambda path=path: _read(parser, path), MOST_SECONDS)
        seconds = time.process_time() - began
        if is_seed and verdict != "failed" and case % _ONE_LOADED_IN == 0:
            (home := batch / "src" / str(case)).mkdir(parents=True)
            path.rename(home / name)
            if parser == "pickle":  # parameters are read only for a run
                state = {"global_step": 1, "log_history": [{"loss": case + 0.5, "step": 1}]}
                (home / "trainer_state.json").write_text(json.dumps(state))
            waiting += 1
        if waiting == _LOADED_TOGETHER or (waiting and case == cases[-1]):
            loaded, fault = _judged(lambda: _load(batch), MOST_SECONDS * 6)
            if loaded != "loaded":
                kept = batch.rename(folder / f"batch-{case}")
                verdict, detail = "failed", f"In the load of {kept}/src: {fault}"
            waiting = 0
        print(json.dumps([case, verdict, detail, seconds]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]), json.load(sys.stdin))
