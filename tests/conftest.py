import atexit
import os
import shutil
import tempfile

import pytest

# Before anything imports Prefect or an S3 client.
_PREFECT_HOME = tempfile.mkdtemp(prefix="prefect-home-")
atexit.register(shutil.rmtree, _PREFECT_HOME, ignore_errors=True)
for name in [name for name in os.environ if name.startswith(("RUNLAKE_", "PREFECT_"))]:
    del os.environ[name]
os.environ.update(
    PREFECT_HOME=_PREFECT_HOME,
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    AWS_EC2_METADATA_DISABLED="true",
)

from lakes import EXAMPLES, SHARED_RUNS, Lake  # noqa: E402

_SLOW_FIXTURES = {"api", "start", "s3_server", "postgres_server", "shared_runs"}


def pytest_itemcollected(item):
    """A test that needs a Prefect, S3 or PostgreSQL server, or real logs, is slow without saying so."""
    if _SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    """No test sees the developer's runlake.toml or writes ./lake into the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _many_loads(request, monkeypatch):
    """The catalog and the findings take most of a tiny load, so a test with very many may leave them out."""
    if request.node.get_closest_marker("many_loads"):
        monkeypatch.setattr("runlake.warehouse.storage.transaction.Transaction.begin_catalog", lambda _: None)
        monkeypatch.setattr("runlake.warehouse.storage.transaction.refresh_catalog", lambda *_: None)
        monkeypatch.setattr("runlake.warehouse.checks.new_findings.new_findings", lambda *_: [])


@pytest.fixture
def src(tmp_path):
    (tmp_path / "src").mkdir()
    return tmp_path / "src"


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.fixture(scope="session")
def examples_lake(tmp_path_factory):
    """examples/runs, loaded once. Only for reading."""
    return _loaded(tmp_path_factory, EXAMPLES)


@pytest.fixture(scope="session")
def shared_runs():
    if not SHARED_RUNS.is_dir():
        pytest.skip("the real logs in ../shared/runs are not here")
    return SHARED_RUNS


@pytest.fixture(scope="session")
def grpo_lake(tmp_path_factory, shared_runs):
    """Five real GRPO runs, loaded once. Only for reading."""
    return _loaded(tmp_path_factory, shared_runs / "grpo")


@pytest.fixture(scope="session")
def public_lake(tmp_path_factory, shared_runs):
    """Public output directories of every format, loaded once. Only for reading."""
    return _loaded(tmp_path_factory, shared_runs / "public")


def _loaded(tmp_path_factory, source):
    lake = Lake(tmp_path_factory.mktemp("loaded") / "lake")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(lake.path.parent)
        lake.ingest(source)
    return lake
