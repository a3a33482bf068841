import pytest

from runlake.warehouse.postgres_url import parse_postgres_url
from runlake.warehouse.stores import public_url


@pytest.mark.parametrize(
    ("url", "password", "shown"),
    [
        ("postgres://me:p%2Fw+@db:5432/bi", "p/w+", "me@db:5432/bi"),
        ("postgresql://me:12/bi", None, "me:12/bi"),
        ("postgresql://me@corp:p@ss:#?@db/bi", "p@ss:#?", "me@corp@db/bi"),
        ("POSTGRESQL+psycopg://:pw@[::1]:1,db:2", "pw", "[::1]:1,db:2"),
        (
            "postgresql:///bi?host=/run/pg&password=pw&schema=s&sslpassword=x",
            "pw",
            "/bi?host=/run/pg&schema=s",
        ),
    ],
)
def test_all_but_the_password_is_shown(url, password, shown):
    assert parse_postgres_url(url).settings.get("password") == password
    assert public_url(url) == f"postgresql://{shown}" == public_url(public_url(url))


@pytest.mark.parametrize(
    "rest",
    [
        "me:12/34@db/bi",
        "me:p@ss/word@db/bi",
        "me:pa?ss=word@db/bi",
        "me:password/bi",
        "db?password=p@ss",
        "db:5432?password=p@ss",
        "db/bi?password=p@ss",
    ],
)
def test_nothing_is_shown_where_any_part_may_be_the_password(rest):
    assert public_url(f"postgresql://{rest}") == "postgresql://<redacted>"
