"""Output directories as the Hugging Face Trainer writes them."""

import json
import os
import random
import shutil
import time
from itertools import count

# Two writes within one tick of the file system's clock must still differ in time.
_CLOCK = count(time.time_ns() - 10**15, 10**9)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    now = next(_CLOCK)
    os.utime(path, ns=(now, now))
    return path


def entries(steps, seed=0):
    """Training entries. `steps` is a count or a range; a step's values depend only on it and the seed."""
    steps = range(1, steps + 1) if isinstance(steps, int) else steps
    return [
        {
            "epoch": step / 100,
            "grad_norm": 1.0,
            "loss": random.Random(f"{seed} {step}").random(),
            "step": step,
        }
        for step in steps
    ]


def state_text(history, **fields):
    last = max((entry.get("step", 0) for entry in history), default=0)
    state = {"global_step": last, "log_history": history, "max_steps": 1000, **fields}
    return json.dumps(state, indent=2, sort_keys=True) + "\n"


def write_state(folder, history, **fields):
    return write_file(folder / "trainer_state.json", state_text(history, **fields))


def write_checkpoint(output, history, **fields):
    return write_state(output / f"checkpoint-{history[-1]['step']}", history, **fields)


def write_args(folder, **arguments):
    """Training arguments, in the JSON file that ms-swift keeps them in."""
    return write_file(folder / "args.json", json.dumps({"output_dir": str(folder), **arguments}))


def delete_logs(folder):
    """Leaves another file beside it, since an empty source would be taken for an unmounted one."""
    shutil.rmtree(folder)
    write_file(folder.parent / "README.md", "")
