"""A chart apart from where it is drawn."""

from collections.abc import Sequence
from typing import NamedTuple

from ...warehouse.errors import RunlakeError
from ...warehouse.query.line_points import Band, Path
from ...warehouse.query.lines import Line, Lines, LinesRequest
from ...warehouse.wording import counted, listed
from .legend import legend_labels

# A diverged run can come close to the largest double, where the arithmetic of an axis overflows.
_LARGEST = 1e100
_SPREADS = {"std": "mean ± standard deviation", "ci": "mean and 95% interval"}


class Look(NamedTuple):
    """What the user asked of a chart's appearance. None leaves it to the chart."""

    log: bool = False
    title: str | None = None
    x_label: str | None = None
    y_labels: Sequence[str] = ()
    labels: Sequence[str] = ()
    legend: str | None = None
    # In inches.
    size: tuple[float, float] | None = None


class Style(NamedTuple):
    """An entry of the legend."""

    label: str
    # Numbers the runs or groups, each of which has one colour.
    shade: int
    # Numbers the entries of a group that variants split.
    part: int = 0


class Panel(NamedTuple):
    y_label: str
    # By place in the legend.
    lines: dict[int, Line]


class Chart(NamedTuple):
    panels: list[Panel]
    styles: list[Style]
    x_label: str
    look: Look = Look()
    # How the lines were smoothed and averaged.
    method: str = ""
    is_paired: bool = False

    def is_scatter(self, line: Line) -> bool:
        """One run's logged values against a metric jump about, so a line through them would hide them."""
        return self.is_paired and line.raw is None and line.band is None


def chart_of(found: Lines, request: LinesRequest, look: Look) -> tuple[Chart, list[str]]:
    """The chart, and notes on what it cannot show."""
    if len(look.y_labels) > len(found.keys):
        raise RunlakeError(
            f"There are {len(look.y_labels)} --ylabel for {counted(len(found.keys), 'panel')}: "
            f"{listed(found.keys)}. Give at most one for each, in that order."
        )
    labels = legend_labels(found.entries, look.labels)
    shades = list(dict.fromkeys(entry.subject.name for entry in found.entries))
    owners = [shades.index(entry.subject.name) for entry in found.entries]
    styles = [Style(labels[place], shade, place - owners.index(shade)) for place, shade in enumerate(owners)]
    panels, notes = [], []
    for key, y_label in zip(found.keys, [*look.y_labels, *found.keys[len(look.y_labels) :]], strict=True):
        lines = {place: entry.lines[key] for place, entry in enumerate(found.entries) if key in entry.lines}
        capped = {place: _capped_line(line) for place, line in lines.items()}
        if huge := [labels[place] for place in lines if capped[place].path != lines[place].path]:
            notes.append(f"Values beyond ±{_LARGEST:g} are drawn there, in {listed(huge, 3)}.")
        if look.log and all(max(line.path.y) <= 0 for line in lines.values()):
            raise RunlakeError(f"{key} is never above zero, so it has no logarithm. Leave out --log.")
        if look.log and (cut := [labels[place] for place, line in lines.items() if min(line.path.y) <= 0]):
            notes.append(f"A logarithmic axis leaves out the values of zero or less in {listed(cut, 3)}.")
        panels.append(Panel(y_label, capped))

    method = [f"smoothed over {request.smoothing} points"] if request.smoothing > 1 else []
    if request.spread and any(line.band for panel in panels for line in panel.lines.values()):
        method.append(_SPREADS[request.spread])
    x_label = found.x_label if look.x_label is None else look.x_label
    chart = Chart(panels, styles, x_label, look, ", ".join(method), found.is_paired)
    return chart, list(dict.fromkeys(notes))


def _capped_line(line: Line) -> Line:
    return line._replace(
        path=Path(*map(_capped, line.path)),
        raw=line.raw and Path(*map(_capped, line.raw)),
        band=line.band and Band(*map(_capped, line.band)),
    )


def _capped(values: Sequence[float]) -> list[float]:
    return [max(-_LARGEST, min(value, _LARGEST)) for value in values]
