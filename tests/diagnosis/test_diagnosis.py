import pytest

from streams.cache.workloads import workload_of
from streams.explain.diagnoser import Diagnoser
from streams.explain.workloads import pods_of
from streams.timestamps import format_time
from tests.support.builders import HOST, claim, csi_node, node, pod, storage_class, thing, volume
from tests.support.scenario import Scenario

P = pod("p")
HOG = pod("hog").requests(cpu=3).on("n1")
GPU = "nvidia.com/gpu"
GPU_NODE = node("gpu").offers({GPU: "2"}).tainted(GPU)
WEB = [pod(f"web-{i}", app="web").owned_by("ReplicaSet", "web").spreads(app="web") for i in range(5)]
ZONES = [node("a", zone="a"), node("b", zone="b"), node("c", zone="c")]
ON_N1_ALONE = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]}
DAEMON = P.owned_by("DaemonSet", "logs").set(
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution", ON_N1_ALONE
)

# The objects, words of the diagnosis of default/p, and how its best remedy begins.
CASES = {
    "the room is taken": (
        [node("n1"), HOG, P.requests(cpu=2)],
        ["2 cpu", "n1 has 1 free", "default/hog"],
        "Add a node",
    ),
    "the room is in pieces": (
        [node("n1"), node("n2"), HOG, pod("other").requests(cpu=3).on("n2"), P.requests(cpu=2)],
        ["2 free in all but at most 1 each"],
        "Add a node",
    ),
    "a larger node is in another pool": (
        [node("n1"), GPU_NODE.offers(cpu="64"), P.requests(cpu=8)],
        ["largest node open to it, n1, has only 4"],
        "Add a node like n1, but with room for 8 cpu",
    ),
    "a GPU pod lacks the toleration": (
        [node("n1"), GPU_NODE, P.requests({GPU: 1})],
        [f"does not tolerate the taint {GPU}:NoSchedule on gpu"],
        "Add a toleration",
    ),
    "no node has the resource": ([node("n1"), P.requests({GPU: 1})], [f"1 {GPU}, which no node"], "Add a node"),
    "the selector has a typo": (
        [node("n1", pool="general"), P.spec(nodeSelector={"pool": "genral"})],
        ["no node has the label pool=genral", "in use are general"],
        "Correct or remove pool=genral",
    ),
    "the port is held": (
        [node("n1"), pod("proxy").port(80).on("n1"), P.port(80)],
        ["host port 80/TCP is taken by default/proxy"],
        "Add a node",
    ),
    "it avoids a pod": (
        [node("n1"), pod("db", app="db").on("n1"), P.avoids(app="db")],
        ["app=db", "default/db"],
        "Add a node",
    ),
    "its partner is missing": (
        [node("n1"), P.joins(app="db")],
        ["app=db, and none is running"],
        "Make its podAffinity",
    ),
    "its claim is missing": ([node("n1"), P.claims("data")], ["default/data does not exist"], "Create the claim"),
    "its volume is held": (
        [
            *(node("n1"), volume("v"), claim("data", "v", modes=["ReadWriteOncePod"])),
            *(pod("old").claims("data").on("n1"), P.claims("data")),
        ],
        ["default/data is in use by default/old"],
        "Remove default/old",
    ),
    "its volume's node is full, and others are no help": (
        [node("n1"), node("n2"), HOG, volume("v", on="n1"), claim("data", "v"), P.claims("data").requests(cpu=2)],
        ["n1 has 1 free", "default/hog"],
        "Remove default/hog",
    ),
    "the volume limit is reached": (
        [
            *(node("n1"), csi_node("n1", 1), storage_class(), volume("v"), claim("one", "v"), claim("two")),
            *(pod("old").claims("one").on("n1"), P.claims("two")),
        ],
        ["1 of 1 attached", "default/old"],
        "Add a node",
    ),
    "a DaemonSet's node is full": (
        [node("n1"), node("n2"), HOG, DAEMON.requests(cpu=2)],
        ["is for n1 alone", "default/hog"],
        "Give the DaemonSet a priority above 0",
    ),
    "spread counts a tainted node": (
        [node("n1"), node("cp").tainted(), WEB[0].on("n1"), P.labelled(app="web").spreads(HOST, app="web")],
        ["emptiest domain, cp", "dedicated:NoSchedule"],
        "Set nodeTaintsPolicy: Honor",
    ),
    "spread wants more domains": (
        [node("n1", zone="a"), WEB[0].on("n1"), P.labelled(app="web").spreads(term={"minDomains": 2}, app="web")],
        ["2 minDomains, and there are only 1"],
        "Set minDomains: 1",
    ),
    "the node is cordoned": ([node("n1").spec(unschedulable=True), P], ["n1 is cordoned"], "Uncordon n1"),
    "the node is not ready": (
        [node("n1").tainted("node.kubernetes.io/not-ready"), P],
        ["n1 is out of service"],
        "Bring n1 back",
    ),
    "it is gated": ([node("n1"), P.spec(schedulingGates=[{"name": "quota"}])], ["gate quota"], "Remove the scheduling"),
    "it waits for its victim": (
        [node("n1"), HOG.terminating(), P.requests(cpu=2).spec(priority=9).nominated("n1")],
        ["nominated for n1", "default/hog"],
        None,
    ),
    "it fits": ([node("n1"), P], ["fits n1", "its turn"], None),
    "it is another scheduler's": (
        [node("n1"), HOG.spec(schedulerName="x"), P.requests(cpu=2).spec(schedulerName="x")],
        ["is for x"],
        None,
    ),
    "there is no node": ([P], ["no nodes"], None),
}


