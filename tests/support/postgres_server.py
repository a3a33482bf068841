"""A real PostgreSQL on loopback. A test module imports both `postgres_server` and `database`."""

import glob
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from real_parts import missing
from s3_server import free_ports

PASSWORD = "l00p/b@ck:pa$$?w=rd"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "autovacuum": "off",
}


@dataclass
class Database:
    """One with an owner of the same name, who has no other rights."""

    port: int
    name: str

    @property
    def url(self):
        return self.url_with(quote(PASSWORD, safe=""))

    @property
    def public_url(self):
        return self.url_with(None)

    def url_with(self, password, user=None):
        login = (user or self.name) + ("" if password is None else f":{password}")
        return f"postgresql://{login}@127.0.0.1:{self.port}/{self.name}"

    def connect(self, user=None):
        login = {"user": user or self.name, "password": PASSWORD, "dbname": self.name}
        options = "-c search_path=runlake,public -c timezone=UTC"
        return psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, options=options, **login)

    def rows(self, sql, *values, user=None):
        with self.connect(user) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else None

    def value(self, sql, *values, user=None):
        ((value,),) = self.rows(sql, *values, user=user)
        return value

    def new_user(self):
        name = f"u{uuid.uuid4().hex[:12]}"
        self.rows(f"create user {name} password '{PASSWORD}'", user="postgres")
        return name


_running = []


@pytest.fixture(scope="session")
def postgres_server():
    """The server's own database."""
    # pytest makes a fixture anew for each module that imports it.
    if _running:
        yield _running[0]
        return
    folders = [os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")]  # Debian keeps it off PATH
    if not (program := shutil.which("postgres", path=os.pathsep.join(folders))):
        missing("PostgreSQL (postgres) is not on PATH")
    program = Path(program).resolve()
    # It refuses to run as root, and no other user may enter pytest's folders.
    account = pwd.getpwnam("nobody") if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        options = {"cwd": folder, "env": {"LC_ALL": "C"}}
        if account:
            os.chown(folder, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        create = [
            "-D",
            "data",
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-N",
        ]
        subprocess.run(
            [program.with_name("initdb"), *create], check=True, stdout=subprocess.DEVNULL, **options
        )
        (port,) = free_ports(1)
        settings = (f"--{name}={value}" for name, value in (_SETTINGS | {"port": port}).items())
        with Path(folder, "log").open("wb") as log:
            process = subprocess.Popen([program, "-D", "data", *settings], stdout=log, stderr=log, **options)
        try:
            _running.append(_once_ready(Database(port, "postgres"), process, Path(folder, "log")))
            yield _running[0]
        finally:
            _running.clear()
            process.send_signal(signal.SIGQUIT)  # at once, and with its children
            process.wait()


def _once_ready(server, process, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        try:
            server.rows("select 1")
            return server
        except psycopg.OperationalError:
            time.sleep(0.1)
    pytest.fail(f"PostgreSQL did not start:\n{log.read_text()[-2000:]}")


@pytest.fixture
def database(postgres_server, monkeypatch, tmp_path):
    """A new, empty database. The developer's own settings and passwords are out of sight."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
    name = postgres_server.new_user()
    postgres_server.rows(f"create database {name} owner {name}")
    yield Database(postgres_server.port, name)
    postgres_server.rows(f"drop database {name} with (force)")
