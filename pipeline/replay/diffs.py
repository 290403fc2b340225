"""Short diffs of Kubernetes objects: the fields that scheduling can read, without the bookkeeping."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pipeline.replay.timeline import FieldChange
from streams.objects import NODE_CLAIM, NODE_POOL, SPEC_FIELDS, WATCHED_KINDS, project
from streams.wording import truncated

MAX_CHANGES = 12
MAX_VALUE_LENGTH = 300

Json = dict[str, Any]

_METADATA = ("labels", "annotations", "deletionTimestamp")
_POD_DEFAULTS = {"schedulerName": "default-scheduler", "priority": 0, "preemptionPolicy": "PreemptLowerPriority"}
_DULL_NODE_STATUS = ("capacity", "conditions", "images", "nodeInfo")
_ADMITTED_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_PLAIN = re.compile(r"[\w./-]+")


def diff(kind: str, before: Json | None, after: Json | None) -> tuple[FieldChange, ...]:
    """With no `before` or no `after` it describes the object that came or went."""
    whole = before is None or after is None
    changes = _changes("", _essence(kind, before, whole), _essence(kind, after, whole))
    shown = tuple(islice(changes, MAX_CHANGES))
    more = sum(1 for _ in changes)
    return (*shown, FieldChange(f"and {more} more", None, None)) if more else shown


def field(value: Any, *path: str) -> Any:
    """None where the path leads nowhere, whatever shape the object has."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def records(value: Any, *path: str) -> list[Json]:
    found = field(value, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _pick(value: Any, keys: tuple[str, ...]) -> Json:
    return {key: field(value, key) for key in keys}


def _essence(kind: str, source: Json | None, whole: bool) -> Json:
    if source is None:
        return {}
    metadata = _pick(source.get("metadata"), ("labels",) if whole else _METADATA)
    if kind == "Pod":
        return {"metadata": metadata, "spec": _pod_spec(source.get("spec")), "status": _pod_status(source, whole)}
    read: Json = project(source, WATCHED_KINDS[kind].fields)
    if kind == "Node":
        ready = {c.get("type"): c.get("status") for c in records(source, "status", "conditions")}.get("Ready")
        status = {key: value for key, value in read.get("status", {}).items() if key not in _DULL_NODE_STATUS}
        read["status"] = status | {"conditions[Ready]": ready}
    elif kind in (NODE_POOL.name, NODE_CLAIM.name):
        conditions = records(source, "status", "conditions")
        status = {key: value for key, value in read.get("status", {}).items() if key in ("allocatable", "nodeName")}
        read["status"] = status | {f"conditions[{each.get('type')}]": each.get("status") for each in conditions}
        metadata.pop("annotations", None)  # Karpenter's hashes
    elif template := field(source, "spec", "template", "spec"):
        return {"spec": {"replicas": field(source, "spec", "replicas"), "template": {"spec": _pod_spec(template)}}}
    return {"metadata": metadata, **read}


def _pod_spec(spec: Any) -> Json:
    read = _pick(spec, tuple(SPEC_FIELDS))
    kept = {key: value for key, value in read.items() if value != _POD_DEFAULTS.get(key)}
    kept["tolerations"] = [
        toleration
        for toleration in records(spec, "tolerations")
        if not (toleration.get("key") in _ADMITTED_TOLERATIONS and toleration.get("effect") == "NoExecute")
    ]
    kept["volumes"] = [v for v in records(spec, "volumes") if "persistentVolumeClaim" in v or "ephemeral" in v]
    for group in ("initContainers", "containers"):
        kept.pop(group, None)
        for container in records(spec, group):
            kept[f"{group}[{container.get('name')}]"] = {
                "resources": {"requests": field(container, "resources", "requests")},
                "ports": [port for port in records(container, "ports") if port.get("hostPort")],
            }
    return kept


def _pod_status(pod: Json, whole: bool) -> Json:
    return _pick(pod.get("status"), ("nominatedNodeName",) if whole else ("nominatedNodeName", "phase"))


def _changes(path: str, before: Any, after: Any) -> Iterator[FieldChange]:
    if before == after:
        return
    if all(side is None or isinstance(side, dict) for side in (before, after)):
        for key in {**(before or {}), **(after or {})}:
            name = key.replace("SchedulingIgnoredDuring", "…")
            yield from _changes(f"{path}.{name}" if path else name, field(before, key), field(after, key))
    elif all(side is None or isinstance(side, list) for side in (before, after)):
        removed = [item for item in before or () if item not in (after or ())]
        added = [item for item in after or () if item not in (before or ())]
        if len(removed) == len(added) == 1:
            yield from _changes(f"{path}[{after.index(added[0])}]", removed[0], added[0])
        else:
            yield from (FieldChange(path, _short(item), None) for item in removed)
            yield from (FieldChange(path, None, _short(item)) for item in added)
    else:
        yield FieldChange(path, None if before is None else _short(before), None if after is None else _short(after))


def _short(value: Any) -> str:
    text = value if isinstance(value, str) and value else _flow(value)
    return truncated(text, MAX_VALUE_LENGTH)


def _flow(value: Any) -> str:
    """YAML's one-line style, which people who read manifests read faster than JSON."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
