"""Which parts of a plan go to PostgreSQL, in an order that the foreign keys allow."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from ..tables import Table
from .postgres_names import as_stored
from .postgres_rows import copy_rows, delete_parts, merge_rows
from .postgres_schema import DIMENSIONS, PARTS, Schema

if TYPE_CHECKING:
    from .plan import Plan

# The server keeps a note of each row that a statement adds, until it has checked the foreign keys.
_PARTS_AT_ONCE = 200


class Update:
    """Brings the rows of tables that have the right columns up to a plan."""

    def __init__(self, schema: Schema, plan: "Plan", new: Collection[str]) -> None:
        self._schema, self._plan, self._new = schema, plan, new

    def write(self, rows_before: Mapping[str, int]) -> dict[str, int]:
        """Returns the rows of each table."""
        schema, plan = self._schema, self._plan
        rows, held = {}, {}
        # The plan has each dimension before the tables that refer to it.
        for table in plan.tables:
            if table.name in self._new or not schema.has_rows(table.name):
                schema.run("delete from {} where table_name = $1", schema[PARTS], values=[table.name])
                rows[table.name] = 0
            else:
                rows[table.name] = rows_before.get(table.name) or self._count(table)
            held[table.name] = self._held(table)
            parts = plan.changes(table, held[table.name]).write
            if table.name in self._new:
                rows[table.name] = copy_rows(schema, as_stored(table), plan.batches(table, parts))
                schema.add_primary_key(as_stored(table))
            else:
                rows[table.name] += self._merge(table, parts, delete=table.name not in DIMENSIONS.values())
        # Backwards, so that nothing refers to a row of a dimension when it goes.
        for table in reversed(plan.tables):
            changes = plan.changes(table, held[table.name])
            if gone := sorted(set(changes.delete) - set(changes.write)):
                rows[table.name] -= delete_parts(schema, table, gone)
            if table.name == DIMENSIONS["metric_id"] and changes.delete:
                rows[table.name] += self._merge(table, changes.write, delete=True)
            self._note(table, changes.delete, changes.write)
        for table in plan.tables:
            schema.add_foreign_keys(table, self._new)
        return rows

    def _merge(self, table: Table, parts: list[str], delete: bool) -> int:
        groups = (parts[start : start + _PARTS_AT_ONCE] for start in range(0, len(parts), _PARTS_AT_ONCE))
        return sum(
            merge_rows(self._schema, as_stored(table), group, self._plan.batches(table, group), delete)
            for group in groups
        )

    def _count(self, table: Table) -> int:
        [(count,)] = self._schema.run("select count(*) from {}", self._schema[table.name])
        return count

    def _held(self, table: Table) -> dict[str, str]:
        query = "select part, digest from {} where table_name = $1"
        return dict(self._schema.run(query, self._schema[PARTS], values=[table.name]).fetchall())

    def _note(self, table: Table, deleted: list[str], written: list[str]) -> None:
        schema, digests = self._schema, self._plan.digests(table)
        schema.run(
            "delete from {} where table_name = $1 and part = any($2)",
            schema[PARTS],
            values=[table.name, deleted],
        )
        schema.run(
            "insert into {} select $1, * from unnest($2::text[], $3::text[])",
            schema[PARTS],
            values=[table.name, written, [digests[part] for part in written]],
        )
