"""The pods that DaemonSets will put on a node."""

from collections import Counter
from collections.abc import Iterable

from streams.api.controllers import DAEMON_SET
from streams.api.node import Node, Taint
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.cache.node_info import POD_SLOTS
from streams.plugins.node_affinity import pod_accepts

# The DaemonSet controller adds tolerations for these.
_ALWAYS_TOLERATED = ("-pressure", "/unschedulable")


def daemon_pods(cluster: ClusterState) -> list[Pod]:
    """Return a pod from the template of each DaemonSet, under the DaemonSet's own key."""
    daemon_sets = sorted(cluster.table(DAEMON_SET).items())
    return [daemon_set.template.pod(key) for key, daemon_set in daemon_sets if daemon_set.template]


def is_tolerated_by_daemons(taint: Taint) -> bool:
    return taint.key.startswith("node.kubernetes.io/") and taint.key.endswith(_ALWAYS_TOLERATED)


def taints_against(daemon: Pod, node: Node) -> list[Taint]:
    return [taint for taint in node.taints if not (daemon.spec.tolerates(taint) or is_tolerated_by_daemons(taint))]


def runs_on(daemon: Pod, node: Node) -> bool:
    """Return whether the DaemonSet's controller would make a pod for the node."""
    return pod_accepts(daemon.spec, node) and not taints_against(daemon, node)


def daemon_set_of(pod: Pod) -> str | None:
    """Return the key of the DaemonSet that made the pod, if one did."""
    kind, _, name = pod.owner.partition("/")
    return f"{pod.namespace}/{name}" if kind == DAEMON_SET.name else None


def total_requests(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.resources.requests)
        total[POD_SLOTS] += 1
    return total
