"""Whether a node is coming, and if not, why not: in the diagnosis, in `waits`, in findings and in `what-if`."""

import pytest

from streams.karpenter.messages import failures_in
from streams.processor import Processor
from streams.selectors import parse_selector
from tests.support.builders import claim, controller, event_about, expression, node, pod, thing, volume
from tests.support.karpenter import (
    SYSTEM,
    ZONE,
    Autoscaled,
    failure,
    in_service,
    node_claim,
    pool,
    stamp,
    starting,
    zones,
)
from tests.support.scenario import Scenario, seconds

P = pod("p", app="web").owned_by("ReplicaSet", "web").requests(cpu=2)
FULL = (*in_service("general-old"), pod("hog").requests(cpu=3).on("node-general-old"))
AT_LIMIT = "all available instance types exceed limits for nodepool (NodePool={})"
TOO_LARGE = "no instance type has enough resources, requirements=karpenter.sh/nodepool In [general], resources={}"
ZONAL = volume("v").spec(
    nodeAffinity={
        "required": {
            "nodeSelectorTerms": [{"matchExpressions": [expression("topology.ebs.csi.aws.com/zone", "In", "b")]}]
        }
    }
)
NOT_READY = [
    {"type": "NodeClassReady", "status": "False", "message": "no subnets"},
    {"type": "Ready", "status": "False"},
]
LAUNCH_FAILED = [
    {"type": "Launched", "status": "Unknown", "reason": "VCPULimitExceeded", "message": "over the vCPU quota"}
]
# The objects, the pod, what comes after it, its outlook and cause 5 s later, and words of its diagnosis.
CASES = {
    "a pool admits it": ([pool()], P, [], "resolving", "node-startup", "about to start one"),
    "a claim has room": (
        [pool(), *FULL],
        P,
        [node_claim("general-1")],
        "resolving",
        "node-startup",
        "usually take 1 min",
    ),
    "the claim's DaemonSets leave no room": (
        [
            pool(cpu=4),
            controller("DaemonSet", "logs", pod("x").requests(cpu=3).spec(tolerations=[{"operator": "Exists"}])),
        ],
        P,
        [node_claim("general-1")],
        "stuck",
        "autoscaler-limit",
        "limit of 4 cpu",
    ),
    "the claim is in its volume's zone": (
        [pool(), ZONAL, claim("data", "v")],
        P.claims("data"),
        [node_claim("general-1"), node_claim("general-2", zone="b")],
        "resolving",
        "node-startup",
        "general-2",
    ),
    "another pool's limit is beside the point": (
        [pool(), pool("batch", taints=["batch"], cpu=0)],
        P,
        [failure(P, AT_LIMIT.format("batch"))],
        "resolving",
        "node-startup",
        "NodePool general",
    ),
    "less than a node is left of the limit": (
        [pool(cpu=7), *FULL],
        P,
        [failure(P, AT_LIMIT.format("general"))],
        "stuck",
        "autoscaler-limit",
        "only 3 left",
    ),
    "a nearly full pool says that its types are too small": (
        [pool(cpu=5), *FULL],
        P,
        [failure(P, TOO_LARGE)],
        "stuck",
        "autoscaler-limit",
        "limit of 5 cpu",
    ),
    "the limit was raised after Karpenter's Event": (
        [pool(cpu=4), *FULL],
        P,
        [failure(P, AT_LIMIT.format("general")), pool(cpu=7)],
        "resolving",
        "node-startup",
        "about to start",
    ),
    "a used-up GPU limit holds no other pod": (
        [pool(**{"nvidia.com/gpu": 0})],
        P,
        [],
        "resolving",
        "node-startup",
        "admits",
    ),
    "a simulation's message is no failure": (
        [pool()],
        P,
        [failure(P, "would schedule against uninitialized nodeclaim/general-9")],
        "resolving",
        "node-startup",
        "about to start",
    ),
    "the nominated claim is gone": (
        [pool(cpu=4), *FULL],
        P,
        [event_about(P, "Nominated", "Pod should schedule on: nodeclaim/general-9")],
        "stuck",
        "autoscaler-limit",
        "limit",
    ),
    "the cloud refuses the launch": (
        [pool()],
        P,
        [node_claim("general-1", steps=()).set("status.conditions", LAUNCH_FAILED)],
        "stuck",
        "autoscaler-limit",
        "over the vCPU quota",
    ),
    "the cloud has no capacity": (
        [pool()],
        P,
        [
            event_about(
                thing("NodeClaim", "general-1"),
                "InsufficientCapacityError",
                "NodeClaim general-1 event: none in zone a",
            )
        ],
        "stuck",
        "autoscaler-limit",
        "none in zone a",
    ),
    "the pool is not Ready": ([pool().set("status.conditions", NOT_READY)], P, [], "stuck", "no-node", "no subnets"),
    "no pool sets the label": (
        [pool()],
        P.spec(nodeSelector={"team": "a"}),
        [],
        "stuck",
        "no-node",
        "does not set the label team",
    ),
    "a pool leaves a well-known label open": (
        [pool()],
        P.spec(nodeSelector={"kubernetes.io/arch": "arm64"}),
        [],
        "resolving",
        "node-startup",
        "admits",
    ),
    "a pool may give a label any value": (
        [pool("general", expression("team", "Exists"))],
        P.spec(nodeSelector={"team": "a"}),
        [],
        "resolving",
        "node-startup",
        "admits",
    ),
    "the bounds do not meet": (
        [pool("general", expression("karpenter.k8s.aws/instance-cpu", "Lte", "8"))],
        P.needs_node(expression("karpenter.k8s.aws/instance-cpu", "Gt", "8")),
        [],
        "stuck",
        "no-node",
        "instance-cpu<9",
    ),
    "its anti-affinity rules out the pool's only zone": (
        [pool("general", zones("a")), *in_service("general-old"), pod("twin", app="web").on("node-general-old")],
        P.avoids(ZONE, app="web"),
        [],
        "stuck",
        "constraint",
        "rules out every node",
    ),
    "it is meant for a fixed node that is full": (
        [pool(), node("fixed", role="db"), pod("hog").requests(cpu=3).on("fixed")],
        P.spec(nodeSelector={"role": "db"}),
        [],
        "stuck",
        "capacity",
        "Add a node like fixed",
    ),
    "its claim is missing": ([pool()], P.claims("data"), [], "stuck", "volume", "does not exist"),
}


