import pytest

from pipeline.alerts.settings import Routing, RoutingRule
from pipeline.store.read.history import History
from pipeline.store.write.writer import ClusterWriter
from streams.findings import MUTE_ANNOTATION
from streams.timestamps import SECOND, format_time
from tests.support.builders import event_about, namespace, node, pod, thing
from tests.support.scenario import START, Scenario, seconds

KIND = "stalled-workload"
TAINTED = "1 node(s) had untolerated taint(s)"
FIRST, SECOND_POD = (pod(name).owned_by("StatefulSet", "db") for name in ("db-0", "db-1"))
SET = thing("StatefulSet", "db", "default", spec={"replicas": 1})


def stalled(*objects):
    play = Scenario(node("n1"), *objects).wait(5).put(node("n1").tainted()).wait(5)
    return play.reject(FIRST, TAINTED).reject(SECOND_POD, TAINTED)


def test_one_finding_has_the_diagnosis_and_lasts_until_no_pod_is_pending():
    play = stalled().wait(119)
    assert play.findings(KIND) == []
    found = play.wait(2).only(KIND)
    assert (found.severity, found.pod, found.workload) == ("info", None, "StatefulSet/default/db")
    assert (found.cause, seconds(found.since), seconds(found.detected_at)) == ("Node/n1", 10, 130)
    assert "does not tolerate the taint dedicated:NoSchedule on n1" in found.summary
    assert play.put(node("n1")).bind(FIRST, "n1").wait(3).only(KIND).resolved_at is None
    assert seconds(play.bind(SECOND_POD, "n1").only(KIND).resolved_at) == 134


def test_a_break_starts_the_two_minutes_again():
    play = stalled().wait(100).delete(FIRST, SECOND_POD).wait(1).reject(FIRST, TAINTED)
    assert play.wait(100).findings(KIND) == []


def test_a_stall_that_is_older_than_the_history():
    old = FIRST.rejected(TAINTED).set("metadata.creationTimestamp", format_time(START - 600 * SECOND))
    found = Scenario(node("n1").tainted(), old).wait(31).only(KIND)
    assert (seconds(found.since), found.cause) == (-600, None)


def test_nothing_is_said_while_pods_cannot_be_seen():
    play = stalled().cut("Pod").wait(130)
    assert play.findings(KIND) == []
    assert play.resume("Pod").wait(2).only(KIND)


def test_pods_that_are_refused_at_creation():
    play = Scenario(node("n1"), SET)
    refusal = thing("Event", "e", "default", reason="FailedCreate", lastTimestamp=format_time(play.now))
    refusal["involvedObject"] = {"kind": "StatefulSet", "namespace": "default", "name": "db"}
    refusal["message"] = 'pods "db-0" is forbidden: exceeded quota: team, requested: cpu=2'
    found = play.put(refusal).wait(121).only(KIND)
    assert (found.workload, found.reason) == ("StatefulSet/default/db", "refused")
    assert "exceeded quota: team" in found.summary
    assert play.bind(FIRST, "n1").wait(16).only(KIND).resolved_at


def test_its_namespace_can_mute_it():
    assert stalled(namespace("default").annotated({MUTE_ANNOTATION: "true"})).wait(121).only(KIND).muted


@pytest.mark.parametrize(
    ("route", "is_sent"),
    [
        (RoutingRule(), False),
        (RoutingRule(kind=("*",)), False),
        (RoutingRule(kind=(KIND,)), True),
        (RoutingRule(kind=(KIND,), namespace=("default",)), True),
        (RoutingRule(kind=(KIND,), namespace=("shop",)), False),
    ],
)
def test_a_route_that_names_the_kind_sends_it(route, is_sent):
    assert Routing(routes=(route,)).wants(stalled().wait(121).only(KIND)) == is_sent


def test_the_summary_is_renewed_when_the_diagnosis_changes():
    play = stalled().wait(121)
    first = play.only(KIND)
    play.wait(200)
    assert play.changes.count(first) == len(play.changes)
    found = play.put(node("n1").offers(pods=0)).wait(31).only(KIND)
    assert (found.id, found.detected_at, "is full at 0 pods" in found.summary) == (first.id, first.detected_at, True)
    assert first.summary in found.evidence[-1].text


def test_the_store_has_the_words_that_a_finding_had_at_each_moment(tmp_path):
    play = stalled().wait(121)
    said = {play.now: play.only(KIND)}
    play.put(node("n1").offers(pods=0)).wait(31)
    said[play.now] = play.only(KIND)
    play.wait(5).delete(FIRST, SECOND_POD)
    with ClusterWriter.open(tmp_path, play.processor.context.findings.cluster) as writer:
        writer.append(play.events)
        writer.commit()
    stored = [History(tmp_path).open_findings(writer.cluster, time) for time in said]
    assert [(it.summary, it.advice) for (it,) in stored] == [(it.summary, it.advice) for it in said.values()]
    assert len({it.summary for it in (*said.values(), play.only(KIND))}) == 3


def taken(built):
    return built.on("n1").in_phase("Pending").set("status.startTime", format_time(START))


def test_a_bound_pod_that_does_not_start():
    play = Scenario(node("n1")).put(FIRST, taken(FIRST), event_about(FIRST, "FailedMount", 'secret "tls" not found'))
    assert play.wait(119).findings(KIND) == []
    found = play.wait(2).only(KIND)
    assert (found.reason, found.wait_cause, 'secret "tls" not found' in found.summary) == ("starting", None, True)
    assert play.put(taken(FIRST).in_phase("Running")).wait(6).only(KIND).resolved_at


@pytest.mark.parametrize(
    "later", [taken(FIRST).in_phase("Running"), FIRST.on("n1").in_phase("Pending")], ids=["runs", "has no kubelet"]
)
def test_a_bound_pod_is_no_stall_if_it(later):
    assert (
        Scenario(node("n1"))
        .put(FIRST, FIRST.on("n1").in_phase("Pending"))
        .wait(100)
        .put(later)
        .wait(100)
        .findings(KIND)
        == []
    )


@pytest.mark.parametrize(("wanted", "is_sent"), [("no-node", True), ("autoscaler-*", False)])
def test_a_route_can_go_by_the_cause(wanted, is_sent):
    route = RoutingRule(kind=(KIND,), wait_cause=(wanted,))
    assert Routing(routes=(route,)).wants(stalled().wait(121).only(KIND)) == is_sent
