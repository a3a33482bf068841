"""Trees of GRPO output directories, written as the Trainer writes them. Every run has its own values."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

EXAMPLE = Path(__file__).parent.parent / "examples" / "runs" / "grpo-sweep" / "lr3e-4-seed1"

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Shape:
    entries: int
    keys: int
    logging_steps: int = 1
    # Entries between checkpoints, and between evaluations where there are any.
    save_every: int = 50
    evaluates: bool = False


# The sizes of five real GRPO logs.
GRPO_SHAPES = (
    Shape(500, 10, save_every=100),
    Shape(877, 35, logging_steps=30, save_every=14),
    Shape(255, 22),
    Shape(3300, 46, evaluates=True),
    Shape(100, 18),
)


def _columns(rng: np.random.Generator, length: int) -> Iterator[tuple[str, Values]]:
    """TRL's keys, each with its kind of value: float32 means, shares of a batch, counts and constants."""
    progress = np.arange(1, length + 1) / length

    def noisy(start: float, end: float, noise: float) -> Values:
        trend = start + (end - start) * rng.uniform(0.3, 1) * progress
        return np.abs(trend + noise * rng.standard_normal(length)).astype(np.float32).astype(np.float64)

    def share(start: float, end: float) -> Values:
        return np.minimum(np.round(noisy(start, end, 0.08) * 16) / 16, 1)

    lengths = np.round(noisy(180, 260, 30) * 16) / 16
    yield "loss", np.round(0.02 * rng.standard_normal(length), 4)
    yield "grad_norm", noisy(1.2, 0.8, 0.15)
    yield "learning_rate", rng.choice([1e-6, 3e-6, 5e-6, 1e-5]) * (1 - progress)
    yield "reward", noisy(0.3, 0.9, 0.1)
    yield "reward_std", noisy(0.35, 0.2, 0.04)
    yield "kl", noisy(0.001, 0.05, 0.003)
    yield "completions/mean_length", lengths
    yield "num_tokens", np.cumsum(lengths * 16 + 900)
    yield "rewards/accuracy/mean", share(0.2, 0.8)
    yield "rewards/accuracy/std", noisy(0.4, 0.3, 0.05)
    yield "entropy", noisy(0.9, 0.5, 0.06)
    yield "frac_reward_zero_std", share(0.1, 0.3)
    yield "completions/clipped_ratio", share(0.05, 0.02)
    yield "completions/max_length", np.round(noisy(400, 480, 40))
    yield "completions/min_length", np.round(noisy(50, 70, 12))
    for name in ("region_mean", "high_max", "high_mean", "low_mean", "low_min"):
        yield f"clip_ratio/{name}", np.zeros(length)
    yield "completions/mean_terminated_length", lengths
    yield "completions/max_terminated_length", np.round(noisy(380, 460, 40))
    yield "completions/min_terminated_length", np.round(noisy(50, 70, 12))
    for name in ("max", "mean", "min"):
        yield f"sampling/importance_sampling_ratio/{name}", noisy(1, 1, 0.05)
    for number in range(20):
        yield f"rewards/criterion_{number}/mean", share(0.4, 0.9) if number % 2 else noisy(0.4, 0.9, 0.1)
        yield f"rewards/criterion_{number}/std", noisy(0.3, 0.2, 0.05)


def _texts(columns: dict[str, list]) -> list[str]:
    """Entries as json.dumps(indent=2, sort_keys=True) gives them inside a state, several times quicker."""
    keys = sorted(columns)
    template = "    {\n" + ",\n".join(f'      "{key}": %r' for key in keys) + "\n    }"
    return [template % row for row in zip(*map(columns.__getitem__, keys), strict=True)]


