"""The steps that bring a warehouse of an earlier release up to date, one module each."""

from ...warehouse.storage.migrations import Steps
from .logs_from_runs import migrate_to_logs
from .new_columns import add_new_columns

# By the format that each leads to: one for every version from 2 to FORMAT_VERSION.
STEPS: Steps = {2: migrate_to_logs, 3: add_new_columns}
