import pytest

from streams.settings import Profile, SchedulerConfig
from tests.support.builders import claim, node, pod, storage_class
from tests.support.scenario import Scenario, seconds

N1, N2 = node("n1", zone="a"), node("n2", zone="b")
WEB = pod("web", app="web").requests(cpu=3)
HOG = pod("hog").requests(cpu=4)
STORAGE = (storage_class(), claim("data"))
GPU_NODE, GPU_POD = N2.offers({"x.io/gpu": 1}), WEB.requests({"x.io/gpu": 1})
STOCK = SchedulerConfig((Profile("default-scheduler"),))
NO_TAINTS = SchedulerConfig((Profile("default-scheduler", disabled_filters=("TaintToleration",)),))


def settled(*objects, **options):
    return Scenario(*objects, **options).wait(11)


BAD = {
    "a taint": (lambda: settled(N1.tainted()).bind(WEB, "n1"), "TaintToleration"),
    "no room": (lambda: settled(N1, HOG.on("n1")).bind(WEB, "n1"), "NodeResourcesFit"),
    "a taint from six seconds before": (
        lambda: settled(N1).put(N1.tainted()).wait(6).bind(WEB, "n1"),
        "TaintToleration",
    ),
    "room that comes only afterwards": (
        lambda: settled(N1, HOG.on("n1")).bind(WEB, "n1").delete(HOG),
        "NodeResourcesFit",
    ),
    "another scheduler's binding against affinity": (
        lambda: settled(N1).bind(WEB.spec(schedulerName="x", nodeSelector={"zone": "b"}), "n1"),
        "NodeAffinity",
    ),
    "an extended resource that a known profile does not ignore": (
        lambda: settled(N1, GPU_NODE, scheduler=STOCK).bind(GPU_POD, "n1"),
        "NodeResourcesFit",
    ),
    "the node named on its claim": (
        lambda: settled(N1.tainted(), *STORAGE, WEB.claims("data")).put(claim("data", selected="n1")),
        "TaintToleration",
    ),
    "a taint, in a log that starts mid-life": (
        lambda: settled(N1.tainted(), mid_life=True).bind(WEB, "n1"),
        "TaintToleration",
    ),
}


@pytest.mark.parametrize(("play", "plugin"), BAD.values(), ids=BAD)
def test_a_bad_placement_is_found_and_clears_after_five_minutes(play, plugin):
    played = play().wait(311)
    assert played.alarms() == [("bad-placement", "default/web")]
    finding = played.only("bad-placement")
    assert plugin in finding.summary
    assert (finding.node, seconds(finding.resolved_at) - seconds(finding.detected_at)) == ("n1", 300)


UNSEEN = {
    "a taint": (lambda: settled(N1).put(N1.tainted()).wait(60), "Node/n1"),
    "a pod that the kubelet started": (lambda: settled(N1).put(HOG.on("n1")).wait(60), "Pod/default/hog"),
    "nothing, where the scheduler placed that pod itself": (lambda: settled(N1).bind(HOG, "n1").wait(60), None),
    "nothing, where the node was always so": (lambda: settled(N1.tainted()).put(N1.tainted().labelled(a="b")), None),
}


@pytest.mark.parametrize(("play", "cause"), UNSEEN.values(), ids=UNSEEN)
def test_the_change_that_the_scheduler_seems_not_to_have_seen_is_named(play, cause):
    finding = play().bind(WEB, "n1").wait(11).only("bad-placement")
    assert (finding.cause, "seems not to have seen" in finding.summary) == (cause, cause is not None)


SPREADER = WEB.requests().spreads(app="web")
FINE = {
    "it fits": lambda: settled(N1).bind(WEB, "n1"),
    "the taint is four seconds old": lambda: settled(N1).put(N1.tainted()).wait(4).bind(WEB, "n1"),
    "the taint came while it waited": lambda: settled(N1).put(WEB).wait(1).put(N1.tainted()).wait(40).bind(WEB, "n1"),
    "it fitted for a moment": lambda: settled(N1.tainted()).put(N1, N1.tainted()).wait(2).bind(WEB, "n1"),
    "the node's update is overtaken by the binding": lambda: settled(N1.tainted()).bind(WEB, "n1").wait(8).put(N1),
    "an earlier decision's binding is slower": lambda: (
        settled(N1, N2, pod("a", app="web").on("n1"), pod("b", app="web"))
        .bind(SPREADER, "n1")
        .bind(pod("b", app="web"), "n2")
    ),
    "it was created with its node": lambda: settled(N1.tainted()).put(WEB.on("n1")),
    "the binding is first seen in a list": lambda: settled(N1.tainted(), WEB).cut("Pod").bind(WEB, "n1").list("Pod"),
    "nodes were blind a moment ago": lambda: settled(N1.tainted()).cut("Node").resume("Node").wait(3).bind(WEB, "n1"),
    "no node advertises the resource": lambda: settled(N1).bind(WEB.requests({"x.io/licence": 1}), "n1"),
    "it takes room held for a nominee": lambda: settled(N1, HOG.nominated("n1")).bind(WEB, "n1"),
    "an assumed pod may have been given up": lambda: settled(
        N1, storage_class(), claim("data", selected="n1"), HOG.claims("data")
    ).bind(WEB, "n1"),
    "the taint came while its volume was made": lambda: (
        settled(N1, *STORAGE, WEB.claims("data"))
        .put(claim("data", selected="n1"), N1.tainted())
        .wait(30)
        .bind(WEB.claims("data"), "n1")
    ),
    "its profile has the filter off": lambda: settled(N1.tainted(), scheduler=NO_TAINTS).bind(WEB, "n1"),
    "its companion may be older than the log": lambda: settled(N1, mid_life=True).bind(WEB.joins(app="db"), "n1"),
    "the node is unknown": lambda: settled().bind(WEB, "n1"),
}


@pytest.mark.parametrize("play", FINE.values(), ids=FINE)
def test_look_alikes_raise_no_alarm(play):
    assert play().wait(30).alarms() == []


def test_a_live_finding_waits_to_hear_that_the_watches_were_alive():
    play = settled(N1.tainted()).tick().bind(WEB, "n1")
    assert play.wait(8, play.tick).wait(30, lambda: play.tick("Node")).alarms() == []
    play = settled(N1.tainted()).tick().bind(WEB, "n1")
    assert play.wait(11, play.tick).alarms() == [("bad-placement", "default/web")]


def test_another_schedulers_own_rules_give_one_info_finding_and_no_advice_to_delete():
    play = settled(N1.tainted())
    for name in "abc":
        play.bind(pod(name).spec(schedulerName="x"), "n1")
    finding = play.wait(11).only("bad-placement")
    assert (finding.severity, "Delete" in finding.advice) == ("info", False)


def test_an_extended_resource_may_be_ignored_unless_the_kubelet_refuses_the_pod():
    def placed():
        return settled(N1, GPU_NODE).bind(GPU_POD, "n1")

    refused = GPU_POD.on("n1").set("status.phase", "Failed").set("status.reason", "OutOfx.io/gpu")
    assert placed().wait(11).only("bad-placement").severity == "info"
    assert placed().put(refused).wait(11).only("bad-placement").severity == "warning"
