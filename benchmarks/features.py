"""Recordings that grow with one feature's objects: device claims, volumes, Workloads, namespaces or NodeClaims."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.queues import NO_CPU, NODES, NOT_APART, QueueCluster
from benchmarks.workload.nodes import HOSTNAME
from benchmarks.workload.tape import Json, Plain, stamp
from benchmarks.workload.templates import pod_rule

_DRA = "resource.k8s.io/v1"
_KUEUE = "kueue.x-k8s.io/v1beta2"
_KARPENTER = "karpenter.sh/v1"
_DRIVER = "gpu.example.com"
_SMALL = {"cpu": "10m"}
_STARTUP_TAINT = {"key": "network.example.com/not-ready", "effect": "NoSchedule"}
_CLAIMS_A_SECOND = 20


def _conditions(cluster: QueueCluster, *types: str, **fields: object) -> list[Json]:
    since = stamp(cluster.tape.now)
    return [{"type": type, "status": "True", "reason": type, "lastTransitionTime": since, **fields} for type in types]


def _devices(cluster: QueueCluster, size: int) -> None:
    """Pods wait with equal claims for the one GPU of each node. A fifth of them get one that another gives back."""
    selector = {"cel": {"expression": f"device.driver == '{_DRIVER}'"}}
    cluster.create("DeviceClass", "gpu", {"spec": {"selectors": [selector]}}, _DRA)
    for node in cluster.nodes:
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": [{"name": "gpu-0"}]}
        cluster.create("ResourceSlice", node, {"spec": spec}, _DRA)

    def submit(number: int) -> tuple[Plain, Plain]:
        name, request = f"trainer-{number}", {"name": "main", "exactly": {"deviceClassName": "gpu", "count": 1}}
        claim = cluster.create("ResourceClaim", f"default/{name}", {"spec": {"devices": {"requests": [request]}}}, _DRA)
        return cluster.submit(name, _SMALL, resourceClaims=[{"name": "main", "resourceClaimName": name}]), claim

    def start(pod: Plain, claim: Plain, node: str) -> None:
        result = {"request": "main", "driver": _DRIVER, "pool": node, "device": "gpu-0"}
        allocation = {"devices": {"results": [result]}, "nodeSelector": _only_on(node)}
        consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
        cluster.update(claim, status={"allocation": allocation, "reservedFor": [consumer]})
        cluster.bind(pod, node)

    jobs = []
    for number in range(NODES + size):
        jobs.append(job := submit(number))
        if number < NODES:
            start(*job, cluster.nodes[number])
        else:
            cluster.reject(job[0], "cannot allocate all claims")
    for number in range(size // 5):
        cluster.wait(0.5)
        for ended in jobs[number]:
            cluster.tape.delete(ended)
        start(*jobs[NODES + number], cluster.nodes[number % NODES])


def _only_on(node: str) -> Json:
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}]}


def _volumes(cluster: QueueCluster, size: int) -> None:
    """Pods take half of the local volumes, while a tenth as many wait for a larger one than there is."""
    local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    cluster.create("StorageClass", "disks", local, "storage.k8s.io/v1")
    common = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"]}
    volumes = []
    for number in range(size):
        place = {"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": _only_on(cluster.nodes[number % NODES])}}
        body = {"spec": common | place | {"capacity": {"storage": "500Gi"}}, "status": {"phase": "Available"}}
        volumes.append(cluster.create("PersistentVolume", f"disk-{number}", body))

    def submit(name: str, storage: str) -> tuple[Plain, Plain]:
        body = {"spec": common | {"resources": {"requests": {"storage": storage}}}, "status": {"phase": "Pending"}}
        claim = cluster.create("PersistentVolumeClaim", f"default/{name}", body, annotations={})
        mount = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
        return cluster.submit(name, _SMALL, volumes=[mount]), claim

    for number in range(size // 10):
        cluster.reject(
            submit(f"archive-{number}", "4Ti")[0], "node(s) didn't find available persistent volumes to bind"
        )
    for number, volume in enumerate(volumes[: size // 2]):
        cluster.wait(0.2)
        pod, claim = submit(f"database-{number}", "200Gi")
        holder = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
        cluster.update(volume, spec={"claimRef": holder}, status={"phase": "Bound"})
        claim.more_metadata["annotations"]["pv.kubernetes.io/bind-completed"] = "yes"
        cluster.update(claim, spec={"volumeName": volume.name}, status={"phase": "Bound"})
        cluster.bind(pod, cluster.nodes[number % NODES])


def _workloads(cluster: QueueCluster, size: int) -> None:
    """Kueue's Workloads wait for a quota that holds one, and no two ask for the same. A fifth are admitted in turn."""
    quotas = [{"name": "cpu", "nominalQuota": "8"}, {"name": "memory", "nominalQuota": "100Gi"}]
    group = {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "standard", "resources": quotas}]}
    cluster.create("ResourceFlavor", "standard", {"spec": {}}, _KUEUE)
    cluster.create("ClusterQueue", "batch", {"spec": {"namespaceSelector": {}, "resourceGroups": [group]}}, _KUEUE)
    cluster.create("LocalQueue", "default/batch", {"spec": {"clusterQueue": "batch"}}, _KUEUE)
    short = (
        "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor standard, 8 more needed"
    )

    def admit(workload: Plain, requests: Json) -> None:
        assigned = {"name": "main", "count": 1, "flavors": dict.fromkeys(requests, "standard")}
        admission = {"clusterQueue": "batch", "podSetAssignments": [assigned | {"resourceUsage": requests}]}
        conditions = _conditions(cluster, "QuotaReserved", "Admitted")
        cluster.update(workload, status={"admission": admission, "conditions": conditions})

    queue = []
    for number in range(size + 1):
        cluster.wait(0.01)
        requests = {"cpu": "8", "memory": f"{100 + number}Mi"}
        template = {"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}}
        spec = {"queueName": "batch", "podSets": [{"name": "main", "count": 1, "template": template}]}
        workload = cluster.create("Workload", f"default/job-{number:05}", {"spec": spec}, _KUEUE)
        queue.append((workload, requests))
        if number:
            refusal = _conditions(cluster, "QuotaReserved", status="False", reason="Pending", message=short)
            cluster.update(workload, status={"conditions": refusal})
        else:
            admit(workload, requests)
    for number in range(size // 5):
        cluster.wait(0.5)
        cluster.tape.delete(queue[number][0])
        admit(*queue[number + 1])


def _namespaces(cluster: QueueCluster, size: int) -> None:
    """Each namespace runs a pod. In every fifth another waits, which avoids the agents of all namespaces."""
    for node in cluster.nodes:
        cluster.bind(cluster.submit(f"agent-{node}", _SMALL, {"app": "agent"}), node)
    apart = pod_rule("podAntiAffinity", "agent", HOSTNAME)
    apart["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] = {}
    for number in range(size):
        cluster.wait(0.1)
        name = cluster.create("Namespace", f"tenant-{number}", {}, labels={"tenant": str(number)}).name
        cluster.bind(cluster.submit("web", _SMALL, namespace=name), cluster.nodes[number % NODES])
        if number % 5 == 0:
            cluster.reject(cluster.submit("loner", _SMALL, namespace=name, affinity=apart), NOT_APART)


def _node_claims(cluster: QueueCluster, size: int) -> None:
    """Karpenter starts a node for each pod of a burst. Half register, and half of those open to their pods.

    Ten pods make a workload. Every other workload keeps its pods apart, and every third has no Nominated Events.
    """
    pool = {"template": {"spec": {"startupTaints": [_STARTUP_TAINT]}}}
    cluster.create("NodePool", "large", {"spec": pool}, _KARPENTER)
    cluster.hold_lease("karpenter/karpenter-leader-election")
    room = {"cpu": "16", "memory": "64Gi", "pods": "110"}

    def register(claim: Plain, pod: Plain, opens: bool) -> None:
        labels = claim.more_metadata["labels"] | {HOSTNAME: claim.name}
        body = {"spec": {"providerID": claim.name, "taints": [_STARTUP_TAINT]}, "status": {"allocatable": room}}
        node = cluster.create("Node", claim.name, body, labels=labels)
        conditions = _conditions(cluster, "Launched", "Registered")
        cluster.update(claim, status={"nodeName": node.name, "conditions": conditions})
        if opens:
            cluster.tape.after(15, partial(initialize, claim, pod, node))

    def initialize(claim: Plain, pod: Plain, node: Plain) -> None:
        node.more_metadata["labels"]["karpenter.sh/initialized"] = "true"
        cluster.update(node, spec={"taints": []})
        cluster.update(claim, status={"conditions": _conditions(cluster, "Launched", "Registered", "Initialized")})
        cluster.bind(pod, node.name)

    for number in range(size):
        cluster.wait(1 / _CLAIMS_A_SECOND)
        workload, name = number // 10, f"large-{number:05}"
        app = f"service-{workload}"
        rules: Json = {"affinity": pod_rule("podAntiAffinity", app, HOSTNAME)} if workload % 2 else {}
        pod = cluster.reject(cluster.submit(f"{app}-{number % 10}", {"cpu": "12"}, {"app": app}, **rules), NO_CPU)
        spec = {"startupTaints": [_STARTUP_TAINT], "resources": {"requests": {"cpu": "12"}}}
        status = {"providerID": name, "capacity": room, "allocatable": room}
        body = {"spec": spec, "status": status | {"conditions": _conditions(cluster, "Launched")}}
        claim = cluster.create("NodeClaim", name, body, _KARPENTER, labels={"karpenter.sh/nodepool": "large"})
        if workload % 3:
            about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
            words = {"reason": "Nominated", "message": f"Pod should schedule on: nodeclaim/{name}", "type": "Normal"}
            origin = {"source": {"component": "karpenter"}, "lastTimestamp": stamp(cluster.tape.now)}
            cluster.create("Event", f"{pod.key}.1", {"involvedObject": about} | words | origin)
        if number % 2:
            cluster.tape.after(30, partial(register, claim, pod, number % 4 == 3))
    cluster.wait(50)


class Feature(NamedTuple):
    play: Callable[[QueueCluster, int], None]
    counted: str  # what its size counts
    questions: tuple[tuple[str, ...], ...] = ()  # commands that are timed too, on the audit's store
    answer: bytes = b""  # what each must say


SHAPES: Final = {
    "devices": Feature(_devices, "pods with equal device claims"),
    "volumes": Feature(_volumes, "local volumes"),
    "workloads": Feature(_workloads, "Workloads with distinct requests"),
    "namespaces": Feature(_namespaces, "namespaces and namespace selectors", (("why", "--all"),), b"this pod avoids"),
}
NODE_CLAIMS: Final = Feature(
    _node_claims, "NodeClaims", (("why", "default/service-0-0"), ("why", "--all")), b"NodePool large"
)


def record_feature(feature: Feature, size: int, path: Path) -> None:
    """Write a watch recording, in which nothing deserves a warning."""
    with path.open("wb") as output:
        cluster = QueueCluster(output)
        feature.play(cluster, size)
        cluster.wait(5)
