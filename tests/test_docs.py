"""The manual: its examples run, its links lead somewhere, and its generated pages are current."""

import re
import runpy
import shlex
import shutil
import tomllib

import pytest
from lakes import PROJECT, Lake, cli

from runlake.warehouse.config import Config, ExportSection, ScheduleSection

PAGES = sorted([PROJECT / "README.md", *(PROJECT / "docs").rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.slow
@each_page
def test_examples_run(page, examples_lake, tmp_path):
    blocks = re.findall(
        r"^```(sql|python|console|toml)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    (tmp_path / "examples").symlink_to(PROJECT / "examples")
    lake = Lake(shutil.copytree(examples_lake.path, tmp_path / "lake", symlinks=True))
    variables = {"__name__": "example"}
    for language, code in blocks:
        if language == "sql":
            assert lake.warehouse.sql(code).columns
        elif language == "python":
            exec(code, variables)
        elif language == "toml":
            Config.of(tomllib.loads(code))
        else:
            for line in re.split(r"^\$ ", code.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
                program, *arguments = shlex.split(line, comments=True)
                result = cli(*arguments)
                assert (program, result.exit_code) == ("runlake", 0), f"{line}{result.output}"


@pytest.mark.parametrize("page", [*PAGES, PROJECT / "examples" / "README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in (PROJECT / "docs").glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_every_setting_is_named():
    pages = [PROJECT / "docs" / "configuration.md", PROJECT / "cli" / "assets" / "runlake.toml.template"]
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in pages)))
    assert {*Config.model_fields, *ScheduleSection.model_fields, *ExportSection.model_fields} - words == set()


def test_generated_pages_are_current():
    pages = runpy.run_path(str(PROJECT / "docs" / "generate.py"))["pages"]()
    assert [name for name, text in pages.items() if (PROJECT / "docs" / name).read_text() != text] == [], (
        "make docs"
    )
    assert "|  |\n" not in pages["data-dictionary.md"], "a column has no description"


def test_the_demo_query_finds_the_better_learning_rate(examples_lake):
    rows = examples_lake.cli_rows("sql", "-f", PROJECT / "examples" / "best_learning_rate.sql")
    assert [(row["learning_rate"], row["seeds"]) for row in rows] == [(3e-4, 3), (5e-5, 3)]
