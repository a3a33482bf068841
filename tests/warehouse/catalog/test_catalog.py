import json
import os
import shutil
import subprocess
import sys

import duckdb
import pytest
from catalog_client import OLD_DUCKDBS, Client, ClientError
from lakes import EXAMPLES, Lake
from real_parts import missing
from trainer_logs import entries, write_args, write_file, write_state

from runlake.warehouse.catalog import build as catalog_file
from runlake.warehouse.catalog import refresh as catalog
from runlake.warehouse.query.definitions import built_in, quote_text
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.tables import PUBLIC_TABLES

MACRO_CALLS = [
    "smoothed_curves('reward', smoothing := 5)",
    "aligned_curves('reward', axis := 'tokens', points := 7)",
    "value_at('reward', 30)",
    "first_reached('reward', 1.0)",
    "group_curves('reward', points := 5)",
    "group_stats()",
    "param_effects('reward')",
    "group_differences((select min(group_name) from run_groups where group_size > 1))",
]


@pytest.fixture(scope="module", params=[None, *(OLD_DUCKDBS or ["old"])])
def client(request, tmp_path_factory):
    if request.param and not OLD_DUCKDBS:
        missing("OLD_DUCKDB_PATH is not set")
    client = Client(request.param, tmp_path_factory.mktemp("elsewhere"))
    yield client
    client.end()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A warehouse of 5 points, and a copy of it from when it had 3. Only for reading."""
    folder = tmp_path_factory.mktemp("pair")
    lake = Lake(folder / "it's [a] *lake? é" / "metric=loss" / "lake")
    write_state(folder / "src/a", [{"loss": 1.0, "step": step} for step in range(1, 4)])
    lake.ingest(folder / "src")
    shutil.copytree(lake.path, folder / "copy", symlinks=True)
    write_state(folder / "src/a", [{"loss": 1.0, "step": step} for step in range(1, 6)])
    lake.ingest(folder / "src")
    return lake.path / "catalog.duckdb", folder / "copy" / "catalog.duckdb"


@pytest.fixture
def small(lake, src):
    write_state(src / "a", entries(3))
    write_args(src / "a", learning_rate=0.1, warmup=5)
    lake.ingest(src)
    return lake


def same_rows(rows):
    """Sums of floats depend on the order in which threads finish."""
    listed = json.loads(json.dumps(rows, default=str), parse_float=lambda text: round(float(text), 7) + 0.0)
    return sorted(map(repr, listed))


def ask(lake, sql):
    with duckdb.connect(lake.path / "catalog.duckdb", read_only=True) as connection:
        return connection.sql(sql).fetchall()


def inode(lake):
    return (lake.path / "catalog.duckdb").stat().st_ino


@pytest.mark.slow
def test_every_public_name_answers_as_in_runlake(client, examples_lake):
    public = [definition for definition in built_in().values() if definition.public]
    assert {call.partition("(")[0] for call in MACRO_CALLS} == {one.name for one in public if one.is_macro}
    views = [one.name for one in public if not one.is_macro]
    client.open(examples_lake.path / "catalog.duckdb")
    client.rows("set timezone = 'UTC'")
    for source in ["run_params", *(table.name for table in PUBLIC_TABLES), *views, *MACRO_CALLS]:
        query = f"select * from {source}"
        assert same_rows(client.rows(query)) == same_rows(examples_lake.rows(query)), source


def test_nothing_in_it_has_a_lambda(examples_lake):
    """In the old storage format it becomes `x -> y`, of which the command line warns amid its output."""
    stored = (
        "select function_name as name, macro_definition as sql from duckdb_functions() where not internal"
    )
    stored += " union all select view_name, sql from duckdb_views() where not internal"
    assert ask(examples_lake, rf"select name from ({stored}) where regexp_matches(sql, '->\s+[^\s'']')") == []


def test_findings_of_real_runs_are_the_same(client, grpo_lake):
    client.open(grpo_lake.path / "catalog.duckdb")
    assert same_rows(client.rows("from findings")) == same_rows(grpo_lake.rows("from findings")) != []


def test_tables_views_macros_and_columns_have_comments(client, examples_lake):
    client.open(examples_lake.path / "catalog.duckdb")
    public = "not internal and not starts_with({}, '_')"
    views = dict(
        client.rows(f"select view_name, comment from duckdb_views() where {public.format('view_name')}")
    )
    macros = dict(
        client.rows(
            "select function_name, comment from duckdb_functions() "
            f"where function_type = 'table_macro' and {public.format('function_name')}"
        )
    )
    assert views["runs"] == "One row per run."
    assert len(macros) == len(MACRO_CALLS) and all(macros.values()) and all(views.values())
    columns = f"from duckdb_columns() where {public.format('table_name')} and table_name != 'run_params'"
    assert client.rows(f"select table_name, column_name {columns} and comment is null") == []
    assert client.value(f"select comment {columns} and table_name = 'metrics' and column_name = 'value'") == (
        "A finite number, or NULL."
    )


def test_odd_characters_in_the_path(client, pair):
    client.open(pair[0])
    assert client.rows("select metric, count(*) from curves group by all") == [("loss", 5)]


def test_a_copy_reads_its_own_tables(client, pair):
    client.open(pair[1])
    assert client.value("select count(*) from curves") == 3


@pytest.mark.parametrize("name", ["catalog.duckdb", "other.duckdb"])
def test_a_catalog_copied_alone_reads_nothing(client, pair, tmp_path, name):
    client.open(shutil.copy(pair[0], tmp_path / name))
    with pytest.raises(ClientError, match=r"No files found|cannot find its tables"):
        client.rows("select count(*) from metrics")


def test_attached_it_works_in_place_and_a_copy_is_refused(client, pair):
    client.open(":memory:")
    client.rows(f"attach {quote_text(str(pair[0]))} as lake (read_only); use lake")
    assert client.value("select count(*) from curves") == 5
    client.open(":memory:")
    client.rows(f"attach {quote_text(str(pair[1]))} as lake (read_only); use lake")
    for table in ("curves", "metrics", "run_params"):
        with pytest.raises(ClientError, match="cannot find its tables"):
            client.rows(f"select count(*) from lake.{table}")


def test_attached_to_another_lake_it_never_gives_that_lakes_rows(client, pair, examples_lake):
    client.open(examples_lake.path / "catalog.duckdb")
    client.rows(f"attach {quote_text(str(pair[0]))} as other (read_only)")
    with pytest.raises(ClientError, match="cannot find its tables"):
        client.rows("select count(*) from other.metrics")
    client.rows("use other")
    assert client.value("select count(*) from metrics") == 5


def test_held_open_it_blocks_no_load_and_sees_new_rows(client, small, src):
    client.open(small.path / "catalog.duckdb")
    assert client.rows("select learning_rate, warmup from run_params") == [(0.1, 5)]
    # A column arrives, one goes and one changes its type.
    write_state(src / "a", entries(4))
    write_args(src / "a", learning_rate=0.1)
    write_state(src / "b", entries(2, seed=1))
    write_args(src / "b", learning_rate=0.2, beta=0.5, warmup="auto")
    small.ingest(src)
    assert client.value("select count(*) from curves where metric = 'loss'") == 6
    assert client.rows("select learning_rate from run_params order by 1") == [(0.1,), (0.2,)]
    if client.version < "1.5":
        client.open(small.path / "catalog.duckdb")
    assert client.value("select beta from run_params where beta is not null") == 0.5


def test_it_is_left_alone_while_it_is_right_and_duckdb_is_not_imported(small, src):
    before = inode(small)
    write_state(src / "a", entries(4))
    assert small.ingest(src).runs_updated == 1
    check = "import sys; from runlake.pipeline import ingest; ingest(*sys.argv[1:])"
    check += "; print('duckdb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check, src, small.path], text=True) == "False\n"
    assert inode(small) == before


@pytest.mark.parametrize("harm", [os.remove, lambda path: path.write_bytes(b"junk")])
def test_a_load_that_changes_nothing_mends_it(small, src, harm):
    harm(small.path / "catalog.duckdb")
    write_file(small.path / "catalog.partial", "left by a crash")
    small.ingest(src)
    assert ask(small, "select name from runs") == [("a",)]
    assert not (small.path / "catalog.partial").exists()


def test_a_load_rebuilds_it_in_a_moved_warehouse_and_for_a_new_release(small, src, tmp_path, monkeypatch):
    moved = Lake(small.path.rename(tmp_path / "moved"))
    moved.ingest(src)
    with duckdb.connect() as connection:
        connection.sql(f"attach '{moved.path}/catalog.duckdb' as lake (read_only)")
        assert connection.sql("select name from lake.runs").fetchall() == [("a",)]
    before = inode(moved)
    monkeypatch.setattr(catalog, "_release_digest", lambda: "the next")
    moved.ingest(src)
    assert inode(moved) != before


def test_users_views_are_in_it_and_a_broken_one_is_skipped(small, src, caplog):
    write_file(small.path / "views/rates.sql", "-- Our rates.\nselect name, learning_rate from z_base;")
    write_file(small.path / "views/z_base.sql", "from runs join run_params using (run_id)")
    write_file(small.path / "views/broken.sql", "select nothing from runs")
    write_file(small.path / "views/writes.sql", "copy runs to 'stolen.csv'")
    small.ingest(src)
    assert ask(small, "from rates") == [("a", 0.1)]
    assert ask(small, "select comment from duckdb_views() where view_name = 'rates'") == [("Our rates.",)]
    assert "broken.sql is skipped" in caplog.text and "writes.sql is skipped" in caplog.text
    assert not os.path.exists("stolen.csv")


def test_users_views_may_be_called_as_columns(small, src, caplog):
    for name in ("status", "loss", "learning_rate"):
        write_file(small.path / f"views/{name}.sql", "select name from run_summary")
    write_file(small.path / "views/finals.sql", "select name as score from run_summary")
    write_file(small.path / "views/score.sql", "select score from finals")
    small.ingest(src)
    assert "is skipped" not in caplog.text
    assert ask(small, "from status, loss, learning_rate, score") == [("a",) * 4]


def test_a_failure_only_warns_and_the_next_load_makes_it_good(lake, src, monkeypatch, caplog):
    write_state(src / "a", entries(3))
    with monkeypatch.context() as patch:
        patch.setitem(catalog_file._SETTINGS, "storage_compatibility_version", "no such version")
        assert lake.ingest(src).runs_new == 1
    assert "Could not rebuild" in caplog.text
    assert not list(lake.path.glob("catalog.*"))
    lake.ingest(src)
    assert ask(lake, "select name from runs") == [("a",)]


def test_it_honours_the_umask(lake):
    before = os.umask(0o002)
    try:
        lake.ingest(EXAMPLES / "sft")
    finally:
        os.umask(before)
    modes = {path.name: path.stat().st_mode & 0o777 for path in lake.path.glob("catalog.*")}
    assert modes == {"catalog.duckdb": 0o664, "catalog.stamp": 0o664}


def test_one_begun_ahead_is_finished_or_cleared(small):
    os.remove(small.path / "catalog.duckdb")
    with catalog.catalog_begun(small.path):
        pass
    assert [path.name for path in small.path.glob("catalog.*")] == ["catalog.stamp"]
    with catalog.catalog_begun(small.path):
        catalog.refresh_catalog(current_snapshot(small.path))
    assert ask(small, "select name from run_summary") == [("a",)]
