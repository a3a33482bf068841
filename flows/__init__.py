"""The load as a Prefect flow."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .ingest import ingest_flow

__all__ = ["ingest_flow"]

# Prefect reads these when it is imported, and a server that it starts inherits them.
_PREFECT_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    # Prefect's 20 seconds are too few to create its database on a busy machine.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
}
os.environ.update({name: value for name, value in _PREFECT_DEFAULTS.items() if name not in os.environ})


def __getattr__(name: str) -> Any:
    """Prefect takes seconds to import, and a Dask worker has no use for it."""
    if name == "ingest_flow":
        from .ingest import ingest_flow

        return ingest_flow
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