def diagnose(play, key="default/p"):
    assert play.processor.errors == 0
    return play.processor.diagnoser(play.processor.open_findings()).diagnose_pod(key)


def cause(play, key="default/p"):
    return play.processor.projections.waits.cause_of(key)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_diagnosis_says_whether_a_node_is_coming(case):
    objects, waiting, later, outlook, wait_cause, words = case
    play = Autoscaled(*objects).wait(1).pend(waiting).put(*later).wait(5)
    found = diagnose(play)
    assert (found.outlook, cause(play).name, words in found.text) == (outlook, wait_cause, True), found.text
    assert play.processor.current_causes()["default/p"] == wait_cause
    assert "CriticalAddonsOnly" not in " ".join(remedy.text for remedy in found.remedies)
    assert outlook != "resolving" or not (found.remedies or found.advice)


@pytest.mark.parametrize(
    ("clause", "topic", "of_pool"),
    [
        ('all available instance types exceed limits for nodepool: "a"', "limit", "a"),
        ('all available instance types exceed limits for nodepool "a"', "limit", "a"),
        ("node limits have been exhausted for nodepool (NodePool=a)", "limit", "a"),
        (
            'incompatible with nodepool "a", daemonset overhead={"cpu":"1"}, no instance type satisfied resources '
            '{"cpu":"9"} and requirements zone In [a] (no instance type has enough resources)',
            "size",
            "a",
        ),
        ("no instance type has the required offering, requirements=karpenter.sh/nodepool In [a]", "other", "a"),
        ("unsatisfiable topology constraint for topology spread, key=zone", "other", ""),
    ],
)
def test_the_wordings_of_karpenters_releases(clause, topic, of_pool):
    others = (
        "did not tolerate a=b:NoSchedule; incompatible requirements, key a, a In [b] not in a In [c]; key d, d Exists"
    )
    assert [it[:2] for it in failures_in(f"Failed to schedule pod, {others}; {clause}")] == [(topic, of_pool)]


def test_a_claims_room_is_shared_out_and_the_rest_are_at_the_limit():
    pods = [pod(f"p{n}").requests(cpu=2) for n in range(3)]
    play = Autoscaled(pool(cpu=4)).pend(*pods).put(node_claim("general-1")).wait(5)
    assert [cause(play, f"default/p{n}") for n in range(3)] == [
        *[("node-startup", "general")] * 2,
        ("autoscaler-limit", "general"),
    ]


def test_a_pod_that_gets_no_node_after_30_s_is_not_resolving():
    play = Autoscaled(pool()).pend(P).wait(36)
    assert (diagnose(play).outlook, cause(play).name) == ("unknown", "no-node")


