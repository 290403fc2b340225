"""Long queues of pending pods on a small cluster, in the shapes that are hardest to follow."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, Final

from benchmarks.workload.nodes import HOSTNAME
from benchmarks.workload.plants import MISSED_SECONDS, Miss
from benchmarks.workload.tape import START, Json, Plain, Tape, micro_stamp, stamp
from benchmarks.workload.templates import pod_rule

NODES: Final = 200
NO_CPU = "Insufficient cpu"
NOT_APART = "node(s) didn't match pod anti-affinity rules"
_RETRY_SECONDS = 0.003  # what the detector allows for one pod among this many nodes


class QueueCluster:
    """Nodes of four cores, a live scheduler, and the steps that the queues are played with."""

    def __init__(self, output: BinaryIO) -> None:
        self.tape = tape = Tape(output, seed=1)
        for name in ("default", "kube-system"):
            self.create("Namespace", name, {})
        self.hold_lease("kube-system/kube-scheduler")
        self.nodes = [self.add_node(f"node-{number}", cores=4, pods=110).name for number in range(NODES)]
        tape.list_everything()
        self.wait(15)

    def wait(self, seconds: float) -> None:
        end = self.tape.now + seconds
        self.tape.run_until(end)
        self.tape.now = max(self.tape.now, end)

    def add_node(self, name: str, cores: int, pods: int) -> Plain:
        allocatable = {"cpu": str(cores), "memory": f"{16 * cores}Gi", "pods": str(pods)}
        status = {"allocatable": allocatable, "nodeInfo": {"kubeletVersion": "v1.34.3"}}
        return self.create("Node", name, {"spec": {}, "status": status}, labels={HOSTNAME: name})

    def submit(
        self, name: str, requests: Json, labels: Json | None = None, *, namespace: str = "default", **rules: Any
    ) -> Plain:
        container = {"name": "main", "image": "registry.example/job:1", "resources": {"requests": requests}}
        spec = {"containers": [container], "schedulerName": "default-scheduler", "priority": 0, **rules}
        return self.create("Pod", f"{namespace}/{name}", {"spec": spec, "status": {"phase": "Pending"}}, labels=labels)

    def reject(self, pod: Plain, reason: str) -> Plain:
        message = f"0/{NODES} nodes are available: {NODES} {reason}."
        return self._decide(pod, "Pending", {"status": "False", "reason": "Unschedulable", "message": message})

    def bind(self, pod: Plain, node: str) -> Plain:
        pod.body["spec"]["nodeName"] = node
        return self._decide(pod, "Running", {"status": "True"})

    def fill(self) -> list[Plain]:
        """Leaves one core of each node."""
        return [self.bind(self.submit(f"filler-{node}", {"cpu": "3"}), node) for node in self.nodes]

    def queue_of_sizes(self, length: int) -> list[Plain]:
        """No two ask for the same."""
        sizes = ({"cpu": "3", "memory": f"{number + 1}Mi"} for number in range(length))
        return [self.reject(self.submit(f"job-{number}", size), NO_CPU) for number, size in enumerate(sizes)]

    def serve(self, running: list[Plain], queue: list[Plain]) -> None:
        """Two pods end each second, and the next in the queue takes the room at once."""
        self.wait(5)
        for leaving, pod in zip(running + queue, queue, strict=False):
            self.tape.delete(leaving)
            self.wait(0.05)
            self.bind(pod, leaving.body["spec"]["nodeName"])
            self.wait(0.45)

    def create(self, kind: str, key: str, body: Json, api_version: str = "v1", **metadata: Any) -> Plain:
        made = Plain(self.tape, api_version, kind, key, body, **metadata)
        self.tape.save(made)
        return made

    def update(self, changed: Plain, **parts: Json) -> None:
        """Set some fields of the object's spec or status."""
        for part, fields in parts.items():
            changed.body[part] = changed.body.get(part, {}) | fields
        self.tape.save(changed)

    def hold_lease(self, key: str) -> None:
        spec = {"holderIdentity": "control-1", "leaseDurationSeconds": 15}
        now = max(self.tape.now, START)
        lease = self.create("Lease", key, {"spec": spec | {"renewTime": micro_stamp(now)}}, "coordination.k8s.io/v1")
        self.tape.every(
            2, lambda: self.update(lease, spec={"renewTime": micro_stamp(self.tape.now)}), first=now - self.tape.now + 3
        )

    def _decide(self, pod: Plain, phase: str, condition: Json) -> Plain:
        self.wait(0.005)
        scheduled = {"type": "PodScheduled", "lastTransitionTime": stamp(self.tape.now), **condition}
        pod.body["status"] = {"phase": phase, "conditions": [scheduled]}
        self.tape.save(pod)
        return pod


def _drain(cluster: QueueCluster, length: int) -> list[Miss]:
    """An indexed Job whose pods avoid each other, so that each has labels of its own and one runs on each node."""

    def submit(index: int) -> Plain:
        labels = {"app": "indexed", "batch.kubernetes.io/job-completion-index": str(index)}
        apart = pod_rule("podAntiAffinity", "indexed", HOSTNAME)
        return cluster.submit(f"indexed-{index}", {"cpu": "100m"}, labels, affinity=apart)

    running = [cluster.bind(submit(index), node) for index, node in enumerate(cluster.nodes)]
    cluster.serve(running, [cluster.reject(submit(NODES + number), NOT_APART) for number in range(length)])
    return []


def _queue(cluster: QueueCluster, length: int) -> list[Miss]:
    """A batch queue on full nodes."""
    cluster.serve(cluster.fill(), cluster.queue_of_sizes(length))
    return []


def _burst(cluster: QueueCluster, length: int) -> list[Miss]:
    """A node joins that has room for the whole queue, and the scheduler retries no pod."""
    cluster.fill()
    queue = cluster.queue_of_sizes(length)
    cluster.wait(5)
    node = cluster.add_node("large", cores=3 * length, pods=length)
    misses = [Miss(pod.key, f"Node/{node.name}", cluster.tape.now) for pod in queue]
    # A retry can leave no trace, so silence proves a miss only once there has been time to retry the whole queue.
    cluster.wait(MISSED_SECONDS + _RETRY_SECONDS * length)
    for pod in queue:
        cluster.bind(pod, node.name)
    return misses


QUEUES: Final[dict[str, Callable[[QueueCluster, int], list[Miss]]]] = {
    "drain": _drain,
    "queue": _queue,
    "burst": _burst,
}


def record_queue(name: str, length: int, path: Path) -> list[Miss]:
    """Writes a watch recording, and returns the misses in it."""
    with path.open("wb") as output:
        cluster = QueueCluster(output)
        misses = QUEUES[name](cluster, length)
        cluster.wait(5)
    return misses
