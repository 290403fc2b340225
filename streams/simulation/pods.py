"""Edited copies of a pod."""

from typing import Any

import msgspec
from msgspec.structs import replace

from streams.kinds.node import Taint
from streams.kinds.pod import Pod
from streams.kinds.pod_footprint import Footprint
from streams.kinds.pod_rules import Rules


def _spec(pod: Pod) -> dict[str, Any]:
    return msgspec.json.decode(pod.rules.source, type=dict[str, Any])


def with_spec(pod: Pod, **fields: object) -> Pod:
    """The fields are those of a pod's spec that say where it may run, under their names in the API."""
    return replace(pod, rules=Rules.of(msgspec.json.encode(_spec(pod) | fields)))


def tolerating(pod: Pod, taints: list[Taint]) -> Pod:
    added = [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in taints]
    return with_spec(pod, tolerations=[*(_spec(pod).get("tolerations") or ()), *added])


def without_affinity(pod: Pod, which: str) -> Pod:
    return with_spec(pod, affinity=(_spec(pod).get("affinity") or {}) | {which: None})


def with_spread(pod: Pod, topology_key: str, **fields: object) -> Pod:
    constraints = _spec(pod)["topologySpreadConstraints"]
    edited = [each | fields if each.get("topologyKey") == topology_key else each for each in constraints]
    return with_spec(pod, topologySpreadConstraints=edited)


def requesting(pod: Pod, resource: str, amount: int) -> Pod:
    requests, *rest = msgspec.json.decode(pod.footprint.source)
    return replace(pod, footprint=Footprint.of(msgspec.json.encode([requests | {resource: amount}, *rest])))


def pinned_to(pod: Pod, node: str) -> Pod:
    """As the DaemonSet controller does it."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return with_spec(pod, affinity=(_spec(pod).get("affinity") or {}) | {"nodeAffinity": required})
