"""What a timeline and the page of pending pods tell of Karpenter."""

from pipeline.store.read.history import History
from pipeline.web.pending import PendingFilter, read_pending
from tests.support.builders import pod
from tests.support.history import commit_all
from tests.support.karpenter import Autoscaled, in_service, node_claim, pool, starting
from tests.support.replays import spans, texts, timeline_of

WEB = pod("web").requests(cpu=2)


def test_a_pods_timeline_has_its_pools_edits_its_claims_stages_and_the_outage(tmp_path):
    play = Autoscaled(pool(cpu=8), pool("other", taints=["x"])).wait(10).pend(WEB)
    play.is_up = False
    play.wait(80).is_up = True
    play.wait(4).put(pool(cpu=16), pool("other", taints=["y"]), pool(cpu=16).set("status.resources", {"cpu": 4}))
    play.put(node_claim("general-1", 94, steps=()), node_claim("general-small", 94, cpu=1), node_claim("other-1", 94))
    play.wait(2).put(node_claim("general-1", 94)).wait(30).put(*starting("general-1", 94)).wait(20)
    commit_all(tmp_path, play.put(*in_service("general-1", 94)).bind(WEB, "node-general-1").wait(2).events)

    timeline = timeline_of(History(tmp_path), "default", "default/web")
    entries = [entry for entry in timeline.entries if entry.subject.startswith(("NodePool/", "NodeClaim/"))]
    assert [entry.text for entry in entries] == [
        "NodePool general had its cpu limit set to 16",
        *(f"NodeClaim general-1 was {step}" for step in ("created", "launched", "registered", "initialized")),
    ]
    assert [(change.path, change.before, change.after) for change in entries[0].diff] == [
        ("spec.limits.cpu", "8", "16")
    ]
    assert [change.path for change in entries[-1].diff] == ["status.conditions[Initialized]"]
    assert [span.state for span in spans(timeline, "autoscaler")] == ["down"]
    assert "NodePool other got the taint y:NoSchedule" in "".join(texts(timeline_of(History(tmp_path), "default")))


def labels(play, store):
    commit_all(store, play.events)
    (workload,) = read_pending(History(store), "default", None, PendingFilter(None, None, ""), 1).workloads
    return [(each.label, each.outlook, len(each.pods)) for each in workload.diagnosed]


def test_replicas_are_listed_by_what_the_autoscaler_does_for_each(tmp_path):
    replicas = [pod(f"web-{number}").owned_by("StatefulSet", "web").requests(cpu=2) for number in range(3)]
    play = Autoscaled(pool(cpu=4)).pend(*replicas).put(node_claim("general-1")).wait(40)
    assert labels(play, tmp_path / "limit") == [("no-fit", "stuck", 1), ("no-fit", "resolving", 2)]
    play = Autoscaled(pool()).wait(10).pend(*replicas)
    play.is_up = False
    assert labels(play.wait(80), tmp_path / "down") == [("autoscaler-down", "stuck", 3)]
