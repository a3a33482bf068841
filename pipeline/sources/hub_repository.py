"""The requests that list and read one repository, or bucket, of the Hugging Face Hub.

They go through huggingface_hub's session, but not through its file system, which asks the API about each file
that it opens, nor through `HfApi`, which lists with no timeout and does not wait for most rate limits.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers, http_backoff  # pyright: ignore[reportPrivateImportUsage]

from ...warehouse.stores import Store, StoreError
from .hub_limits import limit_on
from .remote import StoredObject

_ADDRESS = re.compile(
    r"hf://(?:(?P<kind>dataset|space|kernel|bucket)s/)?+(?P<name>[\w.-]+(?:/[\w.-]+|(?!/)))"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?(?=/|$)"
)
_PASSING_FAULTS = (408, 500, 502, 503, 504)
_LEAST_TIMEOUT_SECONDS = 60


class Commit(NamedTuple):
    id: str
    time: float


class Repository:
    """Paths are those inside it. A request that fails raises OSError, or one of the HTTP client's errors."""

    def __init__(self, store: Store) -> None:
        found = _ADDRESS.match(store.url)
        if not found or not {"", ".", ".."}.isdisjoint(store.path.split("/")):
            raise StoreError(
                f"{store.url} names no repository. Write it as hf://OWNER/NAME or hf://datasets/OWNER/NAME, "
                "which @REVISION and /FOLDER may follow."
            )
        self.url = found[0]
        self._kind, self._name = found["kind"] or "model", found["name"]
        self._revision = quote(unquote(found["revision"] or "main"), safe="")
        self._is_bucket = self._kind == "bucket"
        if self._is_bucket and found["revision"]:
            raise StoreError(f"{store.url} is a bucket, which has no revisions. Leave out the @REVISION.")
        self._api = f"{constants.ENDPOINT}/api/{self._kind}s/{self._name}"
        with store.errors():
            self._headers = build_hf_headers(token=store.token, library_name="runlake")
            self._login = self._headers.get("authorization")
            # The HTTP client would quote such a header in its error.
            if self._login and not re.fullmatch(r"Bearer [!-~]+", self._login):
                raise PermissionError("the token is empty or has a character that no token has")

    def newest_commit(self) -> Commit:
        """A bucket has no commits, and is read as it is."""
        if self._is_bucket:
            return Commit("", _seconds(self._ask(self._api).json()["createdAt"]))
        url = f"{self._api}/revision/{self._revision}"
        found = self._ask(url, params={"expand": ["sha", "lastModified"]}).json()
        return Commit(found["sha"], _seconds(found["lastModified"]))

    def is_folder(self, path: str) -> bool:
        if not path:
            self.newest_commit()  # fails if there is no such repository
            return True
        if self._is_bucket:
            return not self._ask(f"{self._api}/paths-info", "POST", json={"paths": [path]}).json()
        found = self._ask(f"{self._api}/paths-info/{self._revision}", "POST", data={"paths": [path]}).json()
        if not found:
            raise FileNotFoundError("the repository has no such path")
        return found[0]["type"] != "file"

    def entries(
        self, commit: Commit, folder: str, recursive: bool, with_times: bool
    ) -> Iterator[tuple[str, StoredObject | None]]:
        """Paths below the folder, with None for a subfolder.

        A page has 1,000 entries, or 50 with their times. Without, each has the time of the commit.
        """
        url = "/".join(filter(None, (self._api, "tree", commit.id, quote(folder, safe=""))))
        params = {"recursive": recursive} | ({} if self._is_bucket else {"expand": with_times})
        prefix = f"{folder}/" if folder else ""
        while url:
            page = self._ask(url, params=params)
            for entry in page.json():
                if entry["path"].startswith(prefix):  # a bucket also gives runs2 for runs
                    described = _described(entry, commit) if entry["type"] == "file" else None
                    yield entry["path"].removeprefix(prefix), described
            url, params = page.links.get("next", {}).get("url"), None

    def content(self, commit: Commit, path: str, start: int, end: int | None) -> bytes:
        url = (
            f"{constants.ENDPOINT}/buckets/{self._name}/resolve/{quote(path)}"
            if self._is_bucket
            else hf_hub_url(self._name, path, repo_type=self._kind, revision=commit.id)
        )
        part = {"range": f"bytes={start}-{'' if end is None else end - 1}", "accept-encoding": "identity"}
        answer = self._ask(url, headers=part if start or end is not None else None)
        # A mirror may ignore the range.
        return answer.content if answer.status_code == 206 else answer.content[start:end]

    def _ask(self, url: str, method: Any = "GET", headers: dict[str, str] | None = None, **data: Any) -> Any:
        limit = limit_on(constants.ENDPOINT, self._login, not url.startswith(f"{constants.ENDPOINT}/api/"))
        while True:
            limit.wait()
            answer = http_backoff(
                method,
                url,
                headers=self._headers | (headers or {}),
                timeout=max(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LEAST_TIMEOUT_SECONDS),
                max_retries=2,
                retry_on_status_codes=_PASSING_FAULTS,
                **data,
            )
            if answer.status_code != 429:
                break
            limit.note_refusal(answer.headers)
        limit.note_answer()
        if not answer.is_success:
            raise self._refusal(answer.status_code, answer.headers.get("x-error-code"))
        return answer

    def _refusal(self, status: int, code: str | None) -> OSError:
        if code == "GatedRepo":
            return PermissionError("the repository is gated, and its terms must be accepted on the Hub")
        # The Hub does not tell strangers which private repositories there are.
        if code == "RepoNotFound" or (status == 401 and not self._login):
            return PermissionError(f"{self.url} is private, or does not exist")
        if code == "RevisionNotFound":
            return FileNotFoundError("the repository has no such revision")
        kind = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError}.get(status, OSError)
        return kind(f"the Hub answered {status} {code or ''}".strip())


def _described(entry: dict[str, Any], commit: Commit) -> StoredObject:
    when = (entry.get("lastCommit") or {}).get("date") or entry.get("mtime") or entry.get("uploadedAt")
    signature = f"{entry['size']}:{entry.get('oid') or entry['xetHash']}"
    return StoredObject(entry["size"], _seconds(when) if when else commit.time, signature)


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
