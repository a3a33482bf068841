"""A chart apart from where it is drawn, and the axes and colours that plots and the report share."""

from dataclasses import dataclass, field
from typing import NamedTuple

AXIS_LABELS = {
    "step": "step",
    "epoch": "epoch",
    "tokens": "tokens",
    "time": "seconds since the start",
    "progress": "share of planned steps",
}
# Tableau 10, reordered so that the first few differ most.
PALETTE = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1"),
    *("#76b7b2", "#edc948", "#9c755f", "#ff9da7", "#79706e"),
)


class Path(NamedTuple):
    x: list[float]
    y: list[float]


class Band(NamedTuple):
    x: list[float]
    low: list[float]
    high: list[float]


@dataclass(frozen=True)
class Line:
    label: str
    path: Path
    # The values as logged, where `path` is smoothed.
    raw: Path | None = None
    band: Band | None = None
    non_finite_at: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: list[Line]
    log: bool


def color(position: int) -> str:
    return PALETTE[position % len(PALETTE)]
