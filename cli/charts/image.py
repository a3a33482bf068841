"""A chart as PNG, SVG or PDF."""

import io
import math
import re
import textwrap
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from ...ui.chart_style import PALETTE
from ...warehouse.markup import printable
from ...warehouse.query.lines import Line
from ..terminal import warn
from .chart import Chart, Panel, Style
from .legend import INSIDE

_DASHES = ("-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1.5, 1, 1.5, 1, 1.5)))
# A line of so few points also gets a dot on each.
_FEW_POINTS = 15
# So many dots are drawn fainter.
_CROWD = 300
_MOST_BARS = 30
# In inches: a chart of one panel, and each panel of several, without the legend.
_ALONE = (7.0, 4.2)
_AMONG_OTHERS = (3.9, 2.9)
_STYLE = {
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # TrueType. Publishers refuse Type 3, the default.
    "pdf.use14corefonts": False,
    "savefig.bbox": "standard",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "grid.color": "#e6e8ec",
    "lines.linewidth": 1.4,
    "legend.fontsize": "small",
}


def image(chart: Chart, kind: str) -> bytes:
    content = io.BytesIO()
    # A size is given for print, where a figure's text is smaller than the paper's.
    style: Any = _STYLE | {"font.size": 8 if chart.look.size else 10}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = _figure(chart)
        figure.savefig(content, format=kind, dpi=300 if chart.look.size else 150)
        is_cut = _is_cut(figure)
    said = " ".join(str(warning.message) for warning in caught)
    if kind != "svg" and "missing from font" in said:
        warn("The font lacks some characters of these names. An SVG file leaves them to the viewer's fonts.")
    if is_cut or "collapsed to zero" in said:
        warn("The text does not fit. Give a larger --size, shorter labels or another --legend.")
    return content.getvalue()


def _figure(chart: Chart) -> Figure:
    count = len(chart.panels)
    rows, columns = _grid(count, chart.look.size)
    each = _ALONE if count == 1 else _AMONG_OTHERS
    width, height = chart.look.size or (each[0] * columns, each[1] * rows)
    figure = Figure(figsize=(width, height), layout=ConstrainedLayoutEngine(wspace=0.05, hspace=0.05))
    for place, panel in enumerate(chart.panels):
        shared = figure.axes[0] if place else None
        axes = figure.add_subplot(rows, columns, place + 1, sharex=shared)
        _draw_panel(axes, chart, panel)
        axes.set_ylabel(_wrapped(panel.y_label, height / rows - 0.4))
        if place + columns >= count:
            axes.set_xlabel(_wrapped(chart.x_label, width / columns - 0.4))
    figure.align_ylabels()
    if title := chart.method if chart.look.title is None else chart.look.title:
        size = "medium" if chart.look.title is None else "large"
        above = figure.axes[0].set_title if count == 1 else figure.suptitle
        above(_wrapped(title, (width - 0.5) / 1.2), fontsize=size)
    _add_legend(figure, chart)
    return figure


def _grid(count: int, size: tuple[float, float] | None) -> tuple[int, int]:
    """Rows and columns: up to three panels in a row, or what suits the size that was asked for."""
    shapes = [(math.ceil(count / columns), columns) for columns in range(1, count + 1)]
    if size is None:
        return shapes[min(count, 2 if count == 4 else 3) - 1]
    return max(shapes, key=lambda shape: min(size[0] / shape[1] / 1.2, size[1] / shape[0]))


def _draw_panel(axes: Axes, chart: Chart, panel: Panel) -> None:
    for place, line in panel.lines.items():
        _draw_line(axes, chart, line, chart.styles[place])
    if chart.look.log:
        axes.set_yscale("log", nonpositive="mask")
        # The default labels of a logarithmic axis are written as mathematics, which is switched off.
        axes.yaxis.set_major_formatter("{x:g}")
        low, high = axes.get_ylim()
        axes.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
    across = [x for other in chart.panels for line in other.lines.values() for x in line.path.x]
    whole = all(x.is_integer() for x in across)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))
    if 1e4 <= max(across) < 1e15:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_line(axes: Axes, chart: Chart, line: Line, style: Style) -> None:
    stroke = _stroke(style)
    shade = stroke["color"]
    if line.raw and chart.is_paired:
        axes.plot(*line.raw, ".", color=shade, alpha=0.2, markersize=4, markeredgewidth=0, zorder=1)
    elif line.raw:
        axes.plot(*line.raw, color=shade, alpha=0.18, linewidth=0.7, zorder=1)
    if line.band and (chart.is_paired or len(line.band.x) == 1):
        # A filled band would fold over itself where x turns back, and at one point it would not show.
        every = math.ceil(len(line.band.x) / _MOST_BARS)
        x, low, high = (values[::-every] for values in line.band)
        axes.vlines(x, low, high, color=shade, alpha=0.4, linewidth=1)
    elif line.band:
        axes.fill_between(*line.band, color=shade, alpha=0.18, linewidth=0)

    is_short = len(line.path.x) <= _FEW_POINTS
    if chart.is_scatter(line) and is_short:
        axes.plot(*line.path, **stroke, linewidth=0.6, marker="o", markersize=4)
    elif chart.is_scatter(line):
        alpha = 0.75 if len(line.path.x) <= _CROWD else 0.3
        axes.plot(*line.path, "o", color=shade, alpha=alpha, markersize=3.5, markeredgewidth=0)
    else:
        axes.plot(*line.path, **stroke, marker="o" if is_short else "", markersize=3)
    if chart.is_paired:
        # The last step, which shows the way that the run went.
        axes.plot(line.path.x[-1], line.path.y[-1], "D", color=shade, markersize=6, mec="white", zorder=3)
    if at := line.non_finite_at:
        axes.plot(at, [0.98] * len(at), "x", color=shade, markersize=5, transform=axes.get_xaxis_transform())


