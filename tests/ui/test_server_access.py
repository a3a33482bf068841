"""Who gets an answer from `runlake ui`, and what its plain routes say."""

import gzip
import shutil
from importlib.metadata import distribution
from urllib.parse import urljoin

import httpx
import pytest
from ui_server import ui_server

from runlake.warehouse.storage.attempts import last_good_check

PREFIX = "/user/me/lake"
ROUTES = [
    *(("GET", path) for path in ("", "assets/plotly.js", "no-such-page")),
    *(("GET", f"api/{name}") for name in ("state", "loads", "schema")),
    *(("POST", f"api/{name}") for name in ("sql", "sql/cancel", "sql/download", "edit/tag")),
]


@pytest.fixture(scope="module")
def server(examples_lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    shutil.copytree(examples_lake.path, folder / "lake", symlinks=True)
    arguments = "--read-only", "--prefix", f"{PREFIX}/", "--allow-host", "Hub.example:8443"
    with ui_server(*arguments, cwd=folder) as address:
        address.lake = folder / "lake"
        yield address


@pytest.fixture(scope="module")
def stranger(server):
    with httpx.Client(base_url=server.base, trust_env=False) as client:
        yield client


def assert_refused(answer, why):
    assert (answer.status_code, answer.headers["content-type"]) == (403, "text/plain; charset=utf-8")
    assert why in answer.text


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_request_needs_the_token(server, stranger, method, path):
    for offer in (
        {},
        {"params": {"token": ""}},
        {"params": {"token": server.token[:-1]}},
        {"params": {"token": "é"}},
        {"headers": {"Authorization": "Bearer wrong"}},
        {"headers": {"Cookie": f"token={server.token}"}},
    ):
        assert_refused(stranger.request(method, path, **offer), "token is missing or wrong")


def test_the_printed_address_opens_the_page_and_sets_no_cookie(server, stranger):
    assert server == f"http://127.0.0.1:{server.port}{PREFIX}/?token={server.token}"
    page = stranger.get(str(server), headers={"Authorization": "Bearer of-a-proxy"})
    assert (page.status_code, page.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert "set-cookie" not in page.headers
    assert server.token not in server.stderr


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("localhost:9000", "http://localhost:9000"),  # a tunnel
        ("[::1]:9000", "http://[::1]:9000"),
        ("hub.example", "https://hub.example"),
        ("127.0.0.1:7525", "https://hub.example:8443"),  # a proxy that rewrites Host
    ],
)
def test_tunnels_and_named_proxies_get_in(server, host, origin):
    assert server.client.get("api/state", headers={"Host": host, "Origin": origin}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "a@localhost", "localhost/x", "localhost:x", "[", ""]
)
def test_a_foreign_host_is_refused(server, host):
    assert_refused(server.client.get("api/state", headers={"Host": host}), "--allow-host")


@pytest.mark.parametrize("origin", ["http://other.example", "null", "", "http://127.0.0.1:1"])
def test_a_foreign_origin_is_refused(server, origin):
    answer = server.client.post("api/sql", json={"query": "select 1"}, headers={"Origin": origin})
    assert_refused(answer, "may not call this server")


def test_a_prefix_may_be_stripped_or_lack_its_slash(server):
    root = f"http://127.0.0.1:{server.port}"
    assert server.client.get(f"{root}/api/state").json() == server.state()
    asked = f"{root}{PREFIX}?token={server.token}"
    assert urljoin(asked, server.client.get(asked).headers["location"]) == server
    assert server.client.get(f"{root}{PREFIX}x/api/state").status_code == 404


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_read_only_refuses_every_edit(server, method):
    for path in ("api/edit/tag", "api/%65dit/new", f"http://127.0.0.1:{server.port}/api/edit/rename"):
        assert_refused(server.client.request(method, path, json={}), "--read-only")


def test_answers_and_refusals_have_protective_headers(server, stranger):
    for answer in (*map(server.client.get, ("", "api/state", "api/nothing")), stranger.get("")):
        names = "referrer-policy", "x-content-type-options", "x-frame-options", "cache-control"
        assert [answer.headers[name] for name in names] == ["no-referrer", "nosniff", "DENY", "no-store"]


def test_state(server):
    assert server.state() == {
        "warehouse": str(server.lake),
        "snapshot": 1,
        "read_only": True,
        "watching": [],
        "loading": None,
        "checked_at": last_good_check(server.lake).isoformat(),
        "load_error": None,
    }


def test_plotly_comes_from_its_package_compressed_and_cacheable(server):
    with server.client.stream("GET", "assets/plotly.js") as answer:
        sent = gzip.decompress(b"".join(answer.iter_raw()))
    assert sent == distribution("plotly").locate_file("plotly/package_data/plotly.min.js").read_bytes()
    assert answer.headers["content-type"].startswith("text/javascript")
    assert "max-age" in answer.headers["cache-control"]


@pytest.mark.parametrize(
    "path", ["docs", "redoc", "openapi.json", "assets/", "assets/%2e%2e/__init__.py", "assets/cookbook.json"]
)
def test_nothing_else_is_served(server, path):
    answer = server.client.get(path)
    assert (answer.status_code, list(answer.json())) == (404, ["error"])


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b'{"query": 1}', b'{"query": "\\ud800"}', b'{"query": "select 1"}']
)
def test_a_malformed_request_gets_an_error(server, body):
    headers = {"Content-Type": "application/json"}
    answer = server.client.post("api/sql/download", content=body, headers=headers)
    assert (answer.status_code, list(answer.json())) == (400, ["error"])
