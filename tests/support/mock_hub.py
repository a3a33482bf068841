"""A Hugging Face Hub on loopback, with the requests that huggingface_hub makes to list and read."""

import hashlib
import importlib
import json
import math
import os
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

import pytest

TOKEN = "hf" + "_" + "madeUp"
FIRST_COMMIT_AT = 1_750_000_000
_NAME = r"(?P<name>[^/]+/[^/]+)"
_API = re.compile(rf"/api/(?P<kind>\w+)/{_NAME}(?:/(?P<verb>[\w-]+)(?:/(?P<rest>.*))?)?")
_RESOLVE = re.compile(rf"/(?:(?P<kind>datasets|spaces|buckets)/)?{_NAME}/(?P<verb>resolve)/(?P<rest>.*)")
# Such files are kept in LFS, and served by another host.
_LARGE = re.compile(r".*(tfevents.*|\.bin|\.safetensors|\.parquet|\.db)")


class Commit(NamedTuple):
    id: str
    date: str
    # Each with its content, and the id and date of the commit that wrote it.
    files: dict[str, tuple[bytes, str, str]]


class Refusal(Exception):
    def __init__(self, status, code=None, **headers):
        self.answer = status, headers | ({"X-Error-Code": code} if code else {}), b'{"error": "Refused"}'


@dataclass
class Quota:
    """So many requests in a window, which begins with the first that is refused."""

    requests: int
    seconds: float
    header: str | None = "RateLimit"
    used: int = 0
    ends: float = math.inf

    def take(self, kind):
        now = time.monotonic()
        if now >= self.ends:
            self.used, self.ends = 0, math.inf
        self.used += 1
        if self.used > self.requests:
            self.ends = min(self.ends, now + self.seconds)
            left = int(self.ends - now)
            told = {"RateLimit": f'"{kind}";r=0;t={left}', "Retry-After": str(left)}
            raise Refusal(429, **{name: text for name, text in told.items() if name == self.header})


