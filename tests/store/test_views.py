import msgspec
import pytest

from pipeline.sources.files import read_files
from pipeline.store.read.history import History
from pipeline.store.read.query import QuerySession, describe_schema, run_query
from pipeline.store.write.imports import import_files
from streams import events
from streams.events import LogNote, MetricSample
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import format_time
from tests.support.command import RECORDINGS
from tests.support.history import NO_ROOM, Story, api_object, node, pod, policy, rows, stamp


def names_at(session, macro, seconds):
    return [name for (name,) in session.run(f"SELECT name FROM {macro}('{stamp(seconds)}') ORDER BY 1").rows]


def test_every_view_has_a_cluster_and_explains_each_column():
    relations = {relation.name: relation for relation in describe_schema() if relation.columns}
    promised = {"events", "findings", "pods", "attempts", "node_versions", "policy_versions", "metric_samples", "gaps"}
    assert promised | {"nodes_at", "pods_at", "policies_at"} <= relations.keys()
    for relation in relations.values():
        assert "cluster" in [name for name, _, _ in relation.columns]
        assert all(meaning.endswith(".") for _, _, meaning in relation.columns)


def test_a_store_with_events_has_the_documented_types(tmp_path):
    with QuerySession(Story(node("n1")).miss("web").write(tmp_path)) as session:
        for relation in describe_schema():
            if relation.columns:
                described = session.run(f"DESCRIBE FROM {relation.usage.replace('(t)', '(now())')}").rows
                types = [row[1].replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ") for row in described]
                assert types == [type for _, type, _ in relation.columns]


def test_the_findings_view_is_the_findings_json(tmp_path):
    result = run_query(Story(node("n1")).miss("web").write(tmp_path, step=30), "FROM findings")
    (finding,) = History(tmp_path).findings()
    assert [dict(zip(result.columns, row, strict=True)) for row in result.rows] == [
        msgspec.json.decode(msgspec.json.encode(finding))
    ]


def test_a_pods_life(tmp_path):
    owned = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web-1"}]}
    story = Story(node("n1"), pod("old", "n1", since=-50, metadata={"creationTimestamp": stamp(-60)}))
    story.at(1.5).add(pod("web", metadata=owned)).add(pod("static", "n1")).add(pod("stuck"))
    story.at(2).modify(pod("web", rejected=NO_ROOM, metadata=owned))
    story.at(9).modify(pod("web", "n1", metadata=owned))
    story.at(20).delete(pod("web", "n1", metadata=owned))
    story.at(21).add(pod("web", uid="second"))
    story.at(30).gap("Pod").at(40)
    story.listing(
        "Pod", showing=[pod("web", "n1", uid="second", since=35), pod("static", "n1"), pod("old", "n1", uid="new")]
    )
    found = rows(
        story.write(tmp_path), "SELECT uid, owner, created, first_rejected, bound, node, wait, deleted FROM pods"
    )
    assert {uid: tuple(rest) for uid, *rest in found if uid != "new"} == {
        "uid-old": (None, stamp(-60), None, stamp(-50), "n1", 10, stamp(40)),
        "uid-web": ("ReplicaSet/web-1", stamp(1.5), stamp(2), stamp(9), "n1", 7.5, stamp(20)),
        "uid-static": (None, stamp(1.5), None, stamp(1.5), "n1", None, None),
        "uid-stuck": (None, stamp(1.5), None, None, None, None, stamp(40)),
        "second": (None, stamp(21), None, stamp(35), "n1", 14, None),
    }


def test_requests_count_init_containers_sidecars_overhead_and_the_pods_own(tmp_path):
    def container(cpu, **more):
        return {"name": "c", "resources": {"requests": {"cpu": cpu}}, **more}

    sidecar = container("500m", restartPolicy="Always")
    gpu = {"name": "gpu", "resources": {"requests": {"nvidia.com/gpu": "1", "memory": "1Gi"}}}
    story = Story(
        pod("sum", containers=[container("100m"), container("200m"), gpu]),
        pod("init", initContainers=[container("3")]),
        pod("sidecar-first", initContainers=[sidecar, container("3")]),
        pod("sidecar-last", initContainers=[container("3"), sidecar]),
        pod("sidecar", initContainers=[sidecar], overhead={"cpu": "250m"}),
        pod("pod-level", resources={"requests": {"cpu": "2"}}),
        pod("none", containers=[{"name": "c"}]),
    )
    found = rows(story.write(tmp_path), "SELECT name, cpu, memory, requests FROM pods")
    cores = {"sum": 0.3, "init": 3, "sidecar-first": 3.5, "sidecar-last": 3, "sidecar": 1.75, "pod-level": 2, "none": 0}
    assert {name: cpu for name, cpu, _, _ in found} == cores
    assert ("sum", 0.3, 2**30, {"cpu": 0.3, "memory": 2**30, "nvidia.com/gpu": 1}) in found


def test_quantities(tmp_path):
    wanted = {"500m": 0.5, "2": 2, "1.5Gi": 1.5 * 2**30, "1Ki": 1024, "3k": 3000, "1e3": 1000, "2E": 2e18, "5u": 5e-6}
    wanted |= {"-7": -7, "soon": None, "": None}
    assert dict(rows(Story().write(tmp_path), f"SELECT q, quantity(q) FROM unnest({list(wanted)}) AS t (q)")) == wanted


PREEMPTION = "0/60 nodes are available: 60 Preemption is not helpful for scheduling."
MESSAGES = {
    f"0/60 nodes are available: 4 node(s) were unschedulable, 56 Insufficient a.com/gpu. preemption: {PREEMPTION}": (
        60,
        {"node(s) were unschedulable": 4, "Insufficient a.com/gpu": 56},
    ),
    "0/3 nodes are available: 1 node(s) had taint {a.b/c: }, that the pod didn't tolerate, 2 Insufficient cpu.": (
        3,
        {"node(s) had taint {a.b/c: }, that the pod didn't tolerate": 1, "Insufficient cpu": 2},
    ),
    "0/2 nodes are available: 2 Too many pods. no new claims to deallocate, preemption: not eligible.": (
        2,
        {"Too many pods": 2},
    ),
    "0/5 nodes are available: pod has unbound immediate PersistentVolumeClaims. preemption: none..": (
        5,
        {"pod has unbound immediate PersistentVolumeClaims": 5},
    ),
    "no nodes available to schedule pods": (None, {"no nodes available to schedule pods": None}),
}


def test_the_schedulers_messages_are_parsed(tmp_path):
    story = Story(*(pod(f"p{number}", rejected=message) for number, message in enumerate(MESSAGES)))
    found = rows(story.write(tmp_path), "SELECT message, nodes, reasons, preemption FROM attempts ORDER BY name")
    assert {text: (nodes, {r["reason"]: r["nodes"] for r in reasons}) for text, nodes, reasons, _ in found} == MESSAGES
    assert found[0][3] == PREEMPTION


def test_an_attempt_counts_once_from_its_fullest_source(tmp_path):
    def failure(name, **more):
        about = {"kind": "Pod", "namespace": "default", "name": name, "uid": f"uid-{name}"}
        fields = {"reason": "FailedScheduling", "message": NO_ROOM, "reportingComponent": "default-scheduler"}
        return api_object("Event", f"{name}.1", "default", involvedObject=about, **fields, **more)

    story = Story(node("n1")).at(1)
    for name in ("logged", "reported", "marked"):
        story.add(pod(name, rejected=NO_ROOM)).modify(pod(name, rejected=NO_ROOM, metadata={"labels": {"a": "b"}}))
    again = failure("reported", series={"count": 2})
    story.add(failure("logged")).add(failure("reported")).at(3).modify(again).listing("Event", showing=[again])
    for seconds in (4, 5, 6):
        story.at(seconds).say(events.LOG, LogNote("rejected", NO_ROOM), namespace="default", name="logged")
    assert rows(story.write(tmp_path), "SELECT name, source, count(*) FROM attempts GROUP BY ALL ORDER BY 1") == [
        ("logged", "log", 3),
        ("marked", "condition", 1),
        ("reported", "event", 2),
    ]


@pytest.fixture(scope="module")
def changing(tmp_path_factory):
    steady, cordoned = node("steady"), node("n1", unschedulable=True)
    story = Story(steady, node("n1"), node("lost"), policy("cool", 1))
    story.at(10).modify(cordoned).modify(policy("cool", 2, target=70))
    story.at(15).gap("Node").mark(events.LIST_BEGIN, "Node").gap("Node", lost=True).mark(events.LIST_END, "Node")
    story.at(20).mark(events.LIST_BEGIN, "Node").see(events.LISTED, steady).see(events.LISTED, cordoned)
    story.at(22).mark(events.LIST_END, "Node")
    story.at(30).modify(node("n1", ready="False", unschedulable=True, taints=[{"key": "k", "effect": "NoSchedule"}]))
    story.at(40).delete(node("n1")).delete(policy("cool", 2))
    with QuerySession(story.write(tmp_path_factory.mktemp("store"), step=10)) as session:
        yield session


def test_a_list_adds_no_version_and_ends_what_it_lacks(changing):
    assert changing.run(
        "SELECT name, valid_from, valid_to, removed, changed FROM node_versions ORDER BY 1, 2"
    ).rows == [
        ("lost", stamp(0), stamp(22), True, None),
        ("n1", stamp(0), stamp(10), False, None),
        ("n1", stamp(10), stamp(30), False, ["unschedulable"]),
        ("n1", stamp(30), stamp(40), True, ["ready", "taints"]),
        ("steady", stamp(0), None, False, None),
    ]


def test_the_state_at_a_moment(changing):
    everyone = ["lost", "n1", "steady"]
    wanted = {-1: [], 0: everyone, 16: everyone, 21: everyone, 22: ["n1", "steady"], 40: ["steady"]}
    assert {seconds: names_at(changing, "nodes_at", seconds) for seconds in wanted} == wanted
    assert changing.run("SELECT name, ready, allocatable['cpu'] FROM nodes_at(now())").rows == [("steady", True, "4")]
    target = "strategies ->> '$.dontschedule.rules[0].target'"
    assert changing.run(f"SELECT generation, {target} FROM policies_at('{stamp(12)}')").rows == [(2, "70")]
    assert names_at(changing, "policies_at", 40) == []


@pytest.mark.parametrize(
    "file",
    [
        "quiet-pod-watch-blind/watch.jsonl.gz",
        "miss-zone-removed/audit.log.gz",
        "policy-deleted-labels-remain/watch.jsonl.gz",
    ],
)
def test_the_macros_agree_with_the_fold_on_real_recordings(tmp_path, file):
    import_files(tmp_path, "default", read_files([RECORDINGS / file]), Config())
    history = History(tmp_path)
    changes = sorted({event.time for event in history.events("default", kinds=["Pod", "Node", "TASPolicy"])})
    with QuerySession(tmp_path) as session:
        for time in changes[:: -(len(changes) // 6)]:
            state, moment = history.processor_at("default", time).cluster, f"'{format_time(time)}'"
            pods = session.run(f"SELECT pod, coalesce(node, '') FROM pods_at({moment})").rows
            assert dict(pods) == {key: held.node for key, held in state.pods.items()}
            others = session.run(f"SELECT name FROM nodes_at({moment}) UNION SELECT policy FROM policies_at({moment})")
            assert {name for (name,) in others.rows} == {*state.nodes, *state.policies}


def test_policy_versions(changing):
    assert changing.run("SELECT policy, generation, valid_to, removed FROM policy_versions ORDER BY 2").rows == [
        ("default/cool", 1, stamp(10), False),
        ("default/cool", 2, stamp(40), True),
    ]


def test_now_is_the_last_known_state_even_if_that_is_ahead_of_the_clock(tmp_path):
    story = Story().at(100 * 365 * 86400).add(node("n1"))
    assert rows(story.write(tmp_path), "SELECT name FROM nodes_at(now())") == [("n1",)]


def test_gaps_and_metric_samples(tmp_path):
    story = Story(node("n1")).tick_until(2).gap("Pod", "expired").tick_until(3).gap("Pod", "expired")
    story.tick_until(4).mark(events.RESUMED, "Pod").tick_until(7, unhealthy=["Node"]).tick_until(8)
    story.at(19).tick_until(20).gap("*").tick_until(21).gap("Lease", "forbidden")
    story.listing(*(kind for kind in WATCHED_KINDS if kind not in ("Lease", "Pod"))).tick_until(23).listing("Pod")
    story.gap(events.METRIC, "unreadable", name="temperature").tick_until(25)
    story.say(events.METRICS, MetricSample({"n1": "72500m", "n2": "1k"}), events.METRIC, name="temperature")
    assert rows(story.write(tmp_path), "SELECT kind, reason, began, seconds FROM gaps ORDER BY began") == [
        ("Pod", "expired", stamp(2), 2),
        ("Node", "unhealthy", stamp(5), 3),
        ("*", "silence", stamp(8), 12),
        ("*", "disconnected", stamp(20), 3),
        ("Lease", "forbidden", stamp(21), None),
        ("Metric/temperature", "unreadable", stamp(23), 2),
    ]
    assert rows(tmp_path, "SELECT time, metric, node, value FROM metric_samples ORDER BY node") == [
        (stamp(25), "temperature", "n1", 72.5),
        (stamp(25), "temperature", "n2", 1000),
    ]


def test_an_object_of_the_wrong_shape_breaks_no_view(tmp_path):
    story = Story(node("n1"))
    for kind in ("Pod", "Node", "TASPolicy", "Event"):
        for number, body in enumerate(
            (b'{"spec": 7, "status": {"conditions": "no"}, "metadata": []}', b"[1]", b"{cut")
        ):
            story.emit(
                events.Event(0, events.ADDED, kind, "", f"odd{number}", f"{kind}{number}", "1", msgspec.Raw(body))
            )
    with QuerySession(story.write(tmp_path)) as session:
        for relation in describe_schema():
            if relation.columns:
                session.run(f"FROM {relation.usage.replace('(t)', '(now())')}")
        assert ("n1",) in session.run("SELECT name FROM nodes_at(now())").rows
