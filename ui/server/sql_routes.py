"""The routes of the SQL screen."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypeVar

from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from ...warehouse.errors import QueryError
from ...warehouse.query.reader import SnapshotReader
from .plain import as_json
from .sql_runner import SqlRunner

if TYPE_CHECKING:
    from ...warehouse.query.session import Session

Result = TypeVar("Result")
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


class Cancellation(BaseModel):
    id: str | int


class Query(BaseModel):
    query: str = Field(max_length=1_000_000)
    # Of the caller's choosing, to cancel it by.
    id: str | int | None = None


class Download(Query):
    format: Literal["csv", "parquet"]


def sql_routes(reader: SnapshotReader, runner: SqlRunner, cookbook: Path) -> APIRouter:
    router = APIRouter(prefix="/api")
    under_way: dict[asyncio.Task[Any], str | int | None] = {}

    async def unless_cancelled(work: Coroutine[Any, Any, Result], query: Query, request: Request) -> Result:
        # The body has been read, so all that can still be received is that the connection has closed.
        task, closed = asyncio.create_task(work), asyncio.ensure_future(request.receive())
        closed.add_done_callback(lambda _: task.cancel())
        under_way[task] = query.id
        try:
            await asyncio.wait([task])
        finally:
            closed.cancel()
            del under_way[task]
        if task.cancelled():
            raise QueryError("The query was cancelled.")
        return task.result()

    @router.get("/schema")
    async def schema() -> Response:
        runner.started()
        answer = {
            "relations": await run_in_threadpool(reader.read, _relations),
            "examples": json.loads(cookbook.read_bytes()),
            "limits": runner.limits._asdict(),
        }
        return Response(as_json(answer), media_type="application/json")

    @router.post("/sql")
    async def rows(query: Query, request: Request) -> Response:
        answer = await unless_cancelled(runner.rows(query.query), query, request)
        return Response(answer, media_type="application/json")

    @router.post("/sql/download")
    async def download(query: Download, request: Request) -> Response:
        file = await unless_cancelled(runner.download(query.query, query.format), query, request)
        headers = {
            "content-disposition": f'attachment; filename="query.{query.format}"',
            "content-length": str(os.fstat(file.fileno()).st_size),
        }
        return StreamingResponse(_chunks(file), headers=headers, media_type=_MEDIA_TYPES[query.format])

    @router.post("/sql/cancel")
    async def cancel(query: Cancellation) -> dict[str, bool]:
        tasks = [task for task, name in under_way.items() if name == query.id]
        for task in tasks:
            task.cancel()
        return {"cancelled": bool(tasks)}

    return router


def _relations(session: "Session") -> list[dict[str, Any]]:
    from ...warehouse.query.dictionary import columns_of, relations_of  # imports DuckDB

    return [
        {
            "name": relation.name,
            "kind": relation.kind,
            "call": relation.call,
            "description": relation.description,
            "columns": [
                {"name": name, "type": kind, "description": text}
                for name, kind, text in columns_of(session, relation)
            ],
        }
        for relation in relations_of(session)
    ]


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    with file:
        while chunk := await run_in_threadpool(file.read, 2**20):
            yield chunk