def _stroke(style: Style) -> dict[str, Any]:
    turn, shade = divmod(style.shade, len(PALETTE))
    return {"color": PALETTE[shade], "linestyle": _DASHES[(turn + style.part) % len(_DASHES)]}


def _add_legend(figure: Figure, chart: Chart) -> None:
    """Without a size, the figure grows to hold a legend beside or below its panels."""
    size = chart.look.size
    position = chart.look.legend or ("below" if size or len(chart.panels) > 1 else "right")
    handles = [Line2D([], [], **_stroke(style)) for style in chart.styles]
    # Labels that are passed in are shown even if they start with an underscore.
    labels = [printable(style.label) for style in chart.styles]
    if position == "none":
        return
    if position in INSIDE:
        place: Any = position.replace("-", " ")
        figure.axes[0].legend(handles, labels, loc=place, edgecolor="none", framealpha=0.85)
        return

    def add(columns: int) -> tuple[Legend, float, float]:
        place: Any = "outside right upper" if position == "right" else "outside lower center"
        legend = figure.legend(handles, labels, loc=place, ncols=columns, frameon=False)
        box = legend.get_window_extent()
        return legend, box.width / figure.dpi + 0.15, box.height / figure.dpi + 0.15

    width, height = figure.get_size_inches()
    legend, wide, high = add(1)
    if position == "below":
        rows = math.ceil(len(labels) / max(int(width // wide), 1))
        # Most labels are shorter than the longest, so fewer rows may do.
        for fewer in sorted({1, max(rows - 1, 1), rows, len(labels)}):
            legend.remove()
            legend, wide, high = add(math.ceil(len(labels) / fewer))
            if wide <= width:
                break
    if size is None and position == "right":
        figure.set_size_inches(width + wide, max(height, high))
    elif size is None:
        figure.set_size_inches(max(width, wide), height + high)


def _is_cut(figure: Figure) -> bool:
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    return max(-drawn.x0, -drawn.y0, drawn.x1 - width, drawn.y1 - height) > 0.05


def _wrapped(text: str, inches: float) -> str:
    """The text in lines of about that length, broken after a space or a slash."""
    most = max(int(inches * 72 / (0.56 * matplotlib.rcParams["font.size"])), 12)
    lines = [""]
    for word in re.split(r"(?<=[ /])", printable(text)):
        for piece in textwrap.wrap(word, most, drop_whitespace=False, break_on_hyphens=False):
            if len(lines[-1] + piece.rstrip()) > most:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
