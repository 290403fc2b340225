"""Finds a pod's workload: its top owner, such as its Deployment, written Kind/namespace/name."""

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState

_LONGEST_CHAIN = 5  # owners can form a loop


def workload_of(cluster: ClusterState, pod: Pod) -> str | None:
    """Return the workload that a pod belongs to, or None if no controller made it."""
    owners = owners_of(cluster, pod)
    return owners[-1] if owners else None


def owners_of(cluster: ClusterState, pod: Pod) -> list[str]:
    """Return a pod's owners, from its controller up to its workload."""
    kind, _, name = pod.owner.partition("/")
    if not pod.owner or kind == "Node":  # a static pod's mirror
        return []
    owners = chain_from(cluster, f"{kind}/{pod.namespace}/{name}")
    # A Deployment names its ReplicaSet after itself, so the name tells where the ReplicaSet is gone or unseen.
    if kind == "ReplicaSet" and f"{pod.namespace}/{name}" not in cluster.tables[kind]:
        suffix = f"-{pod.labels.get('pod-template-hash')}"
        if name.endswith(suffix):
            owners += chain_from(cluster, f"Deployment/{pod.namespace}/{name.removesuffix(suffix)}")
    return owners


def chain_from(cluster: ClusterState, controller: str) -> list[str]:
    """Return the controller and its owners, as far as they are watched."""
    chain = [controller]
    while len(chain) < _LONGEST_CHAIN:
        kind, namespace, name = chain[-1].split("/", 2)
        owner = getattr(cluster.tables.get(kind, {}).get(f"{namespace}/{name}"), "owner", "")
        if not owner:
            break
        chain.append(owner.replace("/", f"/{namespace}/", 1))
    return chain