class Hub:
    def __init__(self):
        self.endpoint = self.cdn = ""
        # By repository, such as models/lab/sft: its commits by branch, tag and id.
        self.revisions = {}
        self.private, self.gated, self.renamed = set(), set(), {}
        # By kind of request: api, resolvers or cdn.
        self.quotas = {}
        self.honours_ranges = True
        # Called with each request's kind and path. It may raise a Refusal.
        self.before = lambda kind, path: None
        # Kind, path, status and the Authorization header.
        self.requests = []
        self._blobs = {}
        self._lock = threading.RLock()

    def commit(self, repository, files, branch="main"):
        """None deletes a file. Each commit is an hour after the last."""
        revisions = self.revisions.setdefault(repository, {})
        number = len({one.id for one in revisions.values()})
        sha = hashlib.sha1(f"{repository} {number}".encode()).hexdigest()
        date = datetime.fromtimestamp(FIRST_COMMIT_AT + 3600 * number, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        before = revisions[branch].files if branch in revisions else {}
        after = before | {path: (data, sha, date) for path, data in files.items()}
        kept = {path: file for path, file in after.items() if file[0] is not None}
        revisions[sha] = revisions[branch] = Commit(sha, date, kept)
        return sha

    def upload(self, repository, folder):
        paths = (path for path in folder.rglob("*") if path.is_file())
        return self.commit(repository, {str(path.relative_to(folder)): path.read_bytes() for path in paths})

    def paths(self, kind, status=None):
        return [one[1] for one in self.requests if one[0] == kind and status in (None, one[2])]

    def answer(self, is_cdn, target, headers, body):
        url = urlsplit(target)
        kind = "cdn" if is_cdn else "api" if url.path.startswith("/api/") else "resolvers"
        with self._lock:
            try:
                self.before(kind, target)
                if kind in self.quotas:
                    self.quotas[kind].take(kind)
                answer = (
                    self._part(self._blobs[url.path], headers) if is_cdn else self._route(url, headers, body)
                )
            except Refusal as refusal:
                answer = refusal.answer
            self.requests.append((kind, target, answer[0], headers.get("Authorization")))
        return answer

    def _route(self, url, headers, body):
        found = _API.fullmatch(url.path) or _RESOLVE.fullmatch(url.path)
        if not found:
            raise Refusal(404)
        kind, verb, rest = found["kind"] or "models", found["verb"], found["rest"] or ""
        repository, login = f"{kind}/{found['name']}", headers.get("Authorization")
        if new_name := self.renamed.get(repository):
            return 307, {"Location": url.geturl().replace(found["name"], new_name, 1)}, b""
        if login not in (None, f"Bearer {TOKEN}"):
            raise Refusal(401, **{"X-Error-Message": "Invalid credentials in Authorization header"})
        if repository not in self.revisions or (repository in self.private and not login):
            raise Refusal(404 if login else 401, "RepoNotFound")
        is_bucket = kind == "buckets"
        revision, _, path = ("main", "", rest) if is_bucket else rest.partition("/")
        commit, path = self.revisions[repository].get(unquote(revision) or "main"), unquote(path)
        if not commit:
            raise Refusal(404, "RevisionNotFound")
        if verb == "resolve":
            if repository in self.gated:
                raise Refusal(403 if login else 401, "GatedRepo")
            return self._file(commit, path, headers, is_bucket)
        if verb == "tree":
            return self._tree(commit, path, url, is_bucket)
        if verb == "paths-info":
            asked = json.loads(body) if is_bucket else parse_qs(body.decode())
            known = commit.files if is_bucket else _with_folders(commit)
            expand = asked.get("expand") == ["true"]
            return _json([_entry(commit, one, expand, is_bucket) for one in asked["paths"] if one in known])
        if verb == "commits":
            return _json([{"id": commit.id, "authors": [], "date": commit.date, "title": "", "message": ""}])
        about = {"id": found["name"], "private": repository in self.private, "createdAt": commit.date}
        if is_bucket:
            return _json(about | {"size": 0, "totalFiles": len(commit.files)})
        return _json(about | {"sha": commit.id, "lastModified": commit.date})

    def _tree(self, commit, folder, url, is_bucket):
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        recursive, expand = (query.get(name) == "true" for name in ("recursive", "expand"))
        prefix = f"{folder}/" if folder else ""
        below = [path for path in _with_folders(commit) if path.startswith(prefix)]
        if folder and not below and not is_bucket:
            raise Refusal(404, "EntryNotFound")
        if not recursive:
            below = [path for path in below if "/" not in path.removeprefix(prefix)]
        elif is_bucket:
            below = sorted(path for path in commit.files if path.startswith(folder))
        start = int(query.get("cursor", 0))
        end = start + (50 if expand else 1000)
        link = f'<{self.endpoint}{url.path}?{urlencode(query | {"cursor": end})}>; rel="next"'
        page = [_entry(commit, path, expand, is_bucket) for path in below[start:end]]
        return _json(page, {"Link": link} if end < len(below) else {})

    def _file(self, commit, path, headers, is_bucket):
        if path not in commit.files:
            raise Refusal(404, "EntryNotFound")
        data = commit.files[path][0]
        if not is_bucket and not _LARGE.fullmatch(path):
            return self._part(data, headers)
        blob = f"/{_hash(data)}/{quote(path)}"
        self._blobs[blob] = data
        return 302, {"Location": f"{self.cdn}{blob}?Signature=signed"}, b""

    def _part(self, data, headers):
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", ""))
        if not asked or not self.honours_ranges:
            return 200, {}, data
        start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
        if start >= len(data):
            raise Refusal(416)
        return 206, {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}, data[start:end]


def _json(value, headers=None):
    return 200, {"Content-Type": "application/json"} | (headers or {}), json.dumps(value).encode()


def _hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _with_folders(commit):
    folders = {path[:at] for path in commit.files for at, letter in enumerate(path) if letter == "/"}
    return sorted(folders) + sorted(commit.files)


def _entry(commit, path, expand, is_bucket):
    data, sha, date = commit.files.get(path, (b"", commit.id, commit.date))
    entry = {"type": "file" if path in commit.files else "directory", "path": path, "size": len(data)}
    if is_bucket:
        return entry | {"xetHash": _hash(data), "mtime": date, "uploadedAt": date}
    last_commit = {"lastCommit": {"id": sha, "title": "", "date": date}} if expand else {}
    return entry | {"oid": _hash(data)} | last_commit


@contextmanager
def _serving(hub, is_cdn):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = hub.answer(is_cdn, self.path, self.headers, sent)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def running_hub():
    hub = Hub()
    with _serving(hub, False) as hub.endpoint, _serving(hub, True) as hub.cdn:
        yield hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The only Hub that this process and its children know."""
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    with running_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf-home"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        # The client reads its variables once, and a process remembers the limits that it met.
        importlib.reload(importlib.import_module("huggingface_hub.constants"))
        importlib.import_module("runlake.pipeline.sources.hub_limits").limit_on.cache_clear()
        yield hub
