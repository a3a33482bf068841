"""A writer opens only the rows of the ledger that it needs, and gets what it would get with all of them."""

import random

import pytest
from event_files import write_trainer_events
from lakes import EXAMPLES, FIXTURES
from trainer_logs import entries, write_checkpoint

from runlake.pipeline.bookkeeping.ledger import LINK_ROWS, Ledger
from runlake.pipeline.bookkeeping.stored_rows import StoredRows
from runlake.pipeline.identity.candidates import _keys, may_share_a_key
from runlake.pipeline.identity.logs import Link
from runlake.pipeline.transactions import open_dry_run
from runlake.warehouse.storage import parquet
from runlake.warehouse.tables import LINKS


def as_rows(links):
    return sorted((log_id, path, *link) for log_id, own in links.items() for path, link in own.items())


@pytest.mark.parametrize("seed", range(10))
def test_it_behaves_as_a_dict_whatever_is_opened(seed):
    rng = random.Random(seed)
    model = {f"log{n}": {f"/f{n}": Link(True, n), f"/shared{n % 7}": Link(False)} for n in range(60)}
    stored = {log_id: dict(own) for log_id, own in model.items()}
    rows = StoredRows(LINK_ROWS, parquet.from_tuples(LINKS, as_rows(model)))
    for step in range(40):
        key = f"log{rng.randrange(70)}"
        match rng.randrange(6):
            case 0:
                model[key], rows[key] = {"/new": Link(True, step)}, {"/new": Link(True, step)}
            case 1:
                assert rows.pop(key, None) == model.pop(key, None)
            case 2 if key in model:
                model[key]["/more"] = rows[key]["/more"] = Link(False, step)
            case 3:
                path = f"/shared{rng.randrange(7)}"
                opened = rows.open_where("file_path", [path])
                assert {log_id: own for log_id, own in opened.items() if path in own} == {
                    log_id: own for log_id, own in model.items() if path in own
                }
            case _:
                assert rows.open([key]).get(key) == model.get(key)
        assert sorted(zip(*parquet.to_columns(rows.table()), strict=True)) == as_rows(model)
        assert rows.changed() == {one for one in {*model, *stored} if model.get(one) != stored.get(one)}
        assert rows.column("log_id").keys() == model.keys()
    assert dict(rows) == model


def test_no_stored_log_that_shares_a_key_is_overlooked(src, lake):
    write_checkpoint(src / "deep" / "job", entries(9))
    write_trainer_events(src / "deep" / "job" / "tensorboard" / "version_0", entries(5, seed=1))
    write_trainer_events(src / "elsewhere", entries(9))
    lake.ingest(src, EXAMPLES, FIXTURES / "wandb", FIXTURES / "mlflow" / "mlruns")
    with open_dry_run(lake.path) as transaction:
        rows = Ledger(transaction).logs
    logs, pairs, chosen_in_all = list(rows.values()), 0, 0
    for seeker in logs:
        chosen = rows.stored.filter(may_share_a_key(rows.stored, [seeker]))["log_id"].to_pylist()
        sharing = {log.log_id for log in logs if not set(_keys(log)).isdisjoint(_keys(seeker))}
        assert sharing <= set(chosen)
        pairs, chosen_in_all = pairs + len(sharing) - 1, chosen_in_all + len(chosen)
    assert pairs > 10
    assert chosen_in_all < len(logs) ** 2 / 2


@pytest.fixture
def most_opened(src, lake, monkeypatch):
    """Of 60 unfinished runs. Gives the most rows that an action opens of any one table."""
    for seed in range(60):
        write_checkpoint(src / f"run-{seed:02}", entries(5, seed), max_steps=100)
    lake.ingest(src)
    made, begin = [], StoredRows.__init__
    monkeypatch.setattr(
        StoredRows, "__init__", lambda rows, *given: (begin(rows, *given), made.append(rows))[0]
    )

    def run(action):
        made.clear()
        action()
        return max(len(rows.before) for rows in made)

    return run


def test_a_commit_opens_the_rows_of_the_runs_that_it_changes(src, lake, most_opened):
    write_checkpoint(src / "run-07", entries(9, 7), max_steps=100)
    assert most_opened(lambda: lake.ingest(src / "run-07")) == 1
    write_checkpoint(src / "newcomer", entries(9, 99))
    assert most_opened(lambda: lake.ingest(src / "newcomer")) == 0
    assert most_opened(lambda: lake.run("tag", "run-03", "data=clean")) == 1
    assert most_opened(lambda: lake.run("forget", "run-04", "--yes")) == 1
    assert lake.rows("select count(*), sum(steps_done) from runs") == [(60, 58 * 5 + 2 * 9)]
    assert lake.rows("select count(*), count(distinct run_id) from checkpoints") == [(61, 60)]
