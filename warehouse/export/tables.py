"""The tables of the star schema: their queries, keys and descriptions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..config import ExportSection
from ..query.definitions import quote_text
from ..query.dictionary import Relation, describe_column, public_relations
from ..query.session import Session
from ..tables import Table
from .wide import wide_table

# The name under which the queries of curves and points expect the rows of _export_grids.
GRIDS = "export_grids"

_METRIC_ID = "The row of metric_dimension."
_OF_METRIC = ("run_id", "metric_id")
_DICTIONARY = Relation(
    "data_dictionary",
    "table",
    "",
    "What each exported column means. One row per table and column.",
    {
        "table_name": "The table, which is a file's name without its ending.",
        "table_description": "What a row of that table is.",
        "column_position": "The column's place in the table, from 1.",
        "column_name": "The column.",
        "column_type": "varchar, bigint, double, boolean or timestamptz (in UTC).",
        "description": "What the column holds.",
    },
)


class Recipe(NamedTuple):
    name: str
    relation: Relation
    key: tuple[str, ...]
    query: str
    # How a file of the whole table is sorted.
    order: str

    def description_of(self, column: str) -> str:
        return describe_column(self.relation, column) or (_METRIC_ID if column == "metric_id" else "")


def summary_recipes(session: Session, settings: ExportSection, run_ids: str) -> Iterator[Recipe]:
    """The tables that are small beside the points. `run_ids` is SQL for the list of the exported runs."""
    known = _known(session)
    chosen = f"where run_id in (select unnest({run_ids}))"
    dimension = f"_export_metrics({run_ids})"
    wide, pinned = wide_table(settings.params, settings.metrics)
    about_wide = "One row per run: the columns of runs, and the params and metrics pinned in runlake.toml."
    wide_relation = Relation("", "table", "", about_wide, pinned)
    yield Recipe("runs", known["runs"], ("run_id",), f"from runs {chosen}", "name")
    yield Recipe("runs_wide", wide_relation, ("run_id",), f"from ({wide}) {chosen}", "name")
    yield Recipe("params", known["params"], ("run_id", "param"), f"from params {chosen}", "run_id, param")
    yield Recipe("tags", known["tags"], ("run_id", "tag"), f"from tags {chosen}", "run_id, tag")
    metrics = _of_macro(session, "_export_metrics")
    yield Recipe("metric_dimension", metrics, ("metric_id",), f"from {dimension}", "key, metric_id")
    for name, key, order in (
        ("series", _OF_METRIC, "metric, split, dataset, run_id"),
        ("leaderboard", _OF_METRIC, "metric, split, dataset, variant, rank, run_id"),
        ("findings", ("run_id", "check_name"), "run_id, check_name"),
    ):
        yield Recipe(name, known[name], key, f"{_with_metric_id(name, dimension)} {chosen}", order)


def point_recipes(session: Session, settings: ExportSection, run_ids: str) -> Iterator[Recipe]:
    """The tables that are made of the points. A run's rows depend on its own points and on GRIDS alone."""
    key = (*_OF_METRIC, "step")
    curves = f"from _export_curves({run_ids}, {settings.buckets}, '{GRIDS}')"
    yield Recipe("curves", _of_macro(session, "_export_curves"), key, curves, "metric_id, run_id, step")
    if settings.all_points:
        points = f"{_with_metric_id('metrics', GRIDS)} where run_id in (select unnest({run_ids}))"
        yield Recipe("points", _known(session)["metrics"], key, points, "")


def dictionary_recipe(tables: Iterable[Table]) -> Recipe:
    own = _DICTIONARY.column_descriptions
    described = [
        (table.name, table.description, [(one.name, one.type, one.description) for one in table.columns])
        for table in tables
    ]
    columns = [(name, "bigint" if name == "column_position" else "varchar", own[name]) for name in own]
    described.append((_DICTIONARY.name, _DICTIONARY.description, columns))
    entries = [
        f"({quote_text(name)}, {quote_text(about)}, {position}::bigint, {', '.join(map(quote_text, column))})"
        for name, about, columns in described
        for position, column in enumerate(columns, 1)
    ]
    query = f"from (values {', '.join(entries)}) as entries ({', '.join(own)})"
    return Recipe(_DICTIONARY.name, _DICTIONARY, ("table_name", "column_position"), query, "")


def _with_metric_id(name: str, metrics: str) -> str:
    ids = f"(select metric_id, split, dataset, metric from {metrics})"
    joined = f"{name} as fact left join {ids} using (split, dataset, metric)"
    return f"select run_id, metric_id, fact.* exclude (run_id) from {joined}"


def _known(session: Session) -> dict[str, Relation]:
    return {one.name: one for one in public_relations(session.table_names, session.definitions)}


def _of_macro(session: Session, name: str) -> Relation:
    definition = session.definitions[name]
    return Relation(name, "table", name, definition.description, definition.column_descriptions)
