"""The chain from an obstacle to something that a person can change, in the shapes that no recorded incident has."""

import pytest

from streams.explain.workloads import pods_of
from streams.timestamps import SECOND, format_time
from tests.support.builders import (
    HOST,
    claim,
    controller,
    csi_node,
    event_about,
    node,
    pod,
    storage_class,
    thing,
    volume,
)
from tests.support.scenario import START, Scenario

P, N1, GPU = pod("p"), node("n1"), "nvidia.com/gpu"
LONG_AGO, SOON = format_time(START - 3600 * SECOND), format_time(START + 30 * SECOND)
USES_DATA, DRIVER = P.claims("data"), csi_node("n1", 9)
NO_CNI = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"


def ailing(built, status="False", message="", taint="node.kubernetes.io/not-ready"):
    return built.tainted(taint).set("status.conditions", [{"type": "Ready", "status": status, "message": message}])


def started(built, on="n1", state=None, phase="Pending", since=LONG_AGO, last=None):
    status = {"name": "app", "state": state or {"waiting": {"reason": "ContainerCreating"}}, "lastState": last or {}}
    return built.on(on).in_phase(phase).set("status.startTime", since).set("status.containerStatuses", [status])


def crashing(built, on="n1", reason="Error"):
    last = {"terminated": {"reason": reason, "exitCode": 1}}
    return started(built, on, {"waiting": {"reason": "CrashLoopBackOff"}}, "Running", last=last)


def ready(built, on="n1"):
    return built.on(on).in_phase("Running").set("status.conditions", [{"type": "Ready", "status": "True"}])


def leaving(built, deadline):
    return built.set("metadata.deletionTimestamp", deadline)


def rollout(max_unavailable, replicas=1, *more):
    """An old replica takes 3 cpu on n1, and default/p is a new one."""
    shape, rolling = pod("x").requests(cpu=3), {"rollingUpdate": {"maxUnavailable": max_unavailable, "maxSurge": 1}}
    sets = [controller("ReplicaSet", name, shape, ("Deployment", "web")) for name in ("web-1", "web-2")]
    old = ready(pod("old").requests(cpu=3).owned_by("ReplicaSet", "web-1"))
    deployment = controller("Deployment", "web", shape, replicas=replicas, strategy=rolling)
    return [N1, deployment, *sets, old, P.requests(cpu=3).owned_by("ReplicaSet", "web-2"), *more]


