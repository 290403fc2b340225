"""Edited copies of a pod."""

from typing import Any

import msgspec
from msgspec.structs import replace

from streams.api.node import Taint
from streams.api.pod import Pod
from streams.api.pod.resources import PodResources
from streams.api.pod.spec import PodSpec


def _spec(pod: Pod) -> dict[str, Any]:
    return msgspec.json.decode(pod.spec.source, type=dict[str, Any])


def with_spec(pod: Pod, **fields: object) -> Pod:
    """Return the pod with these fields of its spec replaced.

    They say where it may run, under their names in the API.
    """
    return replace(pod, spec=PodSpec.of(msgspec.json.encode(_spec(pod) | fields)))


def tolerating(pod: Pod, taints: list[Taint]) -> Pod:
    added = [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in taints]
    return with_spec(pod, tolerations=[*(_spec(pod).get("tolerations") or ()), *added])


def without_affinity(pod: Pod, which: str) -> Pod:
    return with_spec(pod, affinity=(_spec(pod).get("affinity") or {}) | {which: None})


def with_spread(pod: Pod, topology_key: str, **fields: object) -> Pod:
    constraints = _spec(pod)["topologySpreadConstraints"]
    edited = [
        constraint | fields if constraint.get("topologyKey") == topology_key else constraint
        for constraint in constraints
    ]
    return with_spec(pod, topologySpreadConstraints=edited)


def requesting(pod: Pod, resource: str, amount: int) -> Pod:
    requests, *rest = msgspec.json.decode(pod.resources.source)
    return replace(pod, resources=PodResources.of(msgspec.json.encode([requests | {resource: amount}, *rest])))


def pinned_to(pod: Pod, node: str) -> Pod:
    """Return the pod with an affinity for one node, as the DaemonSet controller gives it."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return with_spec(pod, affinity=(_spec(pod).get("affinity") or {}) | {"nodeAffinity": required})
