"""The table of known patterns: the manual shows it, and a live miss is named by it."""

import pytest

from streams.detectors.scheduler.known_bugs import KNOWN_BUGS
from tests.support.builders import node, pod
from tests.support.command import ROOT
from tests.support.scenario import Scenario


def row(bug):
    plugin, rule, change = bug.pattern
    return (
        f"| {plugin}{f' ({rule})' if rule else ''} | `{change}` | {bug.about} | {bug.releases} | {bug.report or ''} |"
    )


def test_the_manual_has_the_table():
    assert "\n".join(map(row, KNOWN_BUGS)) in (ROOT / "docs" / "hunt.md").read_text()


@pytest.mark.parametrize(("version", "is_named"), [("1.34", False), ("1.37", True), ("1.39", True)])
def test_a_live_miss_is_named_in_the_releases_that_have_its_pattern(version, is_named):
    guard, web = pod("guard").avoids(app="web").on("n1"), pod("web", app="web")
    play = Scenario(node("n1"), guard, kubernetes_version=version).wait(5)
    play.reject(web, "1 node(s) didn't satisfy existing pods anti-affinity rules").wait(5).put(node("n2"))
    advice = play.wait(21).only("requeue-miss").advice
    assert ("a known pattern, which `schedaudit hunt` found (in 1.37)" in advice) == is_named
