"""URLs in the wrong place."""

import pytest
from lakes import cli

SECRET = "hun\\ter'2"


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{SECRET}@host/db",
        f"postgresql://host/db?password={SECRET}",
        f"s3://key:{SECRET}@bucket/a",
        f"s3://bucket/a?key=k&secret={SECRET}",
        f"password={SECRET}",
        f"me:{SECRET}@host/db",
        f"postgresql:/me:{SECRET}@host/db",
    ],
)
@pytest.mark.parametrize(
    "words",
    ["export bi URL", "export bi URL URL", "URL", "export --format=URL", "runs --format URL", "show URL"],
)
def test_no_error_repeats_a_password(examples_lake, words, url):
    result = examples_lake.cli(*(word.replace("URL", url) for word in words.split()))
    assert (result.exit_code in (1, 2), "Error" in result.stderr) == (True, True)
    assert "hun" not in result.output.lower()


def test_the_rest_of_a_url_is_still_shown():
    result = cli("export", "bi", "postgresql://me:hunter2@host/db")
    assert (result.exit_code, "Usage:" in result.stderr) == (2, True)
    assert "(postgresql://me@host/db)" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "sql 1 -o URL.csv",
        "sql 1 -o URL",
        "plot loss -o URL.png",
        "report -o URL.html",
        "init --config URL.toml",
        "runs --config URL.toml",
        "sql -f URL.sql",
        "sql URL.sql",
        "tag --from URL.csv",
    ],
)
def test_a_url_in_place_of_a_file_is_called_that(examples_lake, tmp_path, words):
    result = examples_lake.cli(*words.replace("URL", "s3://key:hunter2@bucket/a").split())
    assert (result.exit_code, result.stderr.startswith("Error: s3://bucket/a")) == (1, True)
    assert ("is a URL" in result.stderr, list(tmp_path.iterdir())) == (True, [])


def test_a_file_url_names_a_file(examples_lake, tmp_path):
    examples_lake.run("sql", "select 1 as n", "-o", (tmp_path / "a b.csv").as_uri())
    assert (tmp_path / "a b.csv").read_text() == "n\n1\n"
