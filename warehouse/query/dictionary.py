"""What each table, view and macro is for, and what its columns mean."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..tables import RUNS, SERIES, TABLES
from .definitions import Definition, quote_name
from .session import Session

_RUN_PARAMS = "One row per run, with a typed column for each param and tag."
_RUN_PARAMS_COLUMNS = {
    "effective_batch_size": "Examples per optimizer step over all devices; in GRPO, completions. "
    "NULL where the number of processes is not recorded."
}


class Relation(NamedTuple):
    name: str
    kind: str
    # The name, and for a macro its parameters.
    call: str
    description: str
    column_descriptions: dict[str, str]


def relations_of(session: Session) -> list[Relation]:
    session.check_user_views()
    return public_relations(session.table_names, session.definitions)


def public_relations(table_names: Iterable[str], definitions: Mapping[str, Definition]) -> list[Relation]:
    """Describes the public tables, then the public views and macros."""
    found = []
    for name in table_names:
        if not name.startswith("_"):
            table = TABLES.get(name)
            columns = (
                {column.name: column.description for column in table.columns}
                if table
                else _RUN_PARAMS_COLUMNS
            )
            found.append(Relation(name, "table", name, table.description if table else _RUN_PARAMS, columns))
    for name, definition in sorted(definitions.items()):
        if definition.public:
            kind = "macro" if definition.is_macro else "view"
            found.append(
                Relation(name, kind, definition.call, definition.description, definition.column_descriptions)
            )
    return found


def columns_of(session: Session, relation: Relation) -> list[tuple[str, ...]]:
    """Each column's name, type and description. A macro's have no type, as its arguments decide that."""
    if relation.kind == "macro":
        return [(name, "", text) for name, text in relation.column_descriptions.items()]
    described = session.rows(f"describe {quote_name(relation.name)}").rows
    return [(name, kind.lower(), describe_column(relation, name)) for name, kind, *_ in described]


def describe_column(relation: Relation, column: str) -> str:
    """What a column means. Where a view's header is silent, a table's column of that name tells."""
    return relation.column_descriptions.get(column) or _INHERITED.get(column, "")


_INHERITED = {
    column.name: column.description for table in (TABLES["metrics"], SERIES, RUNS) for column in table.columns
} | {"key": "Split, dataset and metric, such as train/reward or eval/g0/reward."}
