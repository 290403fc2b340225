"""The manual names only files and flags that exist."""

import re

import pytest

from pipeline.cli.main import build, command_names
from streams.findings import KINDS
from tests.support.command import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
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