NEW_REPLICA = pod("new").requests(cpu=3).owned_by("ReplicaSet", "web-2")
HOG = pod("hog").requests(cpu=3).on("n1")
# The objects, the outlook, words of the diagnosis of default/p, and words that neither it nor a remedy may hold.
CASES = {
    "the class is missing": (
        [N1, storage_class("gp3"), claim("data", of_class="gp2"), USES_DATA],
        "stuck",
        ["gp2, which does not exist", "storageClassName: gp3"],
    ),
    "the claim's name has a slip": ([N1, claim("date"), USES_DATA], "stuck", ["nearest name in its namespace is date"]),
    "the only volume is too small": (
        [
            N1,
            storage_class(provisioner="kubernetes.io/no-provisioner"),
            volume("v"),
            claim("data", size="2Gi"),
            USES_DATA,
        ],
        "stuck",
        ["volume v would match, but it has the size 1Gi, and the claim asks for 2Gi"],
    ),
    "the provisioner is at work": (
        [N1, DRIVER, storage_class(), claim("data", selected="n1"), USES_DATA],
        "resolving",
        ["disks.example.com is making its volume"],
        "Install",
    ),
    "an immediate claim's provisioner fails": (
        [
            N1,
            DRIVER,
            storage_class(waits=False),
            claim("data"),
            USES_DATA,
            event_about(claim("data"), "ProvisioningFailed", "quota exceeded"),
        ],
        "stuck",
        ["fails to make a volume", "quota exceeded"],
        "Provide a volume",
    ),
    "a Warning that no rule knows is quoted": (
        [
            N1,
            DRIVER,
            storage_class(waits=False),
            claim("data"),
            USES_DATA,
            event_about(claim("data"), "Odd", "the moon is full"),
        ],
        "stuck",
        ["the moon is full"],
    ),
    "two volumes are on two nodes": (
        [
            N1,
            node("n2"),
            volume("a", on="n1"),
            volume("b", on="n2"),
            claim("data", "a"),
            claim("logs", "b"),
            USES_DATA.claims("logs"),
        ],
        "stuck",
        ["a ties it to the node n1, and b to the node n2"],
        "likewise",
        "Add a node",
    ),
    "a local volume's node is gone": (
        [N1, volume("a", on="n9"), claim("data", "a"), USES_DATA],
        "stuck",
        [f"{HOST}=n9, where there is no node", "If it is gone for good"],
    ),
    "no network plugin is installed": (
        [ailing(N1, message=NO_CNI), P],
        "stuck",
        ["NetworkPluginNotReady", "Install a network plugin"],
        "back into service",
        "Add a node",
    ),
    "the network plugin crashes": (
        [ailing(N1, message=NO_CNI), crashing(pod("calico-node-x").owned_by("DaemonSet", "calico-node")), P],
        "stuck",
        ["default/calico-node-x", "keeps exiting", "kubectl logs -n default calico-node-x"],
    ),
    "a node has only just joined": (
        [
            HOG,
            N1,
            ailing(node("n2"), message=NO_CNI).set("metadata.creationTimestamp", format_time(START)),
            P.requests(cpu=2),
        ],
        "resolving",
        ["joined only"],
        "Install",
    ),
    "a startup taint's agent is pending": (
        [N1.tainted("node.cilium.io/agent-not-ready"), controller("DaemonSet", "cilium", pod("x")), P],
        "stuck",
        ["DaemonSet default/cilium has no pod on n1", "does not tolerate"],
        "back into service",
        "Add a node",
    ),
    "the node is being removed": (
        [N1.tainted("ToBeDeletedByClusterAutoscaler"), P],
        "stuck",
        ["n1 is being removed"],
        "out of service",
        "back into service",
    ),
    "only the add-ons' node has room": (
        [N1, HOG, node("system").tainted("CriticalAddonsOnly"), P.requests(cpu=2)],
        "stuck",
        ["default/hog"],
        "CriticalAddonsOnly",
    ),
    "the device plugin has crashed": (
        [
            N1.offers({GPU: 0}),
            crashing(pod("gpu-x").owned_by("DaemonSet", "nvidia-device-plugin")),
            P.requests({GPU: 1}),
        ],
        "stuck",
        [f"n1 looks meant to have {GPU}", "default/gpu-x", "CrashLoopBackOff"],
        "Add a node",
    ),
    "the resource's name has a slip": (
        [N1.offers({GPU: 1}), P.requests({f"{GPU}s": 1})],
        "stuck",
        [f"offers is {GPU}."],
    ),
    "the selector's key has a slip": (
        [node("n1", disktype="ssd"), P.spec(nodeSelector={"diskType": "ssd"})],
        "stuck",
        ["nearest key that a node has is disktype"],
    ),
    "memory is in the wrong unit": (
        [N1, P.requests(memory="512Gi")],
        "stuck",
        ["512Mi may have been meant"],
        "Add a node",
    ),
    "an init container asks for the most": (
        [N1, P.requests(cpu=1).spec(initContainers=[{"name": "load", "resources": {"requests": {"cpu": 6}}}])],
        "stuck",
        ["init container load asks for 6 cpu"],
    ),
    "the overhead tips it over": (
        [N1, P.requests(cpu=4).spec(overhead={"cpu": "250m"}, runtimeClassName="kata")],
        "stuck",
        ["0.25 is the overhead of its RuntimeClass kata"],
    ),
    "a webhook has raised the request": (
        [N1, controller("Job", "j", P.requests(cpu=1)), P.requests(cpu=6).owned_by("Job", "j")],
        "stuck",
        ["not in its template"],
        "Delete the pod",
    ),
    "the holder is terminating": (
        [N1, leaving(HOG, SOON), P.requests(cpu=2)],
        "resolving",
        ["default/hog is terminating"],
        "Add a node",
    ),
    "the holder is past its deadline": (
        [N1, leaving(HOG, LONG_AGO), P.requests(cpu=2)],
        "stuck",
        ["past its deadline", "finalizers"],
    ),
    "the rollout may take an old replica away": (
        rollout(1),
        "resolving",
        ["takes the old ones away in turn"],
        "maxUnavailable",
    ),
    "a quarter of three replicas is none": (
        rollout("25%", 3),
        "stuck",
        ["maxUnavailable: 1 on Deployment/default/web"],
    ),
    "another new replica is starting": (
        rollout(0, 2, node("n2"), started(NEW_REPLICA, "n2", since=format_time(START))),
        "resolving",
        ["once another new one is ready"],
        "maxUnavailable",
    ),
    "another new replica crashes": (
        rollout(0, 2, node("n2"), crashing(NEW_REPLICA, "n2")),
        "stuck",
        ["default/new", "keeps exiting"],
        "maxUnavailable",
    ),
    "its partner has no node either": (
        [N1, pod("db", app="db").requests(cpu=9), P.joins(app="db")],
        "stuck",
        ["none is running", "default/db fits no node: it needs 9 cpu"],
    ),
    "two pods wait for each other": (
        [N1, pod("db", app="db").joins(app="p"), P.labelled(app="p").joins(app="db")],
        "stuck",
        ["none is running"],
    ),
    "the scheduler's name has a slip": (
        [N1, P.spec(schedulerName="default-schedular")],
        "stuck",
        ["to default-scheduler"],
    ),
    "its own scheduler crashes": (
        [N1, crashing(pod("packer-0")), P.spec(schedulerName="packer")],
        "stuck",
        ["which is not running", "default/packer-0"],
    ),
    "a key of its ConfigMap is missing": (
        [
            N1,
            started(P, state={"waiting": {"reason": "CreateContainerConfigError", "message": "couldn't find key URL"}}),
        ],
        "stuck",
        ["couldn't find key URL"],
    ),
    "it is killed for memory": ([N1, crashing(P, reason="OOMKilled")], "stuck", ["Raise its memory limit"]),
    "its kubelet is setting it up": ([N1, started(P, since=format_time(START))], "resolving", ["setting it up"]),
    "its kubelet says nothing": ([N1, started(P)], "unknown", ["has reported no fault"]),
    "its node has stopped reporting": (
        [ailing(N1, "Unknown", "Kubelet stopped posting"), started(P)],
        "stuck",
        ["stopped posting"],
    ),
    "it runs": ([N1, ready(P)], None, ["is bound to n1"]),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_chain_ends_at_what_to_change(case):
    objects, outlook, words, *omitted = case
    play = Scenario(*objects)
    found = play.processor.diagnoser().diagnose_pod("default/p")
    said = " ".join((found.text, *(remedy.text for remedy in found.remedies)))
    assert ([word for word in words if word not in found.text], found.outlook) == ([], outlook), found.text
    assert [word for word in omitted if word in said] == [], said
    assert not (found.remedies and outlook == "resolving")


def test_a_device_that_was_lost_just_now_was_not_taken_by_a_pod():
    play = Scenario(N1.offers({GPU: 1})).wait(9).put(N1.offers({GPU: 0}), P.requests({GPU: 1}))
    text = play.processor.diagnoser().diagnose_pod("default/p").text
    assert "took the room" not in text
    assert "No device plugin's DaemonSet can be seen" in text


def test_a_lease_that_ran_out_before_the_history_began():
    spec = {"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": LONG_AGO}
    play = Scenario(N1, P, thing("Lease", "kube-scheduler", "kube-system", spec=spec), lease=False)
    found = play.processor.diagnoser().diagnose_pod("default/p")
    assert ("has not renewed its Lease" in found.text, found.outlook) == (True, "stuck")


def test_which_workloads_are_short_of_running_pods():
    jobs = {name: controller("Job", name, P, parallelism=1) for name in ("runs", "crashes", "pends", "has-none")}
    pods = [
        ready(pod("a").owned_by("Job", "runs")),
        crashing(pod("b").owned_by("Job", "crashes")),
        pod("c").owned_by("Job", "pends"),
    ]
    processor = Scenario(N1, *jobs.values(), *pods, P, pod("elsewhere", "other")).processor
    short = ["Job/default/crashes", "Job/default/has-none", "Job/default/pends", "Pod/default/p"]
    assert processor.workloads().short_of_pods("default") == short
    found = processor.diagnoser().diagnose_workload(short[0], pods_of(processor.cluster, short[0]))
    assert ("default/b" in found.text, found.outlook) == (True, "stuck")
