"""The one filter on runs: a condition on the columns of runs and run_params."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..errors import QueryError, RunlakeError
from ..wording import nearest
from .definitions import quote_name, quote_text

if TYPE_CHECKING:
    from .session import Session

_RUNS_WITH_PARAMS = "runs join run_params using (run_id)"
_QUOTED_OR_DOTTED = re.compile(r"""'[^']*'|"[^"]*"|\b[A-Za-z_]\w*(?:\.\w+)+""")


def runs_meeting(session: "Session", where: str, setting: str = "--where") -> set[str]:
    """The ids of the runs that meet a condition. `setting` says in an error where it came from."""
    if not isinstance(where, str):
        raise RunlakeError('where takes SQL as text, such as "seed = 1", and no expression or mask.')
    if not where.strip():
        raise RunlakeError(
            f"{setting} is empty. Give a condition such as \"status = 'finished'\", or leave it out."
        )
    known = filter_columns(session)
    # People write adapter.r, which SQL would take for a table's column.
    condition = _QUOTED_OR_DOTTED.sub(lambda m: quote_name(m[0]) if m[0].lower() in known else m[0], where)
    try:
        rows = session.rows(f"select run_id from {_RUNS_WITH_PARAMS} where (\n{condition}\n)").rows
    except QueryError as error:
        cause = str(error).partition("\n")[0]
        if missing := re.search(r'Referenced (column|table) "(.+?)" (?:was )?not found', cause):
            dotted = re.search(rf"{re.escape(missing[2])}(\.\w+)+", where) if missing[1] == "table" else None
            cause = no_such_column(dotted[0] if dotted else missing[2], known.values())
            cause += " Text goes in single quotes."
        raise RunlakeError(f'Cannot use {setting} "{where}". {cause}') from error
    return {run_id for (run_id,) in rows}


def id_list(run_ids: Iterable[str]) -> str:
    """SQL for a list of run ids. One text parses far faster than thousands of literals or parameters."""
    return f"string_split({quote_text(' '.join(run_ids))}, ' ')"


def among(run_ids: Iterable[str], column: str = "run_id") -> str:
    """SQL for the condition that a row belongs to one of these runs."""
    return f"{column} in (select unnest({id_list(run_ids)}))"


def filter_columns(session: "Session") -> dict[str, str]:
    """The columns that a filter can use, by their names in lower case."""
    return {name.lower(): name for name in session.rows(f"from {_RUNS_WITH_PARAMS} limit 0").columns}


def no_such_column(name: str, known: Iterable[str]) -> str:
    near = nearest(name, known)
    hint = f"Did you mean {', '.join(near)}?" if near else "`runlake schema run_params` lists them."
    return f"No param, tag or column of runs is called {name}. {hint}"
