"""What a load was asked to do: arguments, environment and runlake.toml, resolved and checked."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..warehouse import location
from ..warehouse.config import Config
from ..warehouse.errors import RunlakeError
from ..warehouse.export.refresh import check_destination
from ..warehouse.location import PathLike, find_config, warehouse_root
from .crawl.crawler import Root
from .sources.choice import storage_for

Paths = PathLike | Iterable[PathLike] | None


@dataclass(frozen=True)
class Request:
    roots: list[Root]
    warehouse: location.Root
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
    ) -> "Request":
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
        storages = [storage_for(path) for path in paths]
        roots = [Root(*storage.resolve(path), storage) for path, storage in zip(paths, storages, strict=True)]
        return cls(
            roots=list({root.path: root for root in roots}.values()),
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
        )


def _globs(globs: Sequence[str]) -> Sequence[str]:
    return [globs] if isinstance(globs, str) else globs
