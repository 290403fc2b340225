"""Applies a patch whose result the log does not hold. An audit event does not say which kind of patch it is."""

from typing import Any

import jsonpatch

from pipeline.sources.redact import REDACTED_FIELDS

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
    """Changes `target`. Raises ValueError where the patch does not fit it."""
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
    """RFC 6902. The request succeeded, so its tests held, and what it names and we lack was redacted."""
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
