from typing import TYPE_CHECKING

import click

from ...warehouse.errors import RunlakeError
from ...warehouse.wording import nearest
from ..options import Target, format_option, target_options
from ..rows import print_rows

if TYPE_CHECKING:
    from ...warehouse.query.session import Session


@click.command("schema")
@click.argument("name", required=False)
@format_option
@target_options
def command(target: Target, name: str | None, output_format: str) -> None:
    """List the tables, views and macros, or the columns of one."""
    from ...warehouse.query.dictionary import columns_of, relations_of

    def listing(session: "Session") -> tuple[list[str], list[tuple[str, ...]]]:
        relations = {relation.name: relation for relation in relations_of(session)}
        if name is None:
            return ["name", "kind", "description"], [
                (r.call, r.kind, r.description) for r in relations.values()
            ]
        if name.lower() not in relations:
            near = nearest(name, relations)
            hint = f"Did you mean {', '.join(near)}?" if near else "`runlake schema` lists them."
            raise RunlakeError(f"There is no table, view or macro named {name}. {hint}")
        return ["column", "type", "description"], columns_of(session, relations[name.lower()])

    print_rows(*target.read(listing), output_format)
