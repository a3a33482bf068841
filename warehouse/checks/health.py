"""Running the health checks on chosen runs, without reading the others."""

from collections.abc import Collection, Mapping

from ..query.definitions import Materialized, quote_text
from ..query.narrowing import with_shards_of
from ..query.run_filter import among
from ..query.session import Session
from ..storage.snapshot import Snapshot
from .thresholds import SETTINGS_TABLE

# What several checks read.
_SHARED_VIEWS = ("_thresholds", "_checked_series", "_training_series", "_checked_runs", "_objectives")


def checks_session(
    snapshot: Snapshot,
    run_ids: Collection[str] | None = None,
    thresholds: Mapping[str, float] | None = None,
    limits: Mapping[str, str] | None = None,
) -> Session:
    """A session in which `findings` and `run_checks` hold only these runs. Others may lack their points.

    `thresholds` stand in for those that the warehouse stores. `limits` are settings of DuckDB.
    """
    session = Session(snapshot if run_ids is None else with_shards_of(Session(snapshot), run_ids), limits)
    # Planning the checks as one query takes longer than running them.
    replaced = {
        name: Materialized(name, definition.text)
        for name, definition in session.definitions.items()
        if name in _SHARED_VIEWS or name.startswith("_check_") or name == "run_checks"
    }
    if run_ids is not None:
        for name in ("_checked_series", "_checked_runs"):
            replaced[name] = Materialized(
                name, f"select * from (\n{replaced[name].text}\n) where {among(run_ids)}"
            )
    if thresholds is not None:
        rows = [f"({quote_text(name)}, '{value!r}'::double)" for name, value in thresholds.items()]
        values = ", ".join(["(null::varchar, null::double)", *rows])
        settings = f"with {SETTINGS_TABLE} (setting, value) as (values {values})"  # hides the stored table
        replaced["_thresholds"] = Materialized(
            "_thresholds", f"{settings} from (\n{replaced['_thresholds'].text}\n)"
        )
    session.definitions.update(replaced)
    return session
