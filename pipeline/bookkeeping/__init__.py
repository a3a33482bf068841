"""The ledger of runs, logs and files, and the tables that a commit derives from it."""
