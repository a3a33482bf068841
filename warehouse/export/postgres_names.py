"""Names and texts as PostgreSQL can hold them."""

from dataclasses import replace

from ..errors import RunlakeError
from ..tables import Table
from .postgres_database import NAME_BYTES
from .stamp import digest

_MOST_COLUMNS = 1600
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
# Text cannot hold a NUL. This is Unicode's picture of one.
NUL = "\N{SYMBOL FOR NULL}"


def column_name(name: str) -> str:
    return f"{name}_" if name in _SYSTEM_COLUMNS else shortened(name, NAME_BYTES)


def shortened(text: str, most_bytes: int) -> str:
    """A text that is too long keeps its start and its end, with a hash of it all between them."""
    data = text.encode()
    if len(data) <= most_bytes:
        return text
    start, end = data[: most_bytes - 26], data[-16:]
    return f"{start.decode(errors='ignore')}_{digest(text)[:8]}_{end.decode(errors='ignore')}"


def as_stored(table: Table) -> Table:
    if len(table.columns) > _MOST_COLUMNS:
        raise RunlakeError(
            f"{table.name} would have {len(table.columns):,} columns, "
            f"and PostgreSQL allows {_MOST_COLUMNS:,}. Pin fewer under [export] in runlake.toml."
        )
    columns = tuple(
        replace(one, name=column_name(one.name), description=one.description.replace("\0", NUL))
        for one in table.columns
    )
    return replace(table, columns=columns)
