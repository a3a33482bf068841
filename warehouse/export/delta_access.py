"""How deltalake, which has storage clients of its own, reaches the place that runlake's client does."""

import os
from typing import Any
from urllib.parse import quote, urlsplit

from fsspec.asyn import sync

from .destination import Destination, FolderDestination


def access_to(destination: Destination, table_name: str) -> tuple[str, dict[str, str]]:
    """A table's URI, and its storage options."""
    if isinstance(destination, FolderDestination):
        # deltalake commits by a hard link. A mount without them leaves only a check and a rename.
        options = {} if destination.has_hard_links else {"allow_unsafe_rename": "true"}
        return (destination.path / table_name).as_uri(), options
    store = destination.store
    uri = quote(f"{store.url}/{table_name}", safe=":/@")
    if store.protocol == "s3":
        return uri, _s3_options(store.fs)
    token = store.fs.storage_options.get("token")
    if store.protocol == "gs" and token and os.path.isfile(token):
        return uri, {"google_application_credentials": token}
    return uri, {}


def _s3_options(fs: Any) -> dict[str, str]:
    """What botocore made of the URL, the environment, the profile and the machine's role."""
    client = fs.s3.meta
    options = {"aws_conditional_put": "etag", "aws_request_payer": str(bool(fs.req_kw)).lower()}
    named = fs.client_kwargs.get("region_name") or os.environ.get("AWS_REGION") or client.region_name
    options["aws_region"] = "us-east-1" if named in (None, "aws-global") else named
    endpoint = urlsplit(client.endpoint_url)
    # AWS's own follows from the region.
    if not (endpoint.hostname.startswith("s3.") and endpoint.hostname.endswith(".amazonaws.com")):
        options |= {
            "aws_endpoint_url": client.endpoint_url,
            "allow_http": str(endpoint.scheme == "http").lower(),
        }
    if fs.anon:
        return options | {"aws_skip_signature": "true"}
    found: Any = (fs.key, fs.secret, fs.token) if fs.key else sync(fs.loop, _found_credentials, fs)
    key, secret, token = found
    options |= {"aws_access_key_id": key, "aws_secret_access_key": secret}
    return options | ({"aws_session_token": token} if token else {})


async def _found_credentials(fs: Any) -> tuple[str, str, str | None]:
    found = await (await fs.session.get_credentials()).get_frozen_credentials()
    return found.access_key, found.secret_key, found.token