def test_without_the_new_kinds_a_starting_node_is_known_by_its_labels():
    play = Scenario(SYSTEM, in_service("general-old")[1], FULL[2], starting("general-1")[1])
    for kind in ("NodePool", "NodeClaim"):
        play.cut(kind)
    play.reject(P).wait(5)
    assert (diagnose(play).outlook, cause(play)) == ("resolving", ("node-startup", "general"))


def test_a_healthy_scale_up_is_no_stall_however_many_rounds_it_takes():
    play = Autoscaled(pool()).pend(P)
    for round in range(3):
        launched = node_claim(f"general-{round}", created=100 * round)
        play.put(launched).wait(100).delete(launched)
    assert play.findings() == []


def test_a_stall_counts_from_the_limit_on_and_is_renewed_when_that_is_raised():
    launched = node_claim("general-1", cpu=4)
    play = (
        Autoscaled(pool(cpu=4))
        .pend(P)
        .put(launched)
        .wait(60)
        .put(*in_service("general-1", 0), pod("hog").requests(cpu=3).on("node-general-1"))
    )
    assert play.wait(110).findings() == []
    found = play.wait(20).only("stalled-workload")
    assert (found.wait_cause, "limit of 4 cpu" in found.summary) == ("autoscaler-limit", True)
    found = play.put(pool(cpu=8), node_claim("general-2", created=190)).wait(40).only("stalled-workload")
    assert (found.wait_cause, "on its way" in found.summary) == ("autoscaler-limit", True)


@pytest.mark.parametrize(
    ("objects", "reason"), [([node_claim("general-1")], "not-registered"), (starting("general-1"), "not-initialized")]
)
def test_a_node_that_never_comes(objects, reason):
    play = Autoscaled(pool()).pend(P).put(*objects).wait(590)
    assert play.alarms() == []
    found = play.wait(25).only("stuck-scale-up")
    assert (found.severity, found.pod, found.reason, found.cause, seconds(found.since)) == (
        "warning",
        "default/p",
        reason,
        "NodePool/general",
        0,
    )
    play.delete(*objects).put(node_claim("general-2", created=615)).wait(20)
    assert (diagnose(play).outlook, cause(play)) == ("stuck", ("autoscaler-fault", "stuck-scale-up"))
    assert play.put(*in_service("general-2", 600)).bind(P, "node-general-2").only("stuck-scale-up").resolved_at


def test_empty_nodes_that_came_for_other_pods_are_no_loop():
    daemons = [pod(f"d{n}").owned_by("DaemonSet", "logs").requests(cpu=3).on(f"node-general-{n}") for n in range(3)]
    play = Autoscaled(pool(cpu=12)).pend(P)
    for n in range(3):
        play.put(*in_service(f"general-{n}", 1, asks=1), daemons[n])
    assert play.wait(100).alarms() == []


def down(play, duration=70):
    play.is_up = False
    return play.wait(duration)


def test_karpenter_is_down_once_a_pod_waits_for_it():
    play = down(Autoscaled(pool()).wait(10), 100)
    assert play.alarms() == []
    found = play.pend(P).wait(10).only("autoscaler-down")
    assert (found.severity, found.pod, seconds(found.since)) == ("critical", None, 10)
    assert cause(play) == ("autoscaler-fault", "autoscaler-down")
    play.is_up = True
    assert play.wait(2).only("autoscaler-down").resolved_at


NO_OUTAGE = {
    "its Lease was never seen renewed": lambda: down(Autoscaled(pool()).pend(P)),
    "no pool admits the pod": lambda: down(Autoscaled(pool(taints=["x"])).wait(4).pend(P)),
    "its Lease cannot be seen": lambda: down(Autoscaled(pool()).wait(4).pend(P).cut("KarpenterLease")),
    "a new leader took over in time": lambda: down(Autoscaled(pool()).wait(4).pend(P), 50),
    "it makes claims without the Lease": lambda: (
        down(Autoscaled(pool()).wait(4)).put(node_claim("general-1", 74)).pend(pod("p").requests(cpu=9)).wait(60)
    ),
}


@pytest.mark.parametrize("play", NO_OUTAGE.values(), ids=NO_OUTAGE)
def test_what_is_no_outage(play):
    assert play().alarms() == []


