import pytest

from pipeline.export.anonymize import anonymized
from pipeline.export.incident import Incident
from tests.support.builders import expression, node, pod
from tests.support.scenario import Scenario

KIND = "kubelet-rejection"
JOB = pod("job").requests(cpu=3)
STATIC = pod("proxy").requests(cpu=2).on("n1").annotated({"kubernetes.io/config.mirror": "1"})
STARTED = "2026-03-01T12:00:00Z"


def failed(built=JOB, reason="OutOfcpu", message="Pod was rejected: no room"):
    return built.on("n1").set("status", {"phase": "Failed", "reason": reason, "message": message})


def bound(built=JOB, *objects):
    return Scenario(node("n1", pool="a"), *objects).wait(6).bind(built, "n1")


def test_the_cause_may_show_after_the_refusal_and_after_the_pod_is_gone():
    run = bound().put(failed()).delete(failed()).wait(10).put(STATIC).wait(9)
    assert run.alarms() == []
    finding = run.wait(2).only(KIND)
    assert (finding.severity, finding.node, finding.reason) == ("warning", "n1", "OutOfcpu")
    assert finding.cause == "Pod/default/proxy"
    assert "the static pod default/proxy appeared only after the binding" in finding.summary
    assert run.wait(301).only(KIND).advice.startswith("The pod is gone")


PICKY = JOB.needs_node(expression("pool", "In", "a"))
OTHER = pod("other").requests(cpu=2)
CAUSES = {
    "another scheduler's pod": (
        lambda: bound().bind(OTHER.spec(schedulerName="packer"), "n1").put(failed()),
        "Pod/default/other",
    ),
    "a pod created with its node": (lambda: bound().put(OTHER.on("n1"), failed()), "Pod/default/other"),
    "a resize": (lambda: bound(JOB, OTHER.requests(cpu=1).on("n1")).put(OTHER.on("n1"), failed()), "Pod/default/other"),
    "less capacity": (lambda: bound().put(failed(), node("n1", pool="a").offers(cpu="2")), "Node/n1"),
    "a lost label": (lambda: bound(PICKY).put(node("n1"), failed(PICKY, "NodeAffinity")), "Node/n1"),
    "the static pod that tips it": (
        lambda: bound().put(failed(), STATIC.requests(cpu=1).set("metadata.name", "little"), STATIC),
        "Pod/default/proxy",
    ),
    "not a static pod that leaves room": (lambda: bound().put(failed(), STATIC.requests(cpu=1)), None),
    "not the pod that took the room afterwards": (lambda: bound().put(failed()).bind(OTHER, "n1"), None),
    "not a label, where cpu was short": (lambda: bound(PICKY).put(node("n1"), failed(PICKY)), None),
}


@pytest.mark.parametrize(("story", "cause"), CAUSES.values(), ids=CAUSES)
def test_the_cause(story, cause):
    run = story().wait(21)
    assert (run.only(KIND).severity, run.only(KIND).cause, run.processor.errors) == ("warning", cause, 0)


LOOK_ALIKES = {
    "eviction under pressure": lambda: bound().put(failed(JOB, "Evicted", "The node was low on resource: memory.")),
    "a deadline": lambda: bound().put(failed(JOB, "DeadlineExceeded", "Pod was active on the node for too long")),
    "a shutdown": lambda: bound().put(failed(JOB, "Terminated", "Pod was terminated in response to a shutdown")),
    "a container that failed": lambda: bound().put(failed(JOB, "", "")),
    "created with its node": lambda: Scenario(node("n1")).put(JOB.on("n1"), failed()),
    "failed before the recording": lambda: Scenario(node("n1"), failed()),
    "its binding was not seen": lambda: Scenario(node("n1"), JOB.on("n1")).put(failed()),
    "the kubelet restarted": lambda: bound().put(JOB.on("n1").set("status.startTime", STARTED), failed()),
}


@pytest.mark.parametrize("story", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_what_gives_no_warning(story):
    assert story().wait(30).alarms() == []


@pytest.mark.parametrize("reason", ["OutOfacme.example/widget", "AcmeSaysNo", "Evicted"])
def test_a_refusal_survives_anonymizing_without_its_words(reason):
    run = bound().put(failed(JOB, reason, "Pod was rejected: ask acme")).wait(21)
    incident = anonymized(Incident(run.only(KIND), run.events))
    assert incident.finding.severity == "warning"
    assert b"acme" not in b"".join(bytes(event.object) for event in incident.events).lower()
