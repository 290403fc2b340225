"""A workload is a pod's top owner, such as its Deployment. It is written Kind/namespace/name."""

from streams.kinds.pod import Pod
from streams.state.cluster import ClusterState

_LONGEST_CHAIN = 5  # owners can form a loop


def workload_of(state: ClusterState, pod: Pod) -> str | None:
    """None for a pod that no controller made."""
    owners = owners_of(state, pod)
    return owners[-1] if owners else None


def owners_of(state: ClusterState, pod: Pod) -> list[str]:
    """From its controller up to its workload."""
    kind, _, name = pod.owner.partition("/")
    if not pod.owner or kind == "Node":  # a static pod's mirror
        return []
    owners = chain_from(state, f"{kind}/{pod.namespace}/{name}")
    # A Deployment names its ReplicaSet after itself, so the name tells where the ReplicaSet is gone or unseen.
    if kind == "ReplicaSet" and f"{pod.namespace}/{name}" not in state.tables[kind]:
        suffix = f"-{pod.labels.get('pod-template-hash')}"
        if name.endswith(suffix):
            owners += chain_from(state, f"Deployment/{pod.namespace}/{name.removesuffix(suffix)}")
    return owners


def chain_from(state: ClusterState, controller: str) -> list[str]:
    """The controller and its owners, as far as they are watched."""
    chain = [controller]
    while len(chain) < _LONGEST_CHAIN:
        kind, namespace, name = chain[-1].split("/", 2)
        owner = getattr(state.tables.get(kind, {}).get(f"{namespace}/{name}"), "owner", "")
        if not owner:
            break
        chain.append(owner.replace("/", f"/{namespace}/", 1))
    return chain
