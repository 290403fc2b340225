"""The manual names only files and flags that exist, and its examples on the demo show what is printed."""

import re
import shlex

import pytest

from pipeline.cli.main import build, command_names
from streams.findings import KINDS
from tests.support.command import ROOT, schedaudit

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = build(command_names()).commands
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_command_lines_use_real_flags(page):
    for name, rest in re.findall(r"schedaudit ([\w-]+)((?: [^\s`|]+)*)", page.read_text()):
        if name in COMMANDS:
            flags = {"--config", "--help", *(flag for option in COMMANDS[name].params for flag in option.opts)}
            assert set(re.findall(r"(?<= )--[a-z][a-z-]+", rest)) <= flags, f"schedaudit {name}{rest}"


def test_every_command_and_finding_kind_is_listed():
    commands, findings = ((ROOT / "docs" / name).read_text() for name in ("commands.md", "findings.md"))
    assert [name for name in COMMANDS if f"`{name}" not in commands] == []
    assert [kind for kind in KINDS if f"`{kind}`" not in findings] == []


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    return folder, schedaudit("demo", cwd=folder).stdout


def test_the_demo_fits_one_screen(demo):
    assert sum(len(line) // 100 + 1 for line in demo[1].splitlines()) <= 24


def examples_on_the_demo():
    sample = r"```console\n\$ schedaudit ([^\n]* --store demo/store)\n(.*?)```"
    for page in PAGES:
        for command, shown in re.findall(sample, page.read_text(), re.DOTALL):
            yield pytest.param(command, shown, id=page.name)


@pytest.mark.parametrize(("command", "shown"), list(examples_on_the_demo()))
def test_an_example_shows_what_is_printed(demo, command, shown):
    """A line of three dots stands for what is left out. Where lines are wrapped does not matter."""
    done = schedaudit(*shlex.split(command), cwd=demo[0], env={"COLUMNS": "120"})
    printed = " ".join((done.stdout + done.stderr).split())
    for part in re.split(r"^\.\.\.$", shown, flags=re.MULTILINE):
        assert " ".join(part.split()) in printed
