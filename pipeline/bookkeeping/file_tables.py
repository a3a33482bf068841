"""The tables that derive from the ties between logs and files, worked out for all runs at once."""

import polars as pl
import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.tables import CHECKPOINT_SIZES, CHECKPOINTS, FILES, LINKS, RUN_FILES, SOURCES, Table

_FOLDER = pl.col("file_path").str.replace("/[^/]*$", "").replace("", "/").alias("checkpoint_path")


class FileTables:
    """Each argument is a table as the next snapshot has it, in any order and before its tidying."""

    def __init__(
        self, runs: pa.Table, logs: pa.Table, links: pa.Table, sources: pa.Table, sizes: pa.Table
    ) -> None:
        self._runs = pl.DataFrame(runs.select(["run_id", "source_present"]))
        self._sizes = pl.DataFrame(sizes)
        self._links = pl.DataFrame(links).join(pl.DataFrame(logs.select(["log_id", "run_id"])), on="log_id")
        self._run_links = self._links.join(self._runs, on="run_id", how="semi")
        is_linked = pl.col("file_path").is_in(self._links["file_path"].implode())
        self._sources = pl.DataFrame(sources).filter(pl.col("file_present") | is_linked)

    def tables(self) -> dict[Table, pa.Table]:
        frames = {
            SOURCES: self._sources,
            LINKS: self._links,
            RUN_FILES: self._run_links.select(RUN_FILES.column_names).unique(),
            CHECKPOINTS: self._checkpoints(),
            CHECKPOINT_SIZES: self._sizes.join(
                self._sources.select(_FOLDER), on="checkpoint_path", how="semi"
            ),
        }
        tables = {table: parquet.from_frame(table, frame.sort(table.key)) for table, frame in frames.items()}
        return tables | {FILES: tables[SOURCES].select(FILES.column_names)}

    def corrected_presence(self) -> dict[str, bool]:
        """`source_present` of the runs for which it is no longer right."""
        held = self._run_links.filter("is_log", "held")["run_id"]
        runs = self._runs.with_columns(now=pl.col("run_id").is_in(held.implode()))
        return dict(runs.filter(pl.col("now").ne_missing(pl.col("source_present")))["run_id", "now"].rows())

    def _checkpoints(self) -> pl.DataFrame:
        # A checkpoint that is gone keeps its size, but not if another run's has taken its place.
        is_replaced = ~pl.col("held") & pl.col("file_present").fill_null(False)
        return (
            self._run_links.drop_nulls("saved_step")
            # Where a step was saved twice, the last wins: one on disk, and checkpoint-N over last-checkpoint.
            .sort("held", pl.col("file_path").str.contains("/checkpoint-", literal=True), "file_path")
            .unique(["run_id", "saved_step"], keep="last")
            .with_columns(_FOLDER)
            .join(self._sizes, on="checkpoint_path", how="left")
            .join(self._sources.select("file_path", "file_present"), on="file_path", how="left")
            .with_columns(pl.when(~is_replaced).then("checkpoint_bytes"), step="saved_step", on_disk="held")
        )
