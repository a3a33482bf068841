"""How `runlake ui` starts and ends."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest
from lakes import RUNLAKE, cli
from trainer_logs import entries, write_file, write_state
from ui_server import eventually, ui_server

from runlake.ui.server import address


def is_over(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


def test_a_busy_default_port_gives_way_to_a_free_one(busy_port, monkeypatch):
    monkeypatch.setattr(address, "DEFAULT_PORT", busy_port)
    with address.listen("127.0.0.1", None) as listener:
        assert listener.getsockname()[1] != busy_port
        assert address.is_loopback(listener)


def test_a_named_busy_port_is_an_error(busy_port, src, lake):
    done = subprocess.run([*RUNLAKE, "ui", src, "--port", str(busy_port)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: Port {busy_port} is in use.")
    assert not lake.path.exists()


@pytest.mark.parametrize(
    "arguments",
    [("--prefix", "http://hub.example/x"), ("--prefix", "/a/../b"), ("--allow-host", "https://x")],
)
def test_a_url_is_no_prefix_and_no_host(arguments):
    result = cli("ui", *arguments)
    assert result.exit_code == 2
    assert "Give only the" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nothing_is_left_when_it_ends_in_the_middle_of_a_query(src, tmp_path, ending):
    write_state(src / "run", entries(10))
    (temporary := tmp_path / "temporary").mkdir()
    # Under nohup the server would inherit a SIGHUP that is ignored, and rightly stay.
    hangs_up = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    started = ui_server(src, env={**os.environ, "TMPDIR": str(temporary)}, preexec_fn=hangs_up)
    with started as server, ThreadPoolExecutor() as pool:
        server.loaded()
        server.client.post("api/sql", json={"query": "select 1"})
        children = psutil.Process(server.process.pid).children(recursive=True)
        (worker,) = (one for one in children if not is_over(one) and "sql_process" in str(one.cmdline()))
        pool.submit(
            server.client.post, "api/sql", json={"query": "select max(hash(range)) from range(1e15::bigint)"}
        )
        eventually(lambda: worker.cpu_percent(0.1) > 10)
        server.process.send_signal(ending)
        assert server.process.wait(30) == (-ending if ending == signal.SIGKILL else 0)
        eventually(lambda: all(map(is_over, children)), seconds=30)
        assert "Traceback" not in server.stderr
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_a_request_that_never_ends_does_not_hold_up_the_end(src, lake):
    lake.ingest(src)
    (lake.path / "views").mkdir()
    os.mkfifo(lake.path / "views" / "stuck.sql")
    with ui_server() as server, ThreadPoolExecutor() as pool:
        pool.submit(server.client.get, "api/loads")
        with (lake.path / "views" / "stuck.sql").open("w"):  # opens once the server reads it
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(30) == 0
        assert "Traceback" not in server.stderr


@pytest.mark.slow
def test_listening_beyond_loopback_is_warned_of():
    with ui_server("--host", "0.0.0.0") as server:
        assert "Other machines can reach" in server.stderr
        assert urlsplit(server).hostname == socket.gethostname().lower()
        for host, status in ((socket.gethostname(), 200), ("other.example", 403)):
            answer = server.client.get(f"http://127.0.0.1:{server.port}/api/state", headers={"Host": host})
            assert answer.status_code == status


@pytest.mark.slow
def test_ctrl_c_during_the_first_load_leaves_a_warehouse_that_loads(src, lake):
    for seed in range(20):
        write_state(src / f"run-{seed}", entries(200, seed))
    with ui_server(src) as server:
        server.wait_for(lambda state: state["snapshot"] or state["loading"]["stage"] == "Reading logs")
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        eventually(lambda: all(map(is_over, children)), seconds=30)
        assert "Traceback" not in server.stderr
    lake.ingest(src)
    assert lake.value("select count(*) from runs") == 20


@pytest.mark.slow
def test_the_browser_gets_the_token_from_a_private_file(src, tmp_path):
    script = f"#!{sys.executable}\nimport sys\nopen('opened', 'w').write(sys.argv[1])\n"
    write_file(tmp_path / "browser", script).chmod(0o755)
    environment = {**os.environ, "BROWSER": str(tmp_path / "browser")}
    with ui_server(src, defaults=("--port", "0"), env=environment) as server:
        opened = eventually(lambda: Path("opened").exists() and Path("opened").read_text())
        page = Path(unquote(urlsplit(opened).path))
        assert f'url={server}"' in page.read_text()
        assert (page.stat().st_mode | page.parent.stat().st_mode) & 0o077 == 0
        main = psutil.Process(server.process.pid)
        assert server.token not in str([opened, main.cmdline(), server.stderr])
        for child in main.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                assert server.token not in str([child.cmdline(), child.environ()])
    assert not page.exists()


@pytest.mark.slow
def test_an_unexpected_fault_is_an_error_and_its_log_has_no_token(lake):
    with ui_server() as server:
        (lake.path / "current").mkdir(parents=True)
        (lake.path / "current" / "manifest.json").write_text("[" * 100_000)
        answer = server.client.get("api/state", params={"token": server.token})
        assert answer.status_code == 500
        assert "RecursionError" in answer.json()["error"]
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert "GET /api/state failed" in server.stderr
        assert server.token not in server.stderr
