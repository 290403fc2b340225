"""Planted requeue misses, each on a node of its own, and look-alikes that the scheduler retries in time."""

from collections.abc import Callable

from msgspec import Struct

from benchmarks.workload.cluster import COOL_POLICY, HOT, Cluster
from benchmarks.workload.nodes import HOSTNAME, Node, Room
from benchmarks.workload.pods import Pod
from benchmarks.workload.templates import PodBlueprint, in_pool, pod_rule

STYLES = ("guard", "hog", "taint", "heat")
MISSED_SECONDS = 40
BACKOFF_SECONDS = 10
_WAITER = Room(2000, 2048)


class Miss(Struct, frozen=True):
    pod: str
    cause: str | None  # None where a gap hid it
    since: float  # when the pod was first seen to fit
    group: str = ""


class Plant:
    """A pod that only one thing keeps off its node."""

    def __init__(self, cluster: Cluster, style: str, node: Node) -> None:
        self._cluster, self._node, self._key = cluster, node, cluster.new_key(f"{style}-waiter")
        self._rules = in_pool("reserved", **{HOSTNAME: node.name})
        self._policy = ""
        self._free: Callable[[], object]
        if style == "taint":
            node.taints["maintenance"] = "true"
            self._reason, self.cause = "node(s) had untolerated taint {maintenance: true}", f"Node/{node.name}"
            self._free = self._untaint
        elif style == "heat":
            node.temperature, self._policy = HOT + 10, COOL_POLICY
            self._reason, self.cause = "Node violates", "Metric/temperature"
            self._free = self._cool
        else:
            blocker = self._add_blocker(style)
            guarded = "node(s) didn't satisfy existing pods anti-affinity rules"
            self._reason, self.cause = guarded if style == "guard" else "Insufficient cpu", f"Pod/{blocker.key}"
            self._free = lambda: cluster.force_delete(blocker)

    def submit(self) -> None:
        cluster = self._cluster
        self.pod = cluster.create(
            PodBlueprint(cluster.tape, self._key, "Job", _WAITER, self._rules, policy=self._policy)
        )
        others = f"{len(cluster.nodes) - 1} node(s) didn't match Pod's node affinity/selector"
        cluster.reject(self.pod, f"1 {self._reason}, {others}")

    def free(self, bind_after: float) -> None:
        self._free()
        self._cluster.tape.after(bind_after, lambda: self._cluster.bind(self.pod, self._node))

    def _add_blocker(self, style: str) -> Pod:
        namespace, app = self._key.split("/")
        guard = {"affinity": pod_rule("podAntiAffinity", app, HOSTNAME)} if style == "guard" else {}
        need = Room(100 if guard else self._node.free.millicores - _WAITER.millicores + 1, 512)
        template = PodBlueprint(self._cluster.tape, f"{namespace}/{app}-blocker", "Job", need, self._rules | guard)
        blocker = self._cluster.create(template)
        self._cluster.bind(blocker, self._node)
        return blocker

    def _untaint(self) -> None:
        del self._node.taints["maintenance"]
        self._cluster.tape.save(self._node)

    def _cool(self) -> None:
        self._node.temperature = HOT - 20
        self._cluster.poll_metrics()
