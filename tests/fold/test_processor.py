import msgspec
import pytest

from streams import events, snapshot
from streams.detectors.placement.bad_placement import BadPlacement
from streams.events import Event
from streams.processor import Effect, Processor
from streams.registry import READERS
from tests.support.builders import node, pod
from tests.support.scenario import Scenario, last_change

N1, HOG, WEB = node("n1"), pod("hog").requests(cpu=4).on("n1"), pod("web").requests(cpu=1)


def again(play, event):
    return play.send(msgspec.structs.replace(event))


def test_an_object_version_counts_once_and_an_old_one_does_not_come_back():
    play = Scenario().put(N1, N1.tainted())
    added, modified = play.events[-2:]
    assert [again(play, modified), again(play, added)] == [Effect.REPEAT] * 2
    assert play.processor.cluster.nodes["n1"].taints
    deleted = play.delete(N1).events[-1]
    assert [again(play, each) for each in (deleted, added)] == [Effect.REPEAT] * 2
    assert not play.processor.cluster.nodes


def test_an_event_counts_once_by_its_epoch_and_number():
    processor = Processor("test")
    numbers = [("a", 1), ("a", 2), ("a", 2), ("b", 1), ("a", 1)]
    effects = [processor.apply(Event(1, events.LIST_BEGIN, "Pod", epoch=epoch, seq=seq)) for epoch, seq in numbers]
    assert [effect == Effect.REPEAT for effect in effects] == [False, False, True, False, True]


def test_an_update_that_scheduling_does_not_read_is_inert():
    play = Scenario(N1, HOG)
    changes = last_change(play.processor.cluster)
    play.put(HOG.set("status.podIP", "10.0.0.1"), N1.set("status.conditions", [{"type": "Ready"}]))
    assert last_change(play.processor.cluster) is changes


def test_a_list_infers_what_vanished_and_what_was_replaced():
    play = Scenario(N1, HOG, WEB).cut("Pod").delete(HOG, WEB).put(WEB.requests(cpu=2)).list("Pod")
    assert {key: each.resources.requests for key, each in play.processor.cluster.pods.items()} == {
        "default/web": {"cpu": 2000}
    }


def test_a_later_list_reads_only_the_versions_that_are_not_held(monkeypatch):
    play, read = Scenario(N1, HOG, WEB).cut("Pod").put(WEB.requests(cpu=2)), []
    read_pod = READERS["Pod"]
    monkeypatch.setitem(READERS, "Pod", lambda key, *rest: read.append(key) or read_pod(key, *rest))
    assert sorted(play.list("Pod").processor.cluster.pods) == ["default/hog", "default/web"]
    assert read == ["default/web"]


def test_a_list_with_a_hole_infers_nothing():
    play = Scenario(N1, HOG).mark(events.LIST_BEGIN, "Pod").cut("*", lost=True).resume("*").mark(events.LIST_END, "Pod")
    assert list(play.processor.cluster.pods) == ["default/hog"]


def test_the_end_of_a_general_gap_does_not_end_a_particular_one():
    play = Scenario().cut("Node").cut("*").resume("*")
    assert list(play.processor.coverage().blind) == ["Node"]


def test_a_findings_id_does_not_depend_on_when_events_arrived():
    def miss(delay):
        return (
            Scenario(N1, HOG, lease=False).wait(delay).reject(WEB).wait(delay).delete(HOG).wait(21).only("requeue-miss")
        )

    assert miss(3).id == miss(50).id


@pytest.mark.parametrize("type", [events.ADDED, events.CONFIG, events.METRICS, events.LOG, events.GAP, events.TICK])
@pytest.mark.parametrize(
    "body", [b"[]", b"7", b'{"metadata": 1, "values": {"n": "x"}, "grace_seconds": "", "unhealthy": 1}']
)
def test_a_malformed_event_is_counted_and_stops_nothing(type, body):
    play = Scenario(N1)
    play.send(Event(0, type, "Pod", "default", "odd", "odd", "1", msgspec.Raw(body)))
    assert play.put(WEB).processor.coverage().errors == 1
    assert play.processor.unbound_pods() == ["default/web"]


def test_a_detectors_exception_makes_that_pod_unknown_and_stops_nothing_else(monkeypatch):
    monkeypatch.setattr(BadPlacement, "on_decision", lambda self, decision: 1 / 0)
    play = Scenario(N1, HOG).wait(5).reject(WEB).bind(pod("unlucky"), "n1").delete(HOG).wait(21)
    assert (play.processor.coverage().errors, play.processor.verdict("default/unlucky")) == (1, "unknown")
    assert play.only("requeue-miss").pod == "default/web"


def test_a_snapshot_from_a_newer_release_or_a_damaged_one_is_refused():
    with pytest.raises(ValueError, match="newer release"):
        Processor.restore(msgspec.msgpack.encode({"format": snapshot.FORMAT + 1}))
    with pytest.raises(ValueError, match="truncated"):
        Processor.restore(Scenario(N1).processor.snapshot()[:-9])


def test_the_version_is_the_users_else_the_servers_else_the_newest_kubelets():
    nodes = [node(f"n{minor}").set("status.nodeInfo.kubeletVersion", f"v1.{minor}.2") for minor in (9, 30, 28)]
    settings = [{}, {"server_version": "v1.31.0"}, {"server_version": "v1.31.0", "kubernetes_version": "1.25"}]
    versions = [Scenario(*nodes, **each).processor.coverage().kubernetes_version for each in settings]
    assert versions == ["v1.30.2", "v1.31.0", "1.25"]


def test_a_log_alone_shows_a_pod_that_waited_for_the_flush():
    play = (
        Scenario(lease=False).log("web", "rejected").log("quick", "rejected").wait(9).log("quick", "bound", node="n1")
    )
    finding = play.wait(300).log("web", "bound", node="n1").only("late-retry")
    assert (finding.pod, finding.severity) == ("default/web", "info")
