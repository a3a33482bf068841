"""A chart as text."""

import math
import shutil
import string
from collections.abc import Sequence
from typing import NamedTuple

import click
import plotext

from ...warehouse.markup import printable
from ...warehouse.query.line_points import Path
from .chart import Chart, Panel, Style

# The nearest to the report's palette among the 256 colours, and legible on light and dark.
_COLORS = (33, 208, 71, 167, 139, 73, 178, 137, 211, 244)
_SYMBOLS = "*o+#@%=&~^" + string.ascii_uppercase + string.ascii_lowercase.replace("o", "")
_DOTS = "braille"
_MOST_TICKS = 7


class _Stroke(NamedTuple):
    path: Path
    symbol: str
    place: int
    is_joined: bool


class _Scale(NamedTuple):
    """An axis from 0 to 1. Left to itself, plotext labels steps 1.0, 550.8, 1100.7 and loses tiny values."""

    low: float
    high: float
    log: bool
    whole: bool

    @classmethod
    def of(cls, values: Sequence[float], log: bool = False) -> "_Scale":
        placed = [math.log10(value) for value in values if value > 0] if log else values
        return cls(min(placed), max(placed), log, not log and all(value.is_integer() for value in values))

    @property
    def flat(self) -> bool:
        return math.isclose(self.low, self.high, abs_tol=1e-305)

    def place(self, value: float) -> float:
        if self.flat:
            return 0.5
        return ((math.log10(value) if self.log else value) - self.low) / (self.high - self.low)

    def ticks(self) -> tuple[list[float], list[str]]:
        low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
        if self.flat:
            at = [high]
        elif self.log and self.high - self.low >= 2:
            at = [10**power for power in _round_numbers(self.low, self.high, whole=True)]
        else:
            at = _round_numbers(low, high, self.whole)
        return list(map(self.place, at)), [f"{tick:,.10g}" for tick in at]


def text(chart: Chart, colored: bool) -> str:
    """Draws one panel above the other. Without colour, as in a pipe, each line has a symbol of its own."""
    symbols = [
        _DOTS
        if len(chart.styles) == 1 or (colored and style.shade < len(_COLORS) and not style.part)
        else _SYMBOLS[place % len(_SYMBOLS)]
        for place, style in enumerate(chart.styles)
    ]
    legend = [
        f"{click.style('⠒⠒' if symbol == _DOTS else symbol * 2, fg=_color(style))} {printable(style.label)}"
        for symbol, style in zip(symbols, chart.styles, strict=True)
        if chart.look.legend != "none"
    ]
    screen = shutil.get_terminal_size((100, 30))
    room = (screen.lines - len(legend) - 3) // len(chart.panels) - 1
    size = max(screen.columns, 40), min(max(room, 14), 28)
    lines = [line for panel in chart.panels for line in panel.lines.values()]
    across = _Scale.of([x for line in lines for x in line.path.x])

    parts = [click.style(printable(chart.look.title), bold=True)] if chart.look.title else []
    for panel in chart.panels:
        heading = ", ".join(filter(None, (panel.y_label, chart.method)))
        parts.append(click.style(printable(heading), bold=True))
        parts.append(_panel_text(chart, panel, symbols, across, size, colored))
    return "\n".join([*parts, *legend])


def _panel_text(
    chart: Chart, panel: Panel, symbols: Sequence[str], across: _Scale, size: tuple[int, int], colored: bool
) -> str:
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("simple")
    figure.plot_size(*size)

    strokes: list[_Stroke] = []
    for place, line in panel.lines.items():
        if band := line.band:
            strokes[:0] = [_Stroke(Path(band.x, edge), "·", place, False) for edge in (band.low, band.high)]
        is_scatter = chart.is_scatter(line)
        # One dot of braille is too faint to stand for a point.
        symbol = "•" if is_scatter and symbols[place] == _DOTS else symbols[place]
        strokes.append(_Stroke(line.path, symbol, place, not is_scatter))

    up = _Scale.of([y for stroke in strokes for y in stroke.path.y], chart.look.log)
    for path, symbol, place, is_joined in strokes:
        if points := [
            (across.place(x), up.place(y)) for x, y in zip(*path, strict=True) if y > 0 or not up.log
        ]:
            marker = plotext.marker(symbol, pixel=plotext.pixel(_color(chart.styles[place])))
            signal = figure.signal(*map(list, zip(*points, strict=True)), marker=marker)
            figure.draw(signal.lines(is_joined))
    for axis, scale in (("x", across), ("y", up)):
        figure.ruler(axis).lim(0, 1).ticks(*scale.ticks())
    figure.label(printable(chart.x_label))
    return figure.build().string(colorless=not colored).rstrip("\n")


def _color(style: Style) -> int:
    return _COLORS[style.shade % len(_COLORS)]


def _round_numbers(low: float, high: float, whole: bool) -> list[float]:
    least = max((high - low) / _MOST_TICKS, 1 if whole else 1e-306)
    unit = 10.0 ** math.floor(math.log10(least))
    gap = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    return [gap * count for count in range(math.ceil(low / gap), math.floor(high / gap) + 1)]