def diagnose(play, key="default/p"):
    before = {kind: dict(table) for kind, table in play.processor.cluster.tables.items()}
    found = Diagnoser(play.processor.context, play.processor.open_findings()).diagnose_pod(key)
    assert play.processor.cluster.tables == before
    return found


@pytest.mark.parametrize(("objects", "words", "remedy"), CASES.values(), ids=CASES)
def test_the_diagnosis_names_what_is_in_the_way(objects, words, remedy):
    found = diagnose(Scenario(*objects))
    assert [word for word in words if word not in found.text] == [], found.text
    assert [each.text[: len(remedy or "")] for each in found.remedies[:1]] == ([remedy] if remedy else [])
    assert all(each.frees >= 1 for each in found.remedies)


def test_undoing_the_change_comes_first_and_another_pool_last():
    play = Scenario(*ZONES, GPU_NODE.labelled(zone="c"), WEB[0].on("a"), WEB[1].on("b"))
    found = diagnose(play.wait(9).put(ZONES[2].tainted()).wait(60).put(*WEB[2:]), "default/web-2")
    assert "taint dedicated:NoSchedule on c, since 12:00:09 UTC" in found.text
    assert (found.cause.name, found.other_pools) == ("Node/c", {"gpu"})
    assert (found.remedies[0].text, found.remedies[0].frees) == ("Remove the taint dedicated:NoSchedule on c", 3)
    assert not any(GPU in each.text for each in found.remedies[:-1])


def test_a_change_that_is_not_to_blame_is_not_named():
    play = Scenario(node("n1"), node("n2"), HOG, pod("other").requests(cpu=3).on("n2"))
    found = diagnose(play.put(node("n2").tainted(), P.requests(cpu=2)))
    assert found.cause is None


@pytest.mark.parametrize(("minutes", "is_blamed"), [(1, True), (10, False)])
def test_a_lost_node_is_blamed_only_if_it_went_just_before(minutes, is_blamed):
    play = Scenario(node("n1"), node("n2"), HOG, lease=False).delete(node("n2")).wait(60 * minutes)
    found = diagnose(play.put(P.requests(cpu=2).set("metadata.creationTimestamp", format_time(play.now))))
    assert ("node n2 was deleted" in found.text) == is_blamed


def test_no_remedy_takes_away_the_gpu_or_most_of_a_request():
    trainer = pod("trainer").requests({GPU: 1, "cpu": "3900m"}).on("gpu")
    wanting = P.requests({GPU: 2, "cpu": 1}).spec(tolerations=[{"operator": "Exists"}])
    found = diagnose(Scenario(GPU_NODE, trainer, wanting))
    assert [each.text for each in found.remedies] == ["Add a node like gpu", "Remove default/trainer from gpu"]


def test_a_remedy_counts_only_the_pods_that_it_makes_room_for():
    waiting = [pod(f"w{i}").requests(cpu=2) for i in range(3)]
    found = diagnose(Scenario(node("n1"), HOG, P.requests(cpu=2), *waiting, pod("small").requests(cpu="1m")))
    assert (found.remedies[0].text, found.remedies[0].frees) == ("Add a node like n1", 2)


def test_an_open_miss_is_the_diagnosis():
    play = Scenario(node("n1"), HOG).reject(P.requests(cpu=2)).wait(2).delete(HOG).wait(30)
    assert diagnose(play).text.startswith(play.only("requeue-miss").summary)


def controller(kind, name, owner=None, **spec):
    built = thing(kind, name, "default", spec=spec)
    return built.set("metadata.ownerReferences", [owner | {"controller": True}]) if owner else built


REPLICA_SET = controller("ReplicaSet", "web-1", {"kind": "Deployment", "name": "web"}, replicas=1)
JOB = controller("Job", "nightly-1", {"kind": "CronJob", "name": "nightly"})


@pytest.mark.parametrize(
    ("objects", "workload"),
    [
        ([REPLICA_SET, P.owned_by("ReplicaSet", "web-1")], "Deployment/default/web"),
        ([P.owned_by("ReplicaSet", "web-1").labelled({"pod-template-hash": "1"})], "Deployment/default/web"),
        ([JOB, P.owned_by("Job", "nightly-1")], "CronJob/default/nightly"),
        ([P.owned_by("Node", "n1")], None),
        ([P], None),
    ],
)
def test_a_workload_is_the_top_owner(objects, workload):
    state = Scenario(*objects).processor.cluster
    assert workload_of(state, state.pods["default/p"]) == workload


def test_a_workload_without_pods_gives_the_refusal_until_it_has_them():
    play = Scenario(node("n1"), REPLICA_SET)
    refusal = thing("Event", "e", "default", reason="FailedCreate", lastTimestamp=format_time(play.now))
    refusal["involvedObject"] = {"kind": "ReplicaSet", "namespace": "default", "name": "web-1"}
    refusal["message"] = 'Error creating: pods "web-1-x" is forbidden: exceeded quota: team, requested: cpu=2'
    workloads = play.put(refusal).processor.workloads()
    workload = workloads.find("deploy", "default", "web")
    assert "exceeded quota: team" in play.processor.diagnoser().diagnose_workload(workload, []).text
    play.bind(P.owned_by("ReplicaSet", "web-1"), "n1")
    found = play.processor.diagnoser().diagnose_workload(workload, pods_of(play.processor.cluster, workload))
    assert ("1 bound, on n1" in found.text, found.outlook) == (True, None)
