"""The routes by which the page reads figures and makes edits."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, FiniteFloat

from ...warehouse.checks.findings import findings_to_acknowledge
from ...warehouse.config import Config
from ...warehouse.errors import RunlakeError
from ...warehouse.query.choices import Figure
from ...warehouse.query.completions import Order, choose_completions
from ...warehouse.query.reader import SnapshotReader
from ...warehouse.query.run_selection import select_runs
from ...warehouse.roots import Root
from ...warehouse.storage.labels import checked_tag
from ..page import as_json
from ..queries import chart_data, run_table, screens

if TYPE_CHECKING:
    from ...pipeline.edits.editor import Editor
    from ...warehouse.query.session import Session

_MOST_SAMPLES = 200

RunId = Annotated[str, Field(pattern=r"^\w+$")]


class _Runs(BaseModel):
    runs: list[RunId] = Field(min_length=1)


class _Run(BaseModel):
    run: RunId


class _Columns(BaseModel):
    names: list[str]


class _Charts(BaseModel):
    keys: list[str]
    axis: str
    smoothing: int = Field(ge=1, le=10**9)
    span: tuple[FiniteFloat, FiniteFloat] | None = None

    @property
    def charts(self) -> chart_data.Charts:
        return chart_data.Charts(self.keys, self.axis, self.smoothing, self.span)


class _Curves(_Charts, _Runs):
    thinned: bool = True


class _Bands(_Charts):
    groups: dict[str, list[RunId]]


class _Comparison(_Runs):
    key: str
    figure: Figure
    group_by: list[str]


class _Samples(_Run):
    step: int | None = None
    order: Order | None = None
    by: str | None = None
    search: str | None = None


class _Tag(_Runs):
    tag: str
    value: str


class _Name(_Run):
    name: str


class _Acknowledgement(_Run):
    check: str
    undo: bool = False


def figure_routes(root: Root, config: Config, thresholds: dict[str, float] | None) -> APIRouter:
    reader, router = SnapshotReader(root), APIRouter()

    def answer(read: "Callable[[Session], Any]") -> Response:
        return Response(as_json(reader.read(read)), media_type="application/json")

    def every_run(session: "Session") -> dict[str, str]:
        return session.remembered("every run", lambda: select_runs(session))

    @router.get("/api/runs")
    def runs() -> Response:
        return answer(lambda s: s.remembered("run table", lambda: run_table.run_table(s, every_run(s))))

    def prepare() -> None:
        with suppress(RunlakeError):  # the page is told when it asks
            runs()

    # It is worked out while the browser starts.
    threading.Thread(target=prepare).start()

    @router.post("/api/columns")
    def columns(asked: _Columns) -> Response:
        return answer(lambda session: run_table.read_columns(session, asked.names, every_run(session)))

    @router.post("/api/differing")
    def differing(asked: _Runs) -> Response:
        return answer(lambda session: run_table.differing_names(session, asked.runs))

    @router.post("/api/curves")
    def curves(asked: _Curves) -> Response:
        return answer(
            lambda session: chart_data.read_curves(session, asked.charts, asked.runs, asked.thinned)
        )

    @router.post("/api/bands")
    def bands(asked: _Bands) -> Response:
        return answer(lambda session: chart_data.read_bands(session, asked.charts, asked.groups))

    @router.get("/api/health")
    def health() -> Response:
        return answer(lambda session: screens.health(session, every_run(session), thresholds))

    @router.post("/api/run")
    def run(asked: _Run) -> Response:
        return answer(lambda session: screens.run_details(session, asked.run))

    @router.post("/api/comparison")
    def comparison(asked: _Comparison) -> Response:
        return answer(lambda s: screens.comparison(s, asked.runs, asked.key, asked.figure, asked.group_by))

    @router.post("/api/completions")
    def completions(asked: _Samples) -> Response:
        def read(session: "Session") -> dict[str, Any]:
            query, values = choose_completions(
                session, asked.run, asked.step, asked.order, asked.by, asked.search
            )
            samples = session.rows(query, values, limit=_MOST_SAMPLES + 1).dicts()
            return {"samples": samples[:_MOST_SAMPLES], "has_more": len(samples) > _MOST_SAMPLES}

        return answer(read)

    router.include_router(_edit_routes(reader, root, config, thresholds))
    return router


def _edit_routes(
    reader: SnapshotReader, root: Root, config: Config, thresholds: dict[str, float] | None
) -> APIRouter:
    router = APIRouter(prefix="/api/edit")

    def editor() -> "Editor":
        from ...pipeline.edits.editor import (
            Editor,  # with all readers, which the first chart need not wait for
        )

        return Editor(root, config)

    @router.post("/tag")
    def tag(asked: _Tag) -> None:
        name, value = checked_tag(asked.tag, asked.value)
        editor().tag({(run_id, name): value for run_id in asked.runs})

    @router.post("/rename")
    def rename(asked: _Name) -> None:
        editor().rename(asked.run, asked.name)

    @router.post("/acknowledge")
    def acknowledge(asked: _Acknowledgement) -> None:
        findings = reader.read(
            lambda session: findings_to_acknowledge(
                session, [asked.run], None, [asked.check], asked.undo, thresholds
            )
        )
        editor().acknowledge(findings.to_dicts(), asked.undo)

    return router
