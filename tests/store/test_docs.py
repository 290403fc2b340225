"""Runs every query that the README and the docs show."""

import itertools
import re
import shlex
import subprocess
import sys

import pytest

from pipeline.store.read.query import describe_schema, run_query, saved_queries
from tests.support.command import RECORDINGS, ROOT, schedaudit

PAGES = [page.read_text() for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))]
SQL_PAGE = (ROOT / "docs" / "sql.md").read_text()
_NEEDS_THE_READERS_OWN = ("--store", "--cluster")


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"^ *```{language}\n(.*?)^ *```", page, re.M | re.S)]


def commands():
    """The arguments of each `schedaudit sql` in a block or in a line of text, without its store and cluster."""
    fenced = "\n".join(blocks(r"\w*")).replace("\\\n", " ")
    found = re.findall(r"""schedaudit sql ((?:"[^"]*"|'[^']*'|[^"'\n])+)""", fenced)
    found += [text for page in PAGES for text in re.findall(r"""`schedaudit sql ((?:--\w|["'])[^`]*)`""", page)]
    for text in dict.fromkeys(found):
        words = list(itertools.takewhile(lambda word: word not in ("|", ">", "&&"), shlex.split(text, comments=True)))
        pairs = itertools.pairwise(["", *words])
        yield [word for before, word in pairs if not {before, word} & set(_NEEDS_THE_READERS_OWN)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("home") / "schedaudit-store"
    for case in ("miss-blocker-deleted", "policy-deleted-labels-remain"):
        schedaudit("audit", RECORDINGS / case / "watch.jsonl.gz", "--store", store, "--cluster", case)
    return store


@pytest.mark.parametrize("query", blocks("sql"), ids=lambda query: " ".join(query.split())[:40])
def test_a_query_runs(store, query):
    result = run_query(store, query)
    assert result.rows if query in SQL_PAGE else result.columns


@pytest.mark.parametrize("arguments", list(commands()), ids=lambda arguments: " ".join(arguments)[:40])
@pytest.mark.slow
def test_a_command_runs(store, arguments):
    assert schedaudit("sql", *arguments, cwd=store.parent, input="SELECT 1").stdout


def test_the_notebook_example_runs(store):
    (code,) = blocks("python", [SQL_PAGE])
    done = subprocess.run([sys.executable, "-c", code], cwd=store.parent, capture_output=True, text=True, check=True)
    assert "requeue-miss" in done.stdout


def test_the_page_has_every_column_and_saved_query():
    for relation in describe_schema():
        (line,) = re.findall(rf"^[|-] `{re.escape(relation.usage)}` .*", SQL_PAGE, re.M)
        if relation.columns:
            assert line.endswith(f"| {', '.join(f'`{name}`' for name, *_ in relation.columns)} |")
    for name in saved_queries():
        assert f"| `{name}` |" in SQL_PAGE
