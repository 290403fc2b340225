"""A finding's summary and advice follow its life."""

import pytest

from tests.support.builders import expression, node, pod, policy
from tests.support.scenario import Scenario

N1 = node("n1")
HOG = pod("hog").requests(cpu=4).on("n1")
WEB = pod("web", app="web").requests(cpu=3)
SHY = WEB.needs_node(expression("cool", "NotIn", "violating"))
TYPO = WEB.spreads(term={"matchLabelKeys": ["verison"]}, app="web")


def led_by(play, leader):
    play.leader = leader
    return play


def test_a_resolved_miss_says_how_long_it_lasted_and_asks_for_nothing():
    play = Scenario(N1, HOG).wait(5).reject(WEB).wait(5).delete(HOG).wait(300).bind(WEB, "n1")
    opened, resolved = play.changes
    assert opened.summary == (
        "Pod default/web has fitted n1 since 12:00:10 UTC, when pod default/hog was deleted from n1, "
        "but the scheduler has left it pending."
    )
    assert "delete the pod" in opened.advice
    assert resolved.summary.endswith("the scheduler left it pending. That lasted 5 min. The pod was bound to n1.")
    assert "delete" not in resolved.advice
    assert "schedaudit export" in resolved.advice


LIVES = {
    "scheduler-down": lambda: led_by(led_by(Scenario(N1).wait(10), None).wait(60), "second").wait(2),
    "stale-policy": lambda: (
        Scenario(N1.labelled(cool="violating"), policy("other"))
        .wait(21)
        .reject(SHY, "1 node(s) didn't match Pod's node affinity/selector")
        .delete(SHY)
    ),
    "orphaned-label": lambda: Scenario(N1.labelled(cool="violating"), policy("other")).wait(30).put(N1),
    "label-keys": lambda: Scenario(N1).put(TYPO.on("n1")).wait(5).delete(TYPO),
    "unexplained-rejection": lambda: Scenario(N1).wait(5).reject(WEB, "1 quota is used up").delete(WEB),
}


@pytest.mark.parametrize("kind", LIVES)
def test_every_kind_says_that_it_is_over(kind):
    opened, resolved = (each for each in LIVES[kind]().changes if each.kind == kind)
    assert "That lasted" in resolved.summary
    assert resolved.summary.endswith(resolved.evidence[-1].text)
    assert resolved.advice != opened.advice


def test_advice_about_a_past_decision_stands_while_its_pod_does():
    def advice(then):
        return then(Scenario(N1.tainted()).wait(11).bind(WEB, "n1").wait(20)).wait(300).only("bad-placement").advice

    assert advice(lambda play: play).startswith("Delete the pod")
    assert advice(lambda play: play.delete(WEB)).startswith("The pod is gone")