def history_of(shape: Shape, seed: int) -> list[str]:
    """The text of each logging step: its training entry, and its evaluation if it has one."""
    rng = np.random.default_rng(seed)
    steps = np.arange(1, shape.entries + 1) * shape.logging_steps
    axes = {"step": steps, "epoch": steps / (steps[-1] * rng.integers(4, 40) // 8)}
    values = dict(pair for pair, _ in zip(_columns(rng, shape.entries), range(shape.keys), strict=False))
    texts = _texts({key: column.tolist() for key, column in (axes | values).items()})
    if shape.evaluates:
        saved = slice(shape.save_every - 1, None, shape.save_every)
        evaluated = {f"eval_{key}": column * 0.97 for key, column in values.items()}
        evaluated["eval_runtime"] = np.round(rng.uniform(50, 60, shape.entries), 4)
        evaluations = _texts({key: column[saved].tolist() for key, column in (axes | evaluated).items()})
        texts[saved] = [f"{entry},\n{other}" for entry, other in zip(texts[saved], evaluations, strict=True)]
    return texts


def write_state(folder: Path, shape: Shape, history: list[str]) -> None:
    state = {
        "best_metric": None,
        "best_model_checkpoint": None,
        "epoch": len(history) / shape.entries,
        "eval_steps": 500,
        "global_step": len(history) * shape.logging_steps,
        "is_world_process_zero": True,
        "log_history": "HISTORY",
        "logging_steps": shape.logging_steps,
        "max_steps": shape.entries * shape.logging_steps,
        "num_train_epochs": 1,
        "save_steps": shape.save_every * shape.logging_steps,
        "total_flos": 0.0,
        "train_batch_size": 8,
    }
    before, after = json.dumps(state, indent=2).split('"HISTORY"')
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "trainer_state.json").open("w") as file:
        file.writelines([before, "[\n", ",\n".join(history), "\n  ]", after, "\n"])


def _own_name(number: int) -> str:
    """As long as the example's name, so that it can take its place in a pickle."""
    return str(number).zfill(len(EXAMPLE.name))


def _write_arguments(folder: Path, number: int) -> None:
    """A real training_args.bin with an output directory of its own, so that no two runs' are equal."""
    old, new = EXAMPLE.name.encode(), _own_name(number).encode()
    with (
        zipfile.ZipFile(EXAMPLE / "training_args.bin") as example,
        zipfile.ZipFile(folder / "training_args.bin", "w") as copy,
    ):
        for name in example.namelist():
            copy.writestr(name, example.read(name).replace(old, new))


def folder_of(root: Path, number: int) -> Path:
    return root / f"sweep-{number // 100:03}" / f"grpo-{number:05}"


def single_state(root: Path, number: int, shapes: tuple[Shape, ...]) -> None:
    shape = shapes[number % len(shapes)]
    write_state(folder_of(root, number), shape, history_of(shape, number))


def every_checkpoint(root: Path, number: int) -> None:
    shape = GRPO_SHAPES[number % len(GRPO_SHAPES)]
    history = history_of(shape, number)
    for done in {*range(shape.save_every, shape.entries, shape.save_every), shape.entries}:
        checkpoint = folder_of(root, number) / f"checkpoint-{done * shape.logging_steps}"
        write_state(checkpoint, shape, history[:done])


LAB_SHAPE = Shape(500, 20, save_every=500)


def lab_run(root: Path, number: int) -> None:
    """One kept checkpoint, with its arguments, its model's configuration and stand-ins for the weights."""
    checkpoint = folder_of(root, number) / "checkpoint-500"
    write_state(checkpoint, LAB_SHAPE, history_of(LAB_SHAPE, number))
    _write_arguments(checkpoint, number)
    (checkpoint / "config.json").write_bytes((EXAMPLE / "config.json").read_bytes())
    for name in ("model.safetensors", "optimizer.pt", "rng_state.pth", "tokenizer.json"):
        (checkpoint / name).touch()


LONG_SHAPE = Shape(123_000, 20)
SHORT_SHAPE = Shape(100, 20)
SMALL_SHAPE = Shape(20, 10, save_every=20)


def small_run(root: Path, number: int) -> None:
    write_state(folder_of(root, number) / "checkpoint-20", SMALL_SHAPE, history_of(SMALL_SHAPE, number))


TRACKED_SHAPE = Shape(60, 20, save_every=60)
# Of the example's arguments. The Trainer logs about 150, at a file each: too many for 10,000 jobs.
TRACKED_PARAMS = {
    "beta": 0.04,
    "gradient_accumulation_steps": 1,
    "learning_rate": 0.0003,
    "logging_steps": 1,
    "lr_scheduler_type": "cosine",
    "max_steps": 60,
    "num_generations": 8,
    "per_device_train_batch_size": 32,
    "seed": 1,
}
_FIRST_START_MILLISECONDS = 1_700_000_000_000


def tracked_job(root: Path, number: int) -> None:
    """A checkpoint, and the same history in MLflow's file store. Jobs' params differ only in output_dir."""
    history = history_of(TRACKED_SHAPE, number)
    output_dir = f"{EXAMPLE.parent.name}/{_own_name(number)}"
    checkpoint = root / output_dir / f"checkpoint-{TRACKED_SHAPE.entries}"
    write_state(checkpoint, TRACKED_SHAPE, history)
    _write_arguments(checkpoint, number)

    run_id = hashlib.sha256(output_dir.encode()).hexdigest()[:32]
    started = _FIRST_START_MILLISECONDS + 60_000 * number
    files = {f"params/{name}": str(value) for name, value in TRACKED_PARAMS.items()}
    files["params/output_dir"] = output_dir
    for entry in map(json.loads, history):
        step = entry.pop("step")
        for key, value in entry.items():
            name = f"metrics/{key}"
            files[name] = files.get(name, "") + f"{started + 5000 * step} {value} {step}\n"
    files["meta.yaml"] = (
        f"experiment_id: '0'\nlifecycle_stage: active\nrun_id: {run_id}\nrun_name: tracked-{number}\n"
        f"start_time: {started}\nstatus: 3\n"
    )
    for name, text in files.items():
        path = root / "mlruns" / "0" / run_id / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


TREES: dict[str, tuple[int, Callable[[Path, int], None]]] = {
    "grpo": (200, partial(single_state, shapes=GRPO_SHAPES)),
    "huge": (2500, partial(single_state, shapes=GRPO_SHAPES)),
    "checkpoints": (10, every_checkpoint),
    "short": (5000, partial(single_state, shapes=(SHORT_SHAPE,))),
    "lab": (10_000, lab_run),
    "small": (10_000, small_run),
    "many-small": (100_000, small_run),
    "long": (1, partial(single_state, shapes=(LONG_SHAPE,))),
    "gigabyte": (1, partial(single_state, shapes=(Shape(1_230_000, 20),))),
}


def tree(scratch: Path, name: str) -> Path:
    return _written(scratch, name, *TREES[name])


def tracked_tree(scratch: Path, jobs: int) -> Path:
    root = _written(scratch, f"tracked-{jobs}", jobs, tracked_job)
    experiment = root / "mlruns" / "0" / "meta.yaml"
    experiment.write_text("experiment_id: '0'\nlifecycle_stage: active\nname: Default\n")
    return root


def _written(scratch: Path, name: str, runs: int, write: Callable[[Path, int], None]) -> Path:
    """Written on first use, and kept for later runs of the benchmark."""
    root, done = scratch / name, scratch / f"{name}.written"
    if not done.exists():
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(write, root), range(runs), chunksize=max(runs // 50, 1)))
        done.touch()
    return root


def state_bytes(root: Path) -> int:
    return sum(path.stat().st_size for path in root.rglob("trainer_state.json"))
