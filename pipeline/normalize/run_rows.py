"""The rows that describe runs, their logs and their launches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.storage.parquet import Row
from ...warehouse.tables import ANNOTATIONS, HISTORIES, LAUNCHES, LOGS, PARAMS
from ..identity.logs import RESULTS, RunLog
from ..identity.params import path_params
from ..identity.resolve import entry_shifts
from ..identity.runs import Run
from ..identity.stored import memory_of
from ..names.models import model_of
from ..names.rules import UserRules
from ..points import LATEST_TIME, of_key
from ..sources.files import name_of, parent_of
from .paces import activity_of


def described_tables(runs: Sequence[Run], rules: UserRules) -> dict[str, pa.Table]:
    """The sharded tables that hold no points. A forgotten run is only in the private one."""
    histories, logs, launches, params, annotations = [], [], [], [], []
    for run in runs:
        run_id, shifts = run.run_id, entry_shifts(run)
        histories += [
            (run_id, *log.summary()[1:], log.outline.curve, memory_of(log, run, shifts[log]))
            for log in run.logs
        ]
        if run.is_forgotten:
            continue
        logs += [_log_row(log, run) for log in run.logs]
        launches += [
            (run_id, *steps, microseconds(began), microseconds(ended), seconds, cause, gpus)
            for *steps, began, ended, seconds, cause, gpus in run.launches()
        ]
        own = run.params | path_params(run.placed.path, rules.path_patterns)
        params += [(run_id, name, *param) for name, param in own.items()]
        annotations += _annotations(run, shifts)
    tables = {HISTORIES: histories, LOGS: logs, LAUNCHES: launches, PARAMS: params, ANNOTATIONS: annotations}
    return {table.name: parquet.from_tuples(table, rows) for table, rows in tables.items()}


def run_row(run: Run, best_metric: str | None) -> Row:
    logs, placed = run.logs, run.placed
    ended = [log.outline.ended for log in logs if log.outline.ended is not None]
    own = [log for log in logs if log.format != RESULTS] or logs
    return {
        "run_id": run.run_id,
        "name": placed.facts.name,
        "experiment": placed.facts.experiment or name_of(parent_of(placed.path)),
        "path": placed.path,
        "owner": placed.facts.owner,
        "format": own[0].format,
        "trainer": run.trainer,
        "model": model_of({name: param.text for name, param in run.params.items()}),
        "status": run.status,
        "step_unit": next(filter(None, (log.facts.step_unit for log in logs if not log.repeats)), None),
        "steps_done": run.steps_done,
        "steps_planned": run.declared("steps_planned"),
        "best_step": run.declared("best_step"),
        "best_metric": best_metric,
        "best_value": run.declared("best_value"),
        "fork_step": run.declared("fork_step"),
        "started_at": microseconds(
            run.began or run.declared("started_at") or min(log.facts.first_written for log in logs)
        ),
        "last_activity_at": microseconds(max(ended or (log.facts.last_written for log in logs))),
        "activity": activity_of(run),
    }


def best_metrics(runs: Sequence[Run], points: pl.DataFrame, keys: pl.DataFrame) -> dict[int, str]:
    """By a run's position. The arguments name the metric, or else the value gives it away."""
    steps, values = ([run.declared(name) for run in runs] for name in ("best_step", "best_value"))
    if all(one is None for one in steps + values):
        return {}
    keys = keys.with_columns(
        best_step=pl.Series(steps, dtype=pl.Int64)[keys["run"]],
        best_value=pl.Series(values, dtype=pl.Float64)[keys["run"]],
        declared=pl.Series([run.param("metric_for_best_model") for run in runs], dtype=pl.String)[
            keys["run"]
        ],
    )
    is_judged = (pl.col("split") == "eval") & pl.any_horizontal(
        pl.col("best_step", "best_value").is_not_null()
    )
    raw_key, declared = pl.col("raw_key"), pl.col("declared")
    named = keys.filter(is_judged, (raw_key == declared) | (raw_key == "eval_" + declared))
    is_best_step = pl.col("step").eq_missing(of_key(keys["best_step"]))
    evaluations = (keys["split"] == "eval").gather(points["key"]).arg_true()
    matching = (
        points.select("key", "step", "value")[evaluations]
        .filter(pl.col("value") == of_key(keys["best_value"]))
        .select(of_key(keys["run"]), of_key(keys["metric"]), at_best=is_best_step)
        .filter(pl.col("at_best") == pl.col("at_best").any().over("run"))
    )
    found: dict[int, set[str]] = defaultdict(set)
    for run, metric, _ in matching.iter_rows():
        found[run].add(metric)
    for names in found.values():
        # The reward of a run with one reward function is logged under both names.
        if "reward" in names and all(name.startswith("reward") for name in names):
            names &= {"reward"}
    by_value = {run: names.pop() for run, names in found.items() if len(names) == 1}
    return by_value | dict(named.select("run", "metric").reverse().iter_rows())


def microseconds(seconds: float | None) -> int | None:
    return round(seconds * 1e6) if seconds is not None and abs(seconds) < LATEST_TIME else None


def _log_row(log: RunLog, run: Run) -> tuple:
    steps = (log.outline.first_step, log.outline.last_step) if len(log.points) else (None, None)
    reason = "results beside it" if log.format == RESULTS else log.joined_because
    is_first = log is run.logs[0]
    return (
        log.log_id,
        run.run_id,
        log.launch,
        log.format,
        log.file,
        *steps,
        None if is_first else reason,
        *log.near,
    )


def _annotations(run: Run, shifts: dict[RunLog, int]) -> Iterator[tuple]:
    """What a better log of the run has said already is not repeated."""
    said: set[tuple[int, str]] = set()
    for log in run.logs:
        for step, entry, raw_key, text in log.notes:
            if (step, text) not in said:
                yield run.run_id, step, entry + shifts[log], raw_key, text, log.log_id
        said.update((note.step, note.json) for note in log.notes)
