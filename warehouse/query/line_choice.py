"""Which metrics, runs and groups a chart shows."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import RunlakeError
from ..wording import counted, listed
from .metric_lookup import Metric, resolve_metric
from .run_filter import among
from .run_selection import Taken, take_runs

if TYPE_CHECKING:
    from .session import Session


class Subject(NamedTuple):
    """What a line stands for, in every panel: a run or a group."""

    name: str
    run_ids: list[str]
    # Set also where a seed group has one run, and goes by that run's name.
    group: str | None = None


class Choice(NamedTuple):
    subjects: list[Subject]
    # By key, the runs that have that curve.
    logging: dict[str, set[str]]
    notes: list[str]


def runs_to_draw(session: "Session", patterns: Sequence[str], where: str | None, singly: bool) -> Taken:
    """`take_runs`, but never empty."""
    taken = take_runs(session, patterns, where, singly)
    if taken.names:
        return taken
    fix = "Give a run's full name to draw it anyway" + ("." if singly else ", without bands.")
    raise RunlakeError(" ".join(["No run is left to draw.", *taken.notes, fix]))


def find_curve(session: "Session", wanted: str, run_ids: Collection[str]) -> Metric:
    metric = resolve_metric(session, wanted, run_ids)
    if metric.split == "summary":
        raise RunlakeError(f"{wanted} is a closing figure, not a curve. `runlake top` ranks by it.")
    return metric


def find_curves(session: "Session", wanted: str, run_ids: Collection[str]) -> list[Metric]:
    """The curves that a name means: the one that is called so, else those between its commas."""
    try:
        return [find_curve(session, wanted, run_ids)]
    except RunlakeError:
        parts = [part.strip() for part in wanted.split(",") if part.strip()]
        whole = "from series where ends_with(_curve_key(split, dataset, metric), '/' || ?) limit 1"
        if "," not in wanted or not parts or session.rows(whole, [wanted]).rows:
            raise
    return [find_curve(session, part, run_ids) for part in parts]


def choose_subjects(
    session: "Session",
    candidates: Sequence[Subject],
    names: dict[str, str],
    metrics: Sequence[Metric],
    against: Metric | None,
    limit: int,
) -> Choice:
    """The candidates that have something to draw, in their order. Over `limit`, the best of them."""
    run_ids = [run_id for subject in candidates for run_id in subject.run_ids]
    logging, notes = {}, []
    for metric in dict.fromkeys([*metrics, against] if against else metrics):
        rows = session.rows(f"select run_id from series where {metric.condition} and {among(run_ids)}").rows
        logging[metric.key] = {run_id for (run_id,) in rows}
        if lacking := [names[run_id] for run_id in run_ids if run_id not in logging[metric.key]]:
            notes.append(f"No {metric.key} curve in {listed(lacking, 3)}.")
    drawable = set().union(*(logging[metric.key] for metric in metrics))
    if against:
        drawable &= logging[against.key]
    subjects = [
        subject._replace(run_ids=own)
        for subject in candidates
        if (own := [run_id for run_id in subject.run_ids if run_id in drawable])
    ]
    if len(subjects) > limit:
        notes.append(
            f"Drew {limit:,} of {counted(len(subjects), 'line')}: the best ranked, then the latest. "
            "Name runs, or use --where or --limit."
        )
        standing = {
            run_id: (sum(run_id not in own for own in logging.values()), place)
            for place, run_id in enumerate(_best_first(session, metrics[0], drawable))
        }
        by_standing = sorted(subjects, key=lambda subject: min(map(standing.__getitem__, subject.run_ids)))
        kept = {subject.run_ids[0] for subject in by_standing[:limit]}
        subjects = [subject for subject in subjects if subject.run_ids[0] in kept]
    return Choice(subjects, logging, notes)


def _best_first(session: "Session", metric: Metric, run_ids: Collection[str]) -> list[str]:
    rows = session.rows(
        f"select run_id from runs left join (from leaderboard where {metric.condition}) as board "
        f"using (run_id) where {among(run_ids)} order by board.rank, last_activity_at desc, runs.name"
    ).rows
    return [run_id for (run_id,) in rows]
