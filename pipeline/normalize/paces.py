"""The rhythm of an unfinished run's latest launch, by the times in its logs."""

import numpy as np
import polars as pl

from ..alerts.activity import Activity
from ..identity.durations import elapsed_by_step, has_own_clock
from ..identity.logs import RunLog
from ..identity.runs import Run

# Completions grow and machines change, so only the latest steps tell the pace.
_RECENT_ENTRIES = 100
# Buffers may keep a log this many entries behind the run's others.
_LAG_ENTRIES = 10
# What an evaluation is taken to last before the run has made one.
_FIRST_EVALUATION_SECONDS = 3600.0


def activity_of(run: Run) -> Activity | None:
    if run.status != "unfinished":
        return None
    launch = max(log.through for log in run.logs)
    logs = [log for log in run.logs if log.through == launch]
    current = [log for log in logs if _keeps_up(log, run)] or logs
    # A state changes only at checkpoints, but their times tell more than a log with no clock.
    lead = max(
        current,
        key=lambda log: (log.is_timed, log.outline.has_elapsed, log.is_state, log.outline.ended or 0),
    )
    interval, pause, step_seconds = _rhythm(lead)
    pauses = [pause, _longest_evaluation(run), _FIRST_EVALUATION_SECONDS * _awaits_evaluation(run, lead)]
    captures = [log.facts for log in logs if log.facts.last_line]
    return Activity(
        run.run_id,
        lead.log_id,
        run.steps_done,
        round(lead.outline.ended * 1e6) if lead.is_timed and lead.outline.ended else None,
        None if lead.is_state else interval,
        max(pauses),
        step_seconds,
        max(captures, key=lambda facts: facts.last_written).last_line if captures else None,
        interval is not None and not lead.is_state,
    )


def _keeps_up(log: RunLog, run: Run) -> bool:
    is_near = log.outline.last_step + _LAG_ENTRIES * _stride(log) >= (run.reached or 0)
    return log.outline.trains and not log.shifted and (is_near or log.is_state)


def _stride(log: RunLog) -> float:
    """Steps from one entry to the next."""
    outline = log.outline
    return max((outline.last_step - outline.first_step) / max(outline.training_entries - 1, 1), 1)


def _rhythm(log: RunLog) -> tuple[float | None, float, float | None]:
    """The usual seconds between entries, the longest pause that may come again, and seconds for a step."""
    if log.is_timed:
        rows = log.points.rows.select("series", "step", seconds=pl.col("wall_time") / 1e6).drop_nulls()
        is_training = np.array([one.split == "train" for one in log.points.series])[rows["series"].to_numpy()]
    elif has_own_clock(log):
        rows = elapsed_by_step(log)
        is_training = np.ones(len(rows), bool)
    else:
        return None, 0.0, None
    times = rows["seconds"].to_numpy()
    steps, first = np.unique(rows["step"].to_numpy()[is_training], return_index=True)
    gaps, strides = np.diff(times[is_training][first]), np.diff(steps.astype(float))
    gaps, strides = gaps[gaps >= 0], strides[gaps >= 0]
    recent = gaps[-_RECENT_ENTRIES:]
    if not recent.any():
        return None, 0.0, None
    # The one longest may be a wait in a queue, unless an evaluation ended it.
    pause = np.sort(gaps)[-2] if len(gaps) > 1 else 0.0
    if not is_training.all():
        order = np.lexsort((is_training, times))
        pause = np.diff(times[order])[~is_training[order][1:]].max(initial=pause)
    interval = np.median(recent[recent > 0])
    step_seconds = np.minimum(recent, max(pause, interval)).sum() / strides[-_RECENT_ENTRIES:].sum()
    return float(interval), float(pause), float(step_seconds)


def _longest_evaluation(run: Run) -> float:
    """Of all evaluation sets at one step together."""
    longest = 0.0
    for log in run.logs:
        own = {one for one in log.points.series if one.split == "eval" and one.raw_key.endswith("runtime")}
        if own:
            rows = log.points.rows.filter(log.points.where(own.__contains__), pl.col("value").is_finite())
            at_step = np.unique(rows["step"].to_numpy(), return_inverse=True)[1]
            longest = np.bincount(at_step, rows["value"].to_numpy()).max(initial=longest)
    return float(longest)


def _awaits_evaluation(run: Run, lead: RunLog) -> bool:
    """Whether a Trainer's first evaluation is due before its next entry."""

    def number(name: str) -> float:
        return (run.params[name].number or 0) if name in run.params else 0

    if any(one.split == "eval" for log in run.logs for one in log.points.series):
        return False
    strategy, planned = (
        run.param("eval_strategy") or run.param("evaluation_strategy"),
        run.declared("steps_planned") or 0,
    )
    if strategy == "steps":
        due = number("eval_steps") * (planned if number("eval_steps") < 1 else 1)
    else:
        due = planned / max(number("num_train_epochs"), 1) if strategy == "epoch" else 0
    return 0 < due <= lead.outline.last_step + _stride(lead)
