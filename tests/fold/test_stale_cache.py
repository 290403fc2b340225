import pytest

from tests.support.builders import claim, node, pod, storage_class
from tests.support.scenario import Scenario, seconds

N1, N2 = node("n1", zone="a"), node("n2", zone="b")
HOG = pod("hog").requests(cpu=4).on("n1")
HALVES = [pod(name).requests(cpu=1).on("n1") for name in ("one", "two")]
WEB = pod("web", app="web").requests(cpu=3)
OTHER = pod("other").requests(cpu=3)
STALE = [("stale-cache", "default/web")]
TAINT = "1 node(s) had untolerated taint {dedicated: }"


def haunted(*more):
    """At second 30 the pod that filled n1 has been gone for 25 s."""
    return Scenario(N1, HOG, *more).wait(5).delete(HOG).wait(25)


def after(cluster, change):
    return change(Scenario(*cluster).wait(5)).wait(25)


MISSED = {
    "a deletion": (lambda: haunted().reject(WEB), "Pod/default/hog"),
    "the end of a pod that was deleted later": (
        lambda: after([N1, HOG], lambda play: play.put(HOG.set("status.phase", "Failed")).delete(HOG)).reject(WEB),
        "Pod/default/hog",
    ),
    "the deletion of its own predecessor": (
        lambda: after([N1, WEB.on("n1")], lambda play: play.delete(WEB)).reject(WEB),
        "Pod/default/web",
    ),
    "two deletions that are needed together": (
        lambda: after([N1, *HALVES], lambda play: play.delete(*HALVES)).reject(WEB),
        "Pod/default/one",
    ),
    "a deletion on each of two nodes": (
        lambda: after([N1, N2, HOG, OTHER.on("n2")], lambda play: play.delete(OTHER, HOG)).reject(
            WEB, "2 Insufficient cpu", nodes=2
        ),
        "Pod/default/hog",
    ),
    "the deletion of a pod that kept it away": (
        lambda: after([N1, pod("guard").avoids(app="web").on("n1")], lambda play: play.delete(pod("guard"))).reject(
            WEB, "1 node(s) didn't satisfy existing pods anti-affinity rules"
        ),
        "Pod/default/guard",
    ),
    "a taint's removal": (lambda: after([N1.tainted()], lambda play: play.put(N1)).reject(WEB, TAINT), "Node/n1"),
    "a new node": (lambda: after([N1, HOG], lambda play: play.put(N2)).reject(WEB), "Node/n2"),
    "a deletion, while a pod that fits nowhere waits too": (
        lambda: haunted(pod("huge").requests(cpu=9).rejected()).reject(WEB),
        "Pod/default/hog",
    ),
}


@pytest.mark.parametrize(("play", "cause"), MISSED.values(), ids=MISSED)
def test_the_missed_change_is_named(play, cause):
    played = play()
    assert played.wait(19).alarms() == []
    assert played.wait(300).alarms() == STALE
    finding = played.only("stale-cache")
    assert (finding.cause, seconds(finding.since), finding.resolved_at) == (cause, 5, None)
    assert "A retry will not help" in finding.advice


def test_a_change_that_was_young_at_the_first_rejection_is_named_after_a_retry():
    play = Scenario(N1, HOG).wait(5).delete(HOG).wait(10).reject(WEB).wait(15).reject_again(WEB)
    assert play.wait(19).alarms() == []
    assert play.wait(2).alarms() == STALE


def elect(play):
    play.leader = "second"
    return play.wait(2)


LOOK_ALIKES = {
    "a slow binding holds the room": lambda: haunted().put(OTHER).reject(WEB).wait(45).bind(OTHER, "n1"),
    "a pod that waits for its volume holds it": lambda: (
        haunted(storage_class(), claim("data")).put(OTHER.claims("data"), claim("data", selected="n1")).reject(WEB)
    ),
    "a rejected pod that fits may have been given it": lambda: (
        Scenario(N1, HOG).wait(3).reject(OTHER).wait(2).delete(HOG).log("other", "attempt").wait(25).reject(WEB)
    ),
    "it is bound at the next attempt": lambda: haunted().reject(WEB).wait(10).bind(WEB, "n1"),
    "the change was recent": lambda: Scenario(N1, HOG).wait(5).delete(HOG).wait(10).reject(WEB),
    "no change explains it": lambda: Scenario(N1).wait(30).reject(WEB),
    "the words name another resource": lambda: haunted().reject(WEB, "1 Insufficient memory"),
    "the words name another filter": lambda: haunted().reject(WEB, TAINT),
    "another node is left unexplained": lambda: haunted(N2).reject(WEB, "2 Insufficient cpu", nodes=2),
    "the scheduler has since used that room": lambda: haunted().bind(pod("small").requests(cpu=1), "n1").reject(WEB),
    "the scheduler has started since": lambda: elect(haunted()).reject(WEB),
    "the Pod watch goes blind": lambda: haunted().reject(WEB).wait(5).cut("Pod"),
}


@pytest.mark.parametrize("play", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_are_not_a_stale_cache(play):
    assert play().wait(90).findings("stale-cache") == []


ENDINGS = {
    "bound": (lambda play: play.bind(WEB, "n1"), "bound to n1"),
    "deleted": (lambda play: play.delete(WEB), "deleted"),
    "restarted": (elect, "fresh cache"),
    "rejected rightly": (lambda play: play.put(N1.tainted()).put(WEB.rejected(TAINT)), "another reason"),
}


@pytest.mark.parametrize(("end", "words"), ENDINGS.values(), ids=ENDINGS)
def test_it_resolves(end, words):
    finding = end(haunted().reject(WEB).wait(30)).only("stale-cache")
    assert finding.resolved_at
    assert words in finding.summary


def test_it_stays_open_while_another_pod_passes_through_the_node():
    play = haunted().reject(WEB).wait(30).put(OTHER.on("n1")).wait(3).delete(OTHER).reject_again(WEB).wait(60)
    assert play.alarms() == STALE
    assert play.only("stale-cache").resolved_at is None
