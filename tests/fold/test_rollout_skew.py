import pytest

from tests.support.builders import node, pod, thing
from tests.support.scenario import Scenario

KIND = "rollout-skew"
NODES = (node("a1", zone="a"), node("b1", zone="b"))


def replica_set(revision, replicas):
    selector = {"matchLabels": {"app": "web", "pod-template-hash": revision}}
    owner = {"kind": "Deployment", "name": "web", "uid": "web", "controller": True}
    built = thing("ReplicaSet", f"web-{revision}", "default", spec={"replicas": replicas, "selector": selector})
    return built.set("metadata.ownerReferences", [owner])


def replica(name, **term):
    revision = name.partition("-")[0]
    built = pod(name, app="web").labelled({"pod-template-hash": revision}).owned_by("ReplicaSet", f"web-{revision}")
    return built.spreads(term=term, app="web")


def rolling(second="a1", *nodes, **term):
    """All but the last old replica's deletion. The new ones go to a1 and to `second`."""
    run = Scenario(*NODES, *nodes, replica_set("old", 2), replica("old-a").on("a1"), replica("old-b").on("b1"))
    run.put(replica_set("new", 1)).bind(replica("new-1", **term), "a1")
    run.put(replica_set("old", 1), replica_set("new", 2)).delete(replica("old-a"))
    return run.bind(replica("new-2", **term), second).wait(12)


def finish(run):
    return run.put(replica_set("old", 0)).delete(replica("old-b"))


def test_a_finished_rollout_is_reported_until_the_skew_is_gone():
    run = finish(rolling()).wait(19)
    assert run.alarms() == []
    finding = run.wait(2).only(KIND)
    assert (finding.severity, finding.pod, finding.cause) == ("warning", None, "ReplicaSet/default/web-new")
    assert finding.workload == "Deployment/default/web"
    assert "a skew of 2 over zone (2 in a, 0 in b) with maxSkew 1" in finding.summary
    assert finding.advice.startswith("Add matchLabelKeys: [pod-template-hash]")
    assert run.put(replica_set("new", 3)).wait(5).only(KIND).resolved_at is None
    assert run.bind(replica("new-3"), "b1").only(KIND).resolved_at
    assert not run.processor.subscribers[KIND].state.rollouts


def mended():
    """A misplaced replica is balanced by later ones."""
    return finish(rolling().put(replica_set("new", 4)).bind(replica("new-3"), "b1").bind(replica("new-4"), "b1"))


def without_b(run):
    return run.delete(replica("new-3"), replica("new-4")).put(replica_set("new", 2))


LOOK_ALIKES = {
    "an even rollout": lambda: finish(rolling("b1")),
    "a rollout that is paused": rolling,
    "a larger maxSkew": lambda: finish(rolling(maxSkew=2)),
    "ScheduleAnyway": lambda: finish(rolling(whenUnsatisfiable="ScheduleAnyway")),
    "a scale-down at once": lambda: without_b(mended()),
    "a scale-down later": lambda: without_b(mended().wait(30)),
    "a lost node": lambda: without_b(mended().delete(NODES[1]).put(node("b2", zone="b"))),
    "a zone that joins": lambda: mended().put(node("c1", zone="c")),
    "the starved zone goes": lambda: finish(rolling()).delete(NODES[1]),
    "the next rollout begins": lambda: finish(rolling()).wait(5).put(replica_set("next", 1)),
    "a blind watch": lambda: finish(rolling()).cut("Pod"),
}


@pytest.mark.parametrize("story", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_what_is_no_rollout_skew(story):
    assert story().wait(45).alarms() == []


def test_skew_that_another_workloads_pod_allowed_is_not_the_rollouts():
    stranger = pod("stranger", app="web").on("b1")
    run = Scenario(*NODES, replica_set("old", 0), replica_set("new", 2), stranger)
    run.bind(replica("new-1"), "a1").bind(replica("new-2"), "a1").wait(12).delete(stranger)
    assert run.wait(45).alarms() == []
