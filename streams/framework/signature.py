"""Signatures, which are equal for pods that the filters cannot tell apart."""

from collections.abc import Hashable

from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.cache.cluster import ClusterState
from streams.plugins.dynamic_resources.demand import demand_key
from streams.plugins.dynamic_resources.plugin import device_complaint
from streams.plugins.volume_binding import claims_key
from streams.selectors import matches
from streams.tas.engine import named_policy


def pod_signature(pod: Pod) -> Hashable:
    """Return a key that is equal for pods that are scheduled alike in any state of the cluster."""
    return pod.namespaced_labels, pod.device_claims, pod.uid if pod.claims else "", _apart_from_labels(pod)


def score_signature(pod: Pod) -> Hashable:
    """Return a key that is equal for pods that are scored alike in any state of the cluster."""
    own = pod.uid if pod.claims or pod.device_claims else ""
    return pod.namespaced_labels, pod.spec, pod.resources, pod.owner, pod.images, own


def current_signature(pod: Pod, cluster: ClusterState, existing_terms: frozenset[PodTerm] | None = None) -> Hashable:
    """Return the pod's signature in this state of the cluster, which goes by what its claims ask for.

    Given the anti-affinity terms that select the pod, it also goes only by what is read of its labels.
    """
    labels = pod.namespaced_labels if existing_terms is None else (own_reading(pod), existing_terms)
    return labels, demand_key(pod, cluster), pod.claims and claims_key(pod, cluster), _apart_from_labels(pod)


def _apart_from_labels(pod: Pod) -> Hashable:
    return pod.spec, pod.resources, pod.disks, device_complaint(pod), pod.uid if pod.nominated else ""


def own_reading(pod: Pod) -> Hashable:
    """Return what the pod's own rules, and the policy engines, make of its labels."""
    spec, labels = pod.spec, pod.labels
    selectors = [term.selector for term in spec.affinity] + [spread.selector for spread in spec.spread]
    selects_itself = tuple(matches(selector, labels) for selector in selectors)
    merged = tuple(labels.get(key) for constraint in spec.spread for key in constraint.match_label_keys)
    policy = named_policy(pod)
    return pod.namespace, selects_itself, merged, (policy[0].kind, policy[1]) if policy else None
