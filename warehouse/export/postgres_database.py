"""Connecting to PostgreSQL for an export, and saying what went wrong without the password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import Conninfo

from ..errors import RunlakeError
from ..postgres_url import parse_postgres_url
from .stamp import digest

# PostgreSQL cuts a longer name short, without an error.
NAME_BYTES = 63

_DEFAULT_SCHEMA = "runlake"
_WAIT_FOR_EXPORT = "10min"
# Readers queue behind a change of columns, so that must not wait long for a slow query.
_WAIT_FOR_TABLE = "30s"
_ESCAPING = "In a user or password, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25."

_FIXES: dict[type[psycopg.Error], str] = {
    errors.InsufficientPrivilege: "The user must own the export's tables, and may need CREATE on the schema.",
    errors.ReadOnlySqlTransaction: "Name the primary server, and a user who may write.",
    errors.LockNotAvailable: "Another export or a long transaction is in the way. Try again when it ends.",
    errors.ForeignKeyViolation: "Delete the rows that refer to it, or give that key ON DELETE CASCADE.",
    errors.UntranslatableCharacter: "Export to a database whose encoding is UTF8.",
    errors.ProgramLimitExceeded: "If this is runs_wide, pin fewer params and metrics in runlake.toml.",
    errors.TooManyColumns: "Dropped columns count too. Drop runs_wide, and the next export makes it anew.",
    errors.FeatureNotSupported: "If a view is in the way, drop it, export, and make it again.",
    errors.DiskFull: "Free some space on the server.",
}


class Database:
    """A schema in a database. Making one checks the URL, and touches nothing."""

    def __init__(self, text: str) -> None:
        url = parse_postgres_url(text)
        if url is None:
            raise RunlakeError(
                "The export's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
                + _ESCAPING
            )
        self.name = url.public
        settings = url.settings
        self.schema = settings.pop("schema", _DEFAULT_SCHEMA)
        if not 0 < len(self.schema.encode(errors="replace")) <= NAME_BYTES or not self.schema.isprintable():
            raise RunlakeError(f"The schema in {self.name} must be 1 to {NAME_BYTES} bytes of plain text.")
        if settings.keys() - {option.keyword.decode() for option in Conninfo.get_defaults()}:
            raise RunlakeError(
                f"{self.name} has an unknown option after its '?'. "
                f"It takes schema, and those of libpq, such as sslmode. {_ESCAPING}"
            )
        if any("\0" in value for value in settings.values()):
            raise RunlakeError(f"{self.name} has a NUL in its user, password or options. {_ESCAPING}")
        try:
            self._settings = conninfo_to_dict(f"postgresql://{url.place}", **settings)
        except (psycopg.Error, UnicodeError):
            raise RunlakeError(f"{self.name} is no valid URL. Check its host and its database.") from None
        self._secrets = [value for name, value in settings.items() if name.endswith("password")]

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection]:
        """The only one that exports to this schema, until it ends."""
        connection = self._connect()
        try:
            with connection:
                connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                # The server then notices a worker that has vanished, and lets go of its lock.
                _set(connection, tcp_keepalives_idle="60", tcp_keepalives_interval="10")
                _set(connection, search_path="pg_catalog", lock_timeout=_WAIT_FOR_EXPORT)
                # Statistics know nothing of new runs, and a nested loop over their rows would be quadratic.
                _set(connection, enable_nestloop="off", jit="off")
                lock = int(digest("runlake", self.schema)[:15], 16)
                connection.execute("select pg_advisory_xact_lock($1)", [lock])
                _set(connection, lock_timeout=_WAIT_FOR_TABLE)
                yield connection
        except psycopg.Error as error:
            fix = _FIXES.get(type(error), "The next export starts again.")
            raise RunlakeError(f"Cannot export to {self.name}: {self._cause(error)}. {fix}") from None

    def _connect(self) -> psycopg.Connection:
        defaults = {
            "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "20"),
            "fallback_application_name": "runlake",
            "keepalives_idle": "60",
            "keepalives_interval": "10",
        }
        try:
            conninfo = make_conninfo("", **(defaults | self._settings | {"client_encoding": "utf8"}))
            # Raw cursors leave a % in a name alone. Poolers may not keep prepared statements.
            return psycopg.connect(conninfo, cursor_factory=psycopg.RawCursor, prepare_threshold=None)
        except (psycopg.Error, UnicodeError) as error:
            cause = self._cause(error)
            fix = (
                "Check the user, and the password in the URL, PGPASSWORD or ~/.pgpass."
                if "password" in cause
                else "Check the host, the port, the user and the database, and that the server is running."
            )
            raise RunlakeError(f"Cannot connect to {self.name}: {cause}. {fix}") from None

    def _cause(self, error: Exception) -> str:
        text = str(error).partition("\n")[0]
        if isinstance(error, psycopg.Error) and error.diag.message_primary:
            text = ". ".join(filter(None, [error.diag.message_primary, error.diag.message_detail]))
        for secret in self._secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "<redacted>", text)
        return " ".join(text.split()).rstrip(".")


def _set(connection: psycopg.Connection, **settings: str) -> None:
    for name, value in settings.items():
        connection.execute("select set_config($1, $2, true)", [name, value])
