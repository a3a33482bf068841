"""What the campaign asks of runlake. Each runs in a process of its own."""

from typing import NamedTuple

from runlake.pipeline import ingest
from runlake.pipeline.transactions import open_transaction
from runlake.warehouse import Warehouse
from runlake.warehouse.config import Config
from runlake.warehouse.roots import root_at
from runlake.warehouse.storage.backup import back_up

_TOTALS = """
    select name, steps_done, (select count(*) from tags), count(*), sum(hash(metric, step, value)),
        (select sum(points) from series where series.run_id = any_value(runs.run_id))
    from runs join metrics using (run_id)
    group by name, steps_done
    order by name
"""


class Addresses(NamedTuple):
    lake: str
    export: str


def load(at, sources):
    ingest(sources, at.lake)


def upgrade(at):
    """The commit with which any write to an older format begins."""
    with open_transaction(root_at(at.lake), Config.of({})):
        pass


def copy(at, original):
    back_up(original, root_at(at.lake))


def merge(at, run_ids):
    Warehouse(at.lake).merge(run_ids)


def tag(at, run_id):
    Warehouse(at.lake).tag(run_id, {"raced": "yes"})


def export(at, file_format):
    Warehouse(at.lake).export(at.export, format=file_format, all_points=True)


def tag_and_export(at, run_id, file_format):
    tag(at, run_id)
    export(at, file_format)


def read(at):
    return Warehouse(at.lake).sql(_TOTALS).rows()
