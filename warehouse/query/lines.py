"""The lines of a chart as plain data: one panel for each metric, and one legend for them all."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import RunlakeError
from ..wording import listed, nearest
from .choices import AXIS_LABELS
from .comparability import comparison_warnings
from .line_choice import Subject, choose_subjects, find_curve, find_curves, runs_to_draw
from .line_points import Band, Curve, Path, Spread, group_means, non_finite_marks, placed_runs, run_paths
from .metric_lookup import Metric
from .narrowing import session_for
from .run_filter import among
from .run_selection import group_runs

if TYPE_CHECKING:
    from .session import Session


class LinesRequest(NamedTuple):
    # Each is a metric, or several with commas between them.
    metrics: Sequence[str]
    patterns: Sequence[str] = ()
    where: str | None = None
    group_by: Sequence[str] = ()
    # One of AXIS_LABELS, or a metric.
    axis: str = "step"
    smoothing: int = 1
    # With one, lines stand for groups.
    spread: Spread | None = None
    limit: int = 10


class Line(NamedTuple):
    path: Path
    # The values as logged, where `path` is one run's and smoothed.
    raw: Path | None = None
    band: Band | None = None
    non_finite_at: Sequence[float] = ()
    # The fewest and the most runs behind a point.
    sizes: tuple[int, int] = (1, 1)


class Entry(NamedTuple):
    """An entry of the legend."""

    subject: Subject
    # What follows the name, such as "n=3". Empty for a run.
    detail: str
    # By key, for the panels in which it has one.
    lines: dict[str, Line]


class Lines(NamedTuple):
    # One for each panel.
    keys: list[str]
    entries: list[Entry]
    x_label: str
    # Whether x is a metric. Points are then in the order of their steps, and x may turn back.
    is_paired: bool
    notes: list[str]
    warnings: list[str]


def read_lines(session: "Session", request: LinesRequest) -> Lines:
    names, notes = runs_to_draw(session, request.patterns, request.where, singly=not request.spread)
    try:
        found = [find_curves(session, wanted, names) for wanted in request.metrics]
        against = None if request.axis in AXIS_LABELS else _axis_metric(session, request.axis, names)
    except RunlakeError as error:
        # A run that was left out may be the one that logs it.
        raise RunlakeError(" ".join([str(error), *notes])) from error
    metrics = list(dict.fromkeys(metric for some in found for metric in some))
    warnings: list[str] = []
    candidates = _candidates(session, request, names, notes, warnings)
    choice = choose_subjects(session, candidates, names, metrics, against, request.limit)
    notes += choice.notes
    if not choice.subjects:
        raise RunlakeError(" ".join(["No run is left to draw.", *notes]))

    session = session_for(session, [run_id for subject in choice.subjects for run_id in subject.run_ids])
    reader = _PanelReader(session, request, choice.subjects, names, notes, warnings)
    axis = against.key if against else request.axis
    curves = [Curve(metric.key, axis, against is not None, request.smoothing) for metric in metrics]
    keys = [curve.key for curve in curves if reader.read(curve, choice.logging[curve.key])]
    if not keys:
        raise RunlakeError(" ".join(reader.gaps) + ("" if axis == "step" else " Try --axis step."))
    if against and against not in metrics:
        reader.marks(against.key, "step", reader.drawn)
    entries = reader.entries()
    if request.spread and not any(line.band for entry in entries for line in entry.lines.values()):
        notes.append("No group has more than one run, so there are no bands. --group-by sets other groups.")
    compared = list(dict.fromkeys([*metrics, against] if against else metrics))
    warnings += reader.gaps + comparison_warnings(session, compared, reader.drawn)
    x_label = against.key if against else _axis_label(session, axis, reader.drawn)
    return Lines(keys, entries, x_label, against is not None, notes, warnings)


def _candidates(
    session: "Session", request: LinesRequest, names: dict[str, str], notes: list[str], warnings: list[str]
) -> list[Subject]:
    if not request.spread:
        return [Subject(name, [run_id]) for run_id, name in names.items()]
    groups = group_runs(session, names, request.group_by)
    notes += groups.notes
    if not groups.members:
        raise RunlakeError(" ".join(["No run is left to draw.", *notes, "They can be drawn without bands."]))
    warnings += groups.warnings
    return [
        Subject(group if request.group_by or len(run_ids) > 1 else names[run_ids[0]], run_ids, group)
        for group, run_ids in groups.members.items()
    ]


def _axis_metric(session: "Session", wanted: str, run_ids: Collection[str]) -> Metric:
    try:
        return find_curve(session, wanted, run_ids)
    except RunlakeError as error:
        near = nearest(wanted, AXIS_LABELS) if wanted else []
        hint = f"Did you mean {near[0]}? " if near and near[0] not in str(error) else ""
        axes = ", ".join(AXIS_LABELS)
        raise RunlakeError(f"The x axis is {axes} or a metric. {hint}{error}") from error


def _axis_label(session: "Session", axis: str, run_ids: Collection[str]) -> str:
    if axis != "step":
        return AXIS_LABELS[axis]
    units = session.rows(f"select distinct step_unit from runs where {among(run_ids)}").rows
    return (
        units[0][0].replace("_", " ") if len(units) == 1 and units[0][0] not in (None, "unknown") else "step"
    )


class _PanelReader:
    """Gathers the lines of one panel after another, and adds to `notes` and `warnings`."""

    def __init__(
        self,
        session: "Session",
        request: LinesRequest,
        subjects: Sequence[Subject],
        names: dict[str, str],
        notes: list[str],
        warnings: list[str],
    ) -> None:
        self._session, self._request, self._subjects = session, request, subjects
        self._names, self._notes, self._warnings = names, notes, warnings
        # For each subject, its lines by variant and key. The variant is empty unless it splits a group.
        self._lines: list[dict[str, dict[str, Line]]] = [{} for _ in subjects]
        self.drawn: set[str] = set()
        # Which runs a panel lacks although they log its metric.
        self.gaps: list[str] = []

    def read(self, curve: Curve, logging: Collection[str]) -> bool:
        """Whether the panel has any line."""
        run_ids = [run_id for subject in self._subjects for run_id in subject.run_ids if run_id in logging]
        if not run_ids:
            self.gaps.append(f"None of the runs that are drawn has {curve.key}, so it has no panel.")
            return False
        marks = self.marks(curve.key, "step" if curve.is_paired else curve.axis, run_ids)
        placed = self._placed(curve, run_ids)
        members = [[run_id for run_id in one.run_ids if run_id in placed] for one in self._subjects]

        alone = {own[0]: place for place, own in enumerate(members) if len(own) == 1}
        raw = run_paths(self._session, curve._replace(smoothing=1), alone) if curve.smoothing > 1 else {}
        for run_id, path in run_paths(self._session, curve, alone).items():
            at = [] if curve.is_paired else marks.get(run_id, [])
            line = Line(path, raw.get(run_id), non_finite_at=at)
            self._lines[alone[run_id]].setdefault("", {})[curve.key] = line

        groups = {place: own for place, own in enumerate(members) if len(own) > 1}
        agreeing = []
        for place, means in group_means(self._session, curve, groups, self._request.spread or "std").items():
            for mean in means:
                variant = (mean.variant or "variant not known") if len(means) > 1 else ""
                line = Line(mean.path, band=mean.band, sizes=mean.sizes)
                self._lines[place].setdefault(variant, {})[curve.key] = line
                if self._request.spread == "ci" and mean.ends_without_spread:
                    agreeing.append(self._subjects[place].name)
        if agreeing:
            self._warnings.append(
                f"Every run ends at the same {curve.key} in {listed(agreeing, 3)}, so the band has no width "
                "there. That is no certainty: the metric may be coarse or at its limit."
            )
        return any(curve.key in lines for own in self._lines for lines in own.values())

    def marks(self, key: str, axis: str, run_ids: Collection[str]) -> dict[str, list[float]]:
        """Where each run was NaN or infinite, of which it warns."""
        marks = non_finite_marks(self._session, key, axis, run_ids)
        if firsts := [
            f"{name} (first at step {marks[run_id][0].step:,})"
            for run_id, name in self._names.items()
            if run_id in marks
        ]:
            self._warnings.append(f"{key} has NaN or infinite values in {listed(firsts)}.")
        return {run_id: [mark.x for mark in own if mark.x is not None] for run_id, own in marks.items()}

    def entries(self) -> list[Entry]:
        entries = []
        for subject, variants in zip(self._subjects, self._lines, strict=True):
            is_group = subject.group and (self._request.group_by or subject.name != self._name_of(subject))
            for variant, lines in variants.items():
                fewest, *_, most = sorted(size for line in lines.values() for size in line.sizes)
                size = f"n={most}" if fewest == most else f"n={fewest} to {most}"
                detail = ", ".join(filter(None, (size, variant))) if is_group else ""
                entries.append(Entry(subject, detail, lines))
        return entries

    def _name_of(self, subject: Subject) -> str:
        return self._names[subject.run_ids[0]]

    def _placed(self, curve: Curve, run_ids: Sequence[str]) -> dict[str, bool]:
        placed = placed_runs(self._session, curve, run_ids)
        self.drawn.update(placed)
        if missing := [self._names[run_id] for run_id in run_ids if run_id not in placed]:
            where = f"within the steps of {curve.axis}" if curve.is_paired else f"on the {curve.axis} axis"
            self.gaps.append(f"{curve.key} has no finite value {where} in {listed(missing)}.")
        if filled := [self._names[run_id] for run_id in run_ids if placed.get(run_id)]:
            self._notes.append(
                f"{curve.key} and {curve.axis} are logged at different steps in {listed(filled, 3)}. "
                "The one with more points is interpolated to the steps of the other."
            )
        return placed
