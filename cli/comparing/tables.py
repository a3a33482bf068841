"""Printing the tables of `runlake compare`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..rows import print_rows
from ..terminal import say
from .figures import clipped, print_in_blocks, rounded

if TYPE_CHECKING:
    import polars

    from ...warehouse.query.comparison import SideBySide

_VALUE_WIDTH = 28
_FOR_PEOPLE = ("table", "markdown")


class _Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[Any]]
    # How many of the first columns say what a row is.
    labels: int = 1


def print_side_by_side(compared: "SideBySide", output_format: str) -> None:
    def cell(value: Any) -> Any:
        if output_format not in _FOR_PEOPLE:
            return value
        return clipped(value, _VALUE_WIDTH) if isinstance(value, str) else rounded(value)

    headings = [run_id if name in ("kind", "item") else name for run_id, name in compared.names.items()]
    rows = [
        [kind, item, *(cell(values.get(run_id)) for run_id in compared.names)]
        for (kind, item), values in compared.cells.items()
    ]
    _print(_Table("", ["kind", "item", *headings], rows, labels=2), output_format)


def print_groups(
    stats: "polars.DataFrame",
    groups: list[str],
    settings: list[tuple[str, list[str | None]]],
    output_format: str,
) -> None:
    if output_format not in _FOR_PEOPLE:
        print_rows(stats.columns, stats.rows(), output_format)
        return
    tables = list(_by_metric(stats))
    if settings:
        columns = ([name, *(clipped(value, _VALUE_WIDTH) for value in values)] for name, values in settings)
        header, *rows = map(list, zip(["group", *groups], *columns, strict=True))
        tables.insert(0, _Table("", header, rows))
    for table in tables:
        if table is not tables[0]:
            say("")
        _print(table, output_format)


def _print(table: _Table, output_format: str) -> None:
    if output_format == "table":
        if table.title:
            say(table.title)
        print_in_blocks(table.columns, table.rows, table.labels)
    else:
        # As a heading cell, the title is escaped.
        print_rows([table.title or table.columns[0], *table.columns[1:]], table.rows, output_format)


def _by_metric(stats: "polars.DataFrame") -> Iterator[_Table]:
    def interval(middle: float | None, high: float | None, style: str) -> str | None:
        if middle is None:
            return None
        return format(middle, style) + ("" if high is None else f" ± {high - middle:.2g}")

    def cells(row: dict[str, Any]) -> list[Any]:
        mean = interval(row["mean"], row["ci_high"], ".4g")
        return [
            *(row["group_name"], row["n"], f"{mean} (no spread)" if row["caveat"] == "no spread" else mean),
            *(interval(row["difference"], row["difference_high"], "+.3g"), row["verdict"]),
            *(rounded(row["std"]), rounded(row["iqm"])),
        ]

    columns = ["group", "n", "mean", "difference", "verdict", "std", "iqm"]
    for (key,), of_key in stats.partition_by("key", as_dict=True).items():
        by_variant = of_key.partition_by("variant", as_dict=True)
        for (variant,), rows in by_variant.items():
            title = f"{key} ({variant or 'variant not known'})" if len(by_variant) > 1 else key
            yield _Table(title, columns, list(map(cells, rows.to_dicts())))