def test_snapshots_change_nothing():
    play = down(Autoscaled(pool()).wait(4).pend(P).put(node_claim("general-1")), 620)
    processor, found = Processor("test"), []
    for position, event in enumerate(play.events):
        processor.apply(event)
        found += processor.take_findings()
        processor = Processor.restore(processor.snapshot()) if position % 7 == 0 else processor
    assert found == play.changes
    assert {it.kind for it in found} == {"autoscaler-down", "stalled-workload"}


@pytest.mark.parametrize(
    ("reason", "message", "outlook", "wait_cause"),
    [
        ("TriggeredScaleUp", "Pod triggered scale-up: [{spot 6->8 (max: 14)}]", "resolving", ("node-startup", "spot")),
        (
            "NotTriggerScaleUp",
            "pod didn't trigger scale-up: 1 max cluster cpu, memory limit reached",
            "stuck",
            ("autoscaler-limit", ""),
        ),
        (
            "NotTriggerScaleUp",
            'pod didn\'t trigger scale-up: 1 exceeded quota: "cluster-wide"',
            "stuck",
            ("autoscaler-limit", ""),
        ),
        ("FailedScaleUp", "Node scale up in zones a failed: GCE quota exceeded.", "stuck", ("autoscaler-limit", "")),
        ("NotTriggerScaleUp", "pod didn't trigger scale-up: 2 Insufficient cpu", "stuck", ("capacity", "cpu")),
    ],
)
def test_cluster_autoscalers_newest_event_counts(reason, message, outlook, wait_cause):
    other = "NotTriggerScaleUp" if reason == "TriggeredScaleUp" else "TriggeredScaleUp"
    play = Scenario(node("n1"), pod("hog").requests(cpu=3).on("n1")).reject(P).wait(5)
    play.put(
        event_about(P, reason, message, stamp(4)),
        event_about(P, other, "older: 1 max node group size reached", stamp(1)),
    ).wait(5)
    assert (diagnose(play).outlook, cause(play)) == (outlook, wait_cause)


def what_if(play, change):
    cluster = play.processor.cluster
    with cluster.fork() as fork:
        experiment = play.processor.experiment(fork)
        change(experiment, cluster.nodes)
        return experiment.outcome([])


def replicas(*zone_names):
    """Return for each zone a node of the pool general with one replica, which fills it."""
    nodes = [in_service(f"general-{zone}", zone=zone) for zone in zone_names]
    pods = [
        pod(f"web-{zone}", app="web").owned_by("ReplicaSet", "web").requests(cpu=3).on(f"node-general-{zone}")
        for zone in zone_names
    ]
    return [built for pair in nodes for built in pair], pods


@pytest.mark.parametrize(("limit", "listed"), [(8, "needs_node"), (4, "stranded"), (7, "unknown")])
def test_a_drain_needs_a_node_if_the_limit_has_room(limit, listed):
    nodes, pods = replicas("a")
    outcome = what_if(Autoscaled(pool(cpu=limit), *nodes, *pods), lambda it, nodes: it.drain(nodes["node-general-a"]))
    lists = {name: [it.pod for it in getattr(outcome, name)] for name in ("needs_node", "stranded", "unknown")}
    assert {name: found for name, found in lists.items() if found} == {listed: ["default/web-a"]}
    assert outcome.does_harm == (listed == "stranded")


@pytest.mark.parametrize(("last_good_start", "listed"), [(-3000, "unknown"), (-300, "needs_node")])
def test_a_drain_does_not_count_on_a_pool_whose_last_node_never_came(last_good_start, listed):
    _, pods = replicas("a")
    claims = (*in_service("general-a", last_good_start), node_claim("general-broken", -900, cpu=1))
    outcome = what_if(Autoscaled(pool(), *claims, *pods), lambda it, nodes: it.drain(nodes["node-general-a"]))
    assert [it.pod for it in getattr(outcome, listed)] == ["default/web-a"]
    assert all("general-broken" in it.diagnosis for it in outcome.unknown)


@pytest.mark.parametrize(("pool_zones", "is_served"), [("abc", True), ("ab", False)])
def test_a_lost_zone_is_lost_to_the_pools_too(pool_zones, is_served):
    nodes, pods = replicas("a", "b")
    play = Autoscaled(pool("general", zones(*pool_zones)), *nodes, *(it.avoids(ZONE, app="web") for it in pods))
    outcome = what_if(play, lambda it, nodes: it.lose([nodes["node-general-a"]], parse_selector(f"{ZONE}=a")))
    assert ([(it.pod, it.pool) for it in outcome.needs_node], outcome.does_harm) == (
        [("default/web-a", "general")] * is_served,
        not is_served,
    )
