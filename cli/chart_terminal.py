"""A chart as text."""

import shutil

import click
import plotext

from .chart import Chart, Path
from .terminal import printable

# The nearest to the report's palette among the 256 colours, and legible on light and dark.
_COLORS = (33, 208, 71, 167, 139, 73, 178, 137, 211, 244)
_SYMBOLS = "*o+#@%=&~^"
_TICKS = 6


def text(chart: Chart, colored: bool) -> str:
    """Without colour, as in a pipe or a CI log, each line has a symbol of its own."""
    size = shutil.get_terminal_size((100, 30))
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("simple")
    figure.plot_size(max(size.columns, 40), min(max(size.lines - len(chart.lines) - 4, 14), 28))
    legend = []
    for position, line in enumerate(chart.lines):
        shade = _COLORS[position % len(_COLORS)]
        symbol = _SYMBOLS[position % len(_SYMBOLS)]
        in_dots = len(chart.lines) == 1 or (colored and position < len(_COLORS))
        edges = [Path(line.band.x, line.band.low), Path(line.band.x, line.band.high)] if line.band else []
        for edge in edges:
            _draw(edge, "·", shade, chart.log, joined=False)
        _draw(line.path, "braille" if in_dots else symbol, shade, chart.log, joined=True)
        legend.append(f"{click.style('⠒⠒' if in_dots else symbol * 2, fg=shade)} {printable(line.label)}")
    if chart.log:
        figure.ruler("y").scale("log")
    figure.ruler("x").ticks(*_x_ticks(chart))
    figure.label(printable(chart.x_label))
    drawn = figure.build().string(colorless=not colored).rstrip("\n")
    return "\n".join([click.style(printable(chart.title), bold=True), drawn, *legend])


def _draw(path: Path, symbol: str, shade: int, log: bool, joined: bool) -> None:
    points = [(x, y) for x, y in zip(*path, strict=True) if y > 0 or not log]
    if points:
        marker = plotext.marker(symbol, pixel=plotext.pixel(shade))
        signal = plotext.figure.signal(*map(list, zip(*points, strict=True)), marker=marker)
        plotext.figure.draw(signal.lines(joined))


def _x_ticks(chart: Chart) -> tuple[list[float], list[str]]:
    """plotext would label an axis of steps 1.0, 550.8, 1100.7."""
    logged = [x for line in chart.lines for x in line.path.x]
    low, high = min(logged), max(logged)
    ticks = {low + (high - low) * part / (_TICKS - 1) for part in range(_TICKS)}
    whole = high - low >= 100 or all(x == round(x) for x in logged)
    at = sorted({round(tick) for tick in ticks} if whole else ticks)
    return list(map(float, at)), [f"{tick:,}" if whole else f"{tick:.3g}" for tick in at]
