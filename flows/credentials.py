"""Credentials from a Prefect block. They join a URL as its options, which runlake never stores or shows."""

import json
import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from prefect import get_client
from prefect.exceptions import ObjectNotFound

from ..pipeline.request import Paths
from ..warehouse.errors import RunlakeError
from ..warehouse.location import PathLike, settings_in, warehouse_root
from ..warehouse.postgres_url import is_postgres, parse_postgres_url
from ..warehouse.roots import address_of
from ..warehouse.stores import is_url, public_url
from .schedule.server import api_error

_AWS_OPTIONS = {
    "aws_access_key_id": "key",
    "aws_secret_access_key": "secret",
    "aws_session_token": "token",
    "profile_name": "profile",
    "region_name": "region",
    "endpoint_url": "endpoint_url",
}


def with_credentials(
    block: str, sources: Paths, warehouse: PathLike | None, export: PathLike | None, config: PathLike | None
) -> tuple[list[Any], str, str | None]:
    """The load's locations, runlake.toml's too, each with the options of the longest URL that it is under."""
    options = {public_url(url): given for url, given in _options_in(block).items()}
    settings = settings_in(config)
    named = [sources] if isinstance(sources, str | os.PathLike) else list(sources or ())
    given = [
        *(os.fspath(source) for source in named or settings.sources),
        address_of(warehouse_root(warehouse, config)),
        os.fspath(export or settings.export.to or ""),
    ]

    def completed(location: str) -> str:
        urls = [url for url in options if _is_under(location, url)]
        if not urls:
            return location
        query = urlencode(options[max(urls, key=len)], quote_via=quote)
        return f"{location}{'&' if '?' in location else '?'}{query}"

    locations = list(map(completed, given))
    # Or a slip in the block would have the load go on with whatever key the machine has.
    if locations == given:
        raise RunlakeError(
            f"The block {block} is for {', '.join(options)}, but no source, warehouse or export is there. "
            "Correct the block, or leave it out."
        )
    return locations[:-2], locations[-2], locations[-1] or None


def _is_under(location: str, url: str) -> bool:
    spellings = [public_url(location)]
    if is_postgres(location) and (database := parse_postgres_url(location)):
        # Unlike `host`, these two lead to no other server, so a password for the database covers them.
        options = tuple(one for one in database.options if one[0] not in ("schema", "sslmode"))
        spellings.append(database._replace(options=options).public)
    return any(f"{one}/".startswith(f"{url.removesuffix('/')}/") for one in spellings)


def is_block_name(block: object) -> bool:
    return isinstance(block, str) and bool(re.fullmatch("(secret|aws-credentials)/[a-z0-9-]+", block))


def check_block_name(block: str) -> None:
    if not is_block_name(block):
        # Not quoted: it may be the credential itself.
        raise RunlakeError("`credentials` names a Prefect block: secret/NAME or aws-credentials/NAME.")


def _options_in(block: str) -> dict[str, dict[str, Any]]:
    check_block_name(block)
    kind, _, name = block.partition("/")
    try:
        # As a document, so that the worker needs no package for the block's class.
        with get_client(sync_client=True) as client:
            data = client.read_block_document_by_name(name, kind).data
    except ObjectNotFound:
        raise RunlakeError(f"Prefect has no block {block}. `prefect block ls` lists those it has.") from None
    except httpx.HTTPError as error:
        raise RunlakeError(f"Cannot read the block {block}. {api_error(error)}") from error
    if kind == "aws-credentials":
        if data.get("assume_role_arn"):
            raise RunlakeError(f"runlake cannot assume the role of {block}. Name the role in an AWS profile.")
        fields = data | (data.get("aws_client_parameters") or {})
        return {"s3://": {option: fields[key] for key, option in _AWS_OPTIONS.items() if fields.get(key)}}
    value = data.get("value")
    with suppress(TypeError, ValueError):
        value = json.loads(value)  # pyright: ignore[reportArgumentType]
    if value and isinstance(value, dict) and all(is_url(k) and isinstance(v, dict) for k, v in value.items()):
        return value
    raise RunlakeError(
        f"The block {block} must hold JSON that gives options for each URL, as in "
        '{"s3://bucket": {"key": "KEY", "secret": "SECRET"}}.'
    )
