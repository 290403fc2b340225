"""Tells whether one pod can decide where another fits, wherever it is. Each test errs toward yes."""

from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.cache.cluster import ClusterState
from streams.plugins.dynamic_resources.demand import device_resources
from streams.selectors import matches


def affects_from_any_node(other: Pod, pod: Pod) -> bool:
    """Return whether the other pod can count for this one's affinity, spread or volumes, or repel it."""
    spec = pod.spec
    return (
        any(may_select(term, other) for term in (*spec.affinity, *spec.anti_affinity))
        or any(may_select(term, pod) for term in other.spec.anti_affinity)
        or any(other.namespace == pod.namespace and matches(spread.selector, other.labels) for spread in spec.spread)
        or not set(pod.claims).isdisjoint(other.claims)
    )


def may_select(term: PodTerm, pod: Pod) -> bool:
    """Return whether the affinity term selects the pod, for some labels of the pod's namespace."""
    in_scope = term.namespace_selector is not None or pod.namespace in term.namespaces
    return in_scope and matches(term.selector, pod.labels)


def may_hold_unwritten_devices(pod: Pod, cluster: ClusterState) -> bool:
    """Return whether the pod may hold devices that its claims do not show yet, as an assumed pod does."""
    return not pod.node and bool(pod.device_claims or device_resources(pod, cluster, cluster.setup.behaviour))
