"""Imported by the process that all others are forked from, so that none of them pays for starting up.

Nothing here may put polars to work: its threads would be missing after a fork.
"""

import gc
import importlib
import pkgutil

from runlake import pipeline, warehouse
from runlake.pipeline.names import directions, rules
from runlake.pipeline.points import Series
from runlake.warehouse.catalog.build import _common_catalog

for name in (
    "pandas",
    "pyarrow.dataset",
    "s3fs",
    "loky",
    "google.protobuf.descriptor_pb2",
    "soak.child",
    "soak.commands",
):
    importlib.import_module(name)
for package in (pipeline, warehouse):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
# A quarter of a small load goes into compiling the naming rules.
directions.rules_for(None, rules.wanted_names((Series("train", "default", "loss", "jsonl"),), None))
_common_catalog()
gc.freeze()
