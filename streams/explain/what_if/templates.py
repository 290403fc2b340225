"""The pods and claims that a controller would make from a manifest, with the API server's defaults."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import count
from typing import Any, Final

from streams.api.pod.template import apply_defaults

Manifest = dict[str, Any]

WORKLOAD_KINDS: Final = (
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
)

_LABEL_KEY_OPERATORS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


def makes_pods(manifest: Manifest) -> bool:
    """Return whether the object is a pod, holds a pod template at any depth, or borrows one as an Argo Rollout may."""
    spec = manifest.get("spec")
    is_borrowed = isinstance(spec, dict) and "workloadRef" in spec
    return manifest["kind"] in ("Pod", *WORKLOAD_KINDS) or is_borrowed or _has_containers(spec)


def _has_containers(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_containers, value))
    return isinstance(value, dict) and (
        isinstance(value.get("containers"), list) or any(map(_has_containers, value.values()))
    )


def has_known_replicas(manifest: Manifest) -> bool:
    """Return whether the object tells how many pods it makes: it is built in, or is laid out like a Deployment."""
    if manifest["kind"] in WORKLOAD_KINDS and "." not in manifest.get("apiVersion", ""):
        return True
    spec = manifest.get("spec") or {}
    return "containers" in spec.get("template", {}).get("spec", ()) and ("replicas" in spec or "selector" in spec)


def _workload_spec(workload: Manifest) -> Manifest:
    spec: Manifest = workload["spec"]
    return spec["jobTemplate"]["spec"] if workload["kind"] == "CronJob" else spec


def replica_count(workload: Manifest) -> int:
    """Return how many pods the workload asks for. A DaemonSet's count follows from the nodes instead."""
    spec = _workload_spec(workload)
    if workload["kind"] not in ("Job", "CronJob"):
        return _count(spec, "replicas", 1)
    parallelism = _count(spec, "parallelism", 1)
    return 0 if spec.get("suspend") else min(parallelism, _count(spec, "completions", 0) or parallelism)


def _count(spec: Manifest, field: str, default: int) -> int:
    value = spec.get(field, default)
    if not str(value).isdecimal():
        raise ValueError(f"its {field} must be a whole number, not {value!r}")
    return int(value)


def template_of(workload: Manifest) -> Manifest:
    template: Manifest = _workload_spec(workload)["template"]
    return template


def pods_from(workload: Manifest, labels: Mapping[str, str]) -> Iterator[Manifest]:
    """Yield the workload's pods without end.

    `labels` are those that its controller adds, such as the template's hash.
    """
    kind, name = workload["kind"], workload["metadata"]["name"]
    for ordinal in count():
        pod = deepcopy(template_of(workload))
        pod_name = f"{name}-{ordinal}" if kind == "StatefulSet" else f"{name}-new-{ordinal + 1}"
        own_labels = {**labels, **((pod.get("metadata") or {}).get("labels") or {})}
        owner = {"kind": kind, "name": name, "controller": True}
        pod["metadata"] = {"name": pod_name, "labels": own_labels, "ownerReferences": [owner]}
        for claim in workload["spec"].get("volumeClaimTemplates") or ():
            claim_name = f"{claim['metadata']['name']}-{pod_name}"
            pod.setdefault("claims", []).append({"metadata": {"name": claim_name}, "spec": claim["spec"]})
            volume = {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": claim_name}}
            pod["spec"]["volumes"] = [*(pod["spec"].get("volumes") or ()), volume]
        yield pod


def claims_for(pod: Manifest, uid: str) -> Iterator[Manifest]:
    """Yield the claims that are made for the pod: a StatefulSet's, and those of ephemeral volumes."""
    yield from pod.get("claims", ())
    for volume in pod["spec"].get("volumes") or ():
        if ephemeral := volume.get("ephemeral"):
            owner = {"kind": "Pod", "uid": uid, "controller": True}
            metadata = {"name": f"{pod['metadata']['name']}-{volume['name']}", "ownerReferences": [owner]}
            yield {"metadata": metadata, "spec": ephemeral["volumeClaimTemplate"]["spec"]}


def with_defaults(pod: Manifest) -> Manifest:
    pod = deepcopy({"metadata": pod["metadata"], "spec": pod["spec"]})
    spec = pod["spec"]
    apply_defaults(spec)
    for which in ("podAffinity", "podAntiAffinity"):
        pod_spec = (spec.get("affinity") or {}).get(which) or {}
        for term in pod_spec.get("requiredDuringSchedulingIgnoredDuringExecution") or ():
            _merge_label_keys(term, pod["metadata"].get("labels") or {})
    return pod


def with_limit_defaults(limit_range: Manifest) -> Manifest:
    """Return a LimitRange with the defaults that the API server derives from its other fields."""
    limit_range = deepcopy(limit_range)
    for limit in limit_range["spec"].get("limits", ()):
        if limit.get("type") == "Container":
            limit["default"] = limit.get("max", {}) | limit.get("default", {})
            limit["defaultRequest"] = limit.get("min", {}) | limit["default"] | limit.get("defaultRequest", {})
    return limit_range


def _merge_label_keys(term: Manifest, labels: Mapping[str, str]) -> None:
    merged = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for field, operator in _LABEL_KEY_OPERATORS.items()
        for key in term.get(field) or ()
        if key in labels
    ]
    if merged and (selector := term.get("labelSelector")) is not None:
        selector["matchExpressions"] = [*(selector.get("matchExpressions") or ()), *merged]
