"""Works out what the API server did to an object, for the requests whose responses do not show it."""

from typing import Any

import jsonpatch
import msgspec

from pipeline.sources.files.formats.audit_log import Write
from pipeline.sources.files.formats.known_objects import next_version
from pipeline.sources.objects import ANY_LEASE, object_event
from pipeline.sources.redact import REDACTED_FIELDS
from streams.events import DELETED, MODIFIED, Event
from streams.objects import BY_EVICTION_API
from streams.timestamps import SECOND, to_datetime

_DEFAULT_GRACE_SECONDS = 30


class _Metadata(msgspec.Struct):
    deletionTimestamp: str | None = None
    deletionGracePeriodSeconds: int | None = None
    finalizers: list[str] | None = None


class _Spec(msgspec.Struct):
    finalizers: list[str] | None = None  # a Namespace's


class _Deletion(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec | None = None


class _Options(msgspec.Struct):
    gracePeriodSeconds: int | None = None
    propagationPolicy: str | None = None
    deleteOptions: "_Options | None" = None  # an Eviction's


class _Target(msgspec.Struct):
    name: str


class _BindingMetadata(msgspec.Struct):
    annotations: dict[str, str] | None = None
    labels: dict[str, str] | None = None


class Binding(msgspec.Struct):
    target: _Target
    metadata: _BindingMetadata | None = None


def is_gone(event: Event, after_delete: bool = False) -> bool:
    """Return whether the object is removed: it is marked for deletion, with no grace period and no finalizer left."""
    if b'"deletionTimestamp"' not in bytes(event.object):
        return after_delete
    state = msgspec.json.decode(event.object, type=_Deletion)
    if not state.metadata.deletionTimestamp:
        return after_delete
    held = state.metadata.finalizers or (event.kind == "Namespace" and state.spec and state.spec.finalizers)
    return not held and not state.metadata.deletionGracePeriodSeconds


def bound(pod: Event, write: Write, binding: Binding) -> Event | None:
    """Return the pod's version after a binding, or None if it is already known to be bound."""
    fields = msgspec.json.decode(pod.object)
    if (fields.get("spec") or {}).get("nodeName"):
        return None
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": _stamp(write.time)}
    given = msgspec.to_builtins(binding.metadata or _BindingMetadata())
    change = {
        "metadata": {name: values for name, values in given.items() if values},
        "spec": {"nodeName": binding.target.name},
        "status": {"conditions": [scheduled | {"reason": None, "message": None}]},
    }
    return _version_of(patched(fields, change), pod, write)


def deleted(known: Event, write: Write) -> Event | None:
    """Return the object's version after a deletion or an eviction, or None if that changes nothing."""
    options = msgspec.json.decode(write.request, type=_Options | None) or _Options()
    options = options.deleteOptions or options
    fields = msgspec.json.decode(known.object)
    metadata = fields["metadata"]
    grace = _grace(fields, options) if known.kind == "Pod" else 0
    if metadata.get("deletionTimestamp") and grace >= (metadata.get("deletionGracePeriodSeconds") or 0):
        return None
    if finalizer := {"Foreground": "foregroundDeletion", "Orphan": "orphan"}.get(options.propagationPolicy or ""):
        metadata["finalizers"] = [*(metadata.get("finalizers") or ()), finalizer]
    if write.subresource == "eviction" and isinstance(status := fields.setdefault("status", {}), dict):
        evicted = {"type": "DisruptionTarget", "status": "True", "reason": BY_EVICTION_API}
        status["conditions"] = [*(status.get("conditions") or ()), evicted]
    metadata |= {"deletionTimestamp": _stamp(write.time + grace * SECOND), "deletionGracePeriodSeconds": grace}
    return _version_of(fields, known, write)


def gone(known: Event | None, write: Write) -> Event | None:
    """Return the DELETED event of an object. If the log never showed the object, the event holds only its name."""
    if known is None or (write.uid and known.uid != write.uid):
        names = {"name": write.name, "namespace": write.namespace, "uid": write.uid}
        stub = {"kind": write.kind, "metadata": {name: value for name, value in names.items() if value}}
        return object_event(write.time, DELETED, msgspec.json.encode(stub), actor=write.actor, lease=ANY_LEASE)
    event = _version_of(msgspec.json.decode(known.object), known, write)
    event.type = DELETED
    return event


def changed(known: Event, write: Write) -> Event | None:
    """Return the object's version after an update or a patch, from the request alone, or None if nothing changes."""
    request = msgspec.json.decode(write.request)
    before = msgspec.json.decode(known.object)
    if write.verb == "patch":
        after = patched(msgspec.json.decode(known.object), request)
    elif isinstance(request, dict) and isinstance(request.get("metadata"), dict):
        after = request
    else:
        raise ValueError("an update holds no object")
    # The status and the rest are written apart.
    if write.subresource == "status":
        after["spec"] = before.get("spec")
    else:
        after["status"] = before.get("status")
    after = {name: value for name, value in after.items() if value is not None}
    for name in ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"):
        if name in before["metadata"]:
            after["metadata"][name] = before["metadata"][name]
    if after == before:
        return None
    if "generation" in before["metadata"] and after.get("spec") != before.get("spec"):
        after["metadata"]["generation"] = before["metadata"]["generation"] + 1
    return _version_of(after, known, write)


def _grace(pod: dict[str, Any], options: _Options) -> int:
    spec = pod.get("spec") or {}
    if not spec.get("nodeName") or (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed"):
        return 0
    asked = options.gracePeriodSeconds
    grace: int = spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE_SECONDS) if asked is None else asked
    return 1 if grace < 0 else grace


def _version_of(fields: dict[str, Any], before: Event, write: Write) -> Event:
    fields["metadata"]["resourceVersion"] = next_version(before.resource_version)
    event = object_event(write.time, MODIFIED, msgspec.json.encode(fields), before.kind, write.actor, lease=ANY_LEASE)
    if event is None:
        raise ValueError("a request changes an object's kind")
    if is_gone(event):
        event.type = DELETED
    return event


def _stamp(time: int) -> str:
    return to_datetime(time).strftime("%Y-%m-%dT%H:%M:%SZ")


# The lists that a strategic merge patch merges by a key, in the kinds that are kept.
_MERGE_KEYS = {
    "conditions": "type",
    "addresses": "type",
    "containers": "name",
    "initContainers": "name",
    "ephemeralContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "schedulingGates": "name",
    "resourceClaims": "name",
    "resourceClaimStatuses": "name",
    "drivers": "name",
    "ownerReferences": "uid",
    "podIPs": "ip",
    "hostIPs": "ip",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
}
_ORDER, _REMOVAL = "$setElementOrder/", "$deleteFromPrimitiveList/"
_MISFITS = (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException)


def patched(target: dict[str, Any], patch: Any) -> dict[str, Any]:
    """Apply a JSON, merge or strategic merge patch, and return the result. It changes `target`.

    An audit event does not say which type of patch it holds. Raises ValueError where the patch does not fit.
    """
    try:
        if isinstance(patch, list):
            for operation in patch:
                _operate(target, operation)
            return target
        if isinstance(patch, dict):
            merged: dict[str, Any] = _merged(target, patch)
            return merged
    except (LookupError, TypeError, AttributeError, *_MISFITS):
        pass
    raise ValueError("a patch does not fit its object")


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    if not isinstance(target, dict) or patch.get("$patch") == "replace":
        target = {}
    if "$retainKeys" in patch:
        target = {name: value for name, value in target.items() if name in patch["$retainKeys"]}
    for name, value in patch.items():
        if name.startswith(_REMOVAL):
            listed = name.removeprefix(_REMOVAL)
            target[listed] = [item for item in target.get(listed) or () if item not in value]
        elif name.startswith("$"):
            continue
        elif value is None or (isinstance(value, dict) and value.get("$patch") == "delete"):
            target.pop(name, None)
        elif isinstance(value, list) and value and name in _MERGE_KEYS:
            target[name] = _merged_list(target.get(name) or [], value, _MERGE_KEYS[name])
        elif isinstance(value, list) and _ORDER + name in patch:
            target[name] = list(dict.fromkeys([*(target.get(name) or ()), *value]))
        else:
            target[name] = _merged(target.get(name), value)
    return target


def _merged_list(items: list[Any], changes: list[Any], key: str) -> list[Any]:
    if any(change.get("$patch") == "replace" for change in changes):
        return [change for change in changes if "$patch" not in change]
    for change in changes:
        place = next((index for index, item in enumerate(items) if item.get(key) == change[key]), None)
        if change.get("$patch") == "delete":
            items = [item for item in items if item.get(key) != change[key]]
        elif place is None:
            items.append(_merged({}, change))
        else:
            items[place] = _merged(items[place], change)
    return items


def _operate(document: dict[str, Any], operation: dict[str, Any]) -> None:
    """Apply one operation of RFC 6902. The request succeeded, so its tests held, and a missing field was redacted."""
    path = operation["path"]
    if operation["op"] == "test":
        return
    if path.startswith("/metadata/annotations/"):
        document["metadata"].setdefault("annotations", {})
    try:
        jsonpatch.apply_patch(document, [operation], in_place=True)
    except _MISFITS:
        if REDACTED_FIELDS.isdisjoint(path.split("/")):
            raise
