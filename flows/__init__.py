"""The load as a Prefect flow."""

from .ingest import ingest_flow

__all__ = ["ingest_flow"]
