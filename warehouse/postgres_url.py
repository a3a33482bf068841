"""The URL of a PostgreSQL database, and which of its parts may be shown."""

import re
from typing import NamedTuple
from urllib.parse import unquote

# SQLAlchemy's spelling, with a driver's name, is what BI tools have.
_SCHEME = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?:/", re.IGNORECASE)
_HOST = r"(?:[\w.%-]*|\[[\w:.%]+\])(?::\d*)?"
# The user info runs to the last @ before the database. After it, an @ may be the end of a password.
_REST = re.compile(
    r"/(?:(?P<user>[^:/?]*)(?::(?P<password>(?:(?!\?\w+=)[^/])*))?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^?@]*)?)(?:\?(?P<query>[^@]*))?"
)
# Those that say where the tables are. Any other may be a secret, or the rest of one.
_SHOWN_OPTIONS = ("host", "hostaddr", "port", "dbname", "user", "service", "sslmode", "schema")
# libpq's keywords, or a login whose postgresql:// is missing or mistyped.
_LOGIN = re.compile(r"(?:\w+=\S*\s+)*password=|(?:postgres\w*//)?[\w-]+:[^/]+@")


class PostgresUrl(NamedTuple):
    """The parts as they were written, with their %XX."""

    user: str
    password: str
    # Hosts, ports and the database.
    place: str
    options: tuple[tuple[str, str], ...]

    def __repr__(self) -> str:
        return f"PostgresUrl({self.public!r})"

    @property
    def public(self) -> str:
        """Leads to the same tables, for whoever has the password."""
        query = "&".join(f"{name}={value}" for name, value in self.options if name in _SHOWN_OPTIONS)
        return f"postgresql://{self.user and f'{self.user}@'}{self.place}{query and f'?{query}'}"

    @property
    def settings(self) -> dict[str, str]:
        """All but the place, by the names of libpq."""
        login = [(name, value) for name, value in (("user", self.user), ("password", self.password)) if value]
        return {name: unquote(value) for name, value in (*login, *self.options)}


def is_postgres(text: str) -> bool:
    return _SCHEME.match(text) is not None


def is_mistyped_login(text: str) -> bool:
    """Whether a text that is no URL seems to be meant as that of a database, and to hold its password."""
    return "://" not in text and _LOGIN.match(text) is not None


def parse_postgres_url(text: str) -> PostgresUrl | None:
    """None unless it is certain which part is the password."""
    found = _REST.fullmatch(_SCHEME.sub("", text, count=1).strip())
    if found is None:
        return None
    pairs = (pair.partition("=") for pair in (found["query"] or "").split("&") if pair)
    options = tuple((name, value) for name, _, value in pairs)
    return PostgresUrl(found["user"] or "", found["password"] or "", found["place"], options)


def public_postgres_url(text: str) -> str:
    url = parse_postgres_url(text)
    return url.public if url else "postgresql://<redacted>"
