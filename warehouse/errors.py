"""Errors that are the user's to fix. Each message names the thing, the cause and the fix."""


class RunlakeError(Exception):
    """Base of every error that runlake raises on purpose."""


class BadFile(RunlakeError):
    """A source file that cannot be used. The message gives cause and fix; the caller adds the path."""


class QueryError(RunlakeError):
    """SQL that was refused or that failed."""


class WarehouseError(RunlakeError):
    """A warehouse that is missing, damaged, locked, too new or not writable."""


class Locked(WarehouseError):
    """Another writer held the warehouse's lock for longer than this one would wait."""
