"""What a load was asked to do: arguments, environment and runlake.toml, resolved and checked."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..warehouse.config import Config
from ..warehouse.errors import RunlakeError
from ..warehouse.export.refresh import check_destination
from ..warehouse.location import PathLike, find_config, warehouse_root
from ..warehouse.roots import Root as WarehouseRoot
from ..warehouse.wording import counted
from .report import FailedSource, IngestReport, LoadFailed
from .sources.named import Root, Sources

Paths = PathLike | Iterable[PathLike] | None


@dataclass(frozen=True)
class Request:
    sources: Sources
    warehouse: WarehouseRoot
    config: Config = field(repr=False)
    # Without a runlake.toml the warehouse keeps the rules that it has.
    has_config_file: bool
    include: list[str]
    exclude: list[str]
    jobs: int | None
    dry_run: bool
    restore_forgotten: bool
    reread: bool
    export: str | None = field(repr=False)  # a URL may hold credentials
    strict: bool

    @property
    def roots(self) -> list[Root]:
        """The sources that answer."""
        return self.sources.roots

    @classmethod
    def of(
        cls,
        sources: Paths,
        warehouse: PathLike | None = None,
        *,
        config: PathLike | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        jobs: int | None = None,
        dry_run: bool = False,
        restore_forgotten: bool = False,
        reread: bool = False,
        export: PathLike | None = None,
        strict: bool = False,
        will_retry: bool = False,
    ) -> "Request":
        """Raises LoadFailed if no source answers, unless one may yet and the caller `will_retry`."""
        from_file = find_config(config)
        settings = from_file or Config.of({})
        named = [sources] if isinstance(sources, str | os.PathLike) else list(sources or ())
        paths = [os.fspath(source) for source in named] or settings.sources
        if not paths or not all(paths):
            raise RunlakeError("Nothing to load. Name a directory, or list `sources` in runlake.toml.")
        if jobs is not None and jobs < 1:
            raise RunlakeError(f"jobs is {jobs}, and must be at least 1.")
        root, export = warehouse_root(warehouse, config), os.fspath(export) if export else settings.export.to
        if export:
            check_destination(root, export, settings.export.format)
        request = cls(
            sources=Sources(paths),
            warehouse=root,
            config=settings,
            has_config_file=from_file is not None,
            include=[*settings.include, *_globs(include)],
            exclude=[*settings.exclude, *_globs(exclude)],
            jobs=jobs,
            dry_run=dry_run,
            restore_forgotten=restore_forgotten,
            reread=reread,
            export=export,
            strict=strict,
        )
        failed = request.sources.failures_if_all_fail()
        if failed and not (will_retry and any(source.transient for source in failed)):
            raise request.nothing_loaded(failed)
        return request

    def nothing_loaded(self, failed: list[FailedSource]) -> LoadFailed:
        report = IngestReport(warehouse=str(self.warehouse), dry_run=self.dry_run, failed_sources=failed)
        error = LoadFailed("\n".join(self.faults_in(report)), report)
        error.transient = any(source.transient for source in failed)
        return error

    def faults_in(self, report: IngestReport) -> list[str]:
        """Why the load fails, though it has loaded what it could."""
        faults = [source.reason for source in report.failed_sources]
        if self.strict and report.rejected:
            faults.append(f"{counted(report.files_rejected, 'file')} rejected, and --strict was given.")
        return faults


def _globs(globs: Sequence[str]) -> Sequence[str]:
    return [globs] if isinstance(globs, str) else globs
