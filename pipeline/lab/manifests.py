"""Small objects that a real API server accepts."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def manifest(
    api_version: str, kind: str, name: str, namespace: str | None = None, *, metadata: Json | None = None, **body: Any
) -> Json:
    names = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": names | (metadata or {}), **body}


def key_of(obj: Json) -> str:
    """`namespace/name`, or the name alone for an object that has no namespace."""
    metadata = obj["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


def namespace(name: str, labels: Mapping[str, str] | None = None) -> Json:
    return manifest("v1", "Namespace", name, metadata={"labels": dict(labels or {})})


def node(name: str, labels: Mapping[str, str] | None = None, **allocatable: object) -> Json:
    room = {"cpu": "4", "memory": "8Gi", "pods": "110"} | {key: str(value) for key, value in allocatable.items()}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest("v1", "Node", name, metadata={"labels": {HOSTNAME: name, **(labels or {})}}, status=status)


def pod(
    name: str,
    labels: Mapping[str, str] | None = None,
    *,
    namespace: str = "default",
    requests: Mapping[str, str] | None = None,
    **spec: Any,
) -> Json:
    container = {"name": "app", "image": "app:1", "resources": {"requests": dict(requests or {})}}
    metadata = {"labels": dict(labels or {})}
    return manifest("v1", "Pod", name, namespace, metadata=metadata, spec={"containers": [container], **spec})
