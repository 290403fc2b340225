"""Turns an object as the API server showed it into one that the API server accepts."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from pipeline.export.reproducer.scenario import Json
from streams.objects import CLASS_RESOURCE_PREFIX, DISK_FIELDS, WATCHED_KINDS, is_extended
from streams.versions import Version

_IMAGE = "pause"  # with no kubelet, it is never pulled
_ADMIN_ACCESS = "resource.kubernetes.io/admin-access"
_SYSTEM_CLASSES = {2_000_000_000: "system-cluster-critical", 2_000_001_000: "system-node-critical"}
_ADMISSIONS_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{state}", "effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300}
    for state in ("not-ready", "unreachable")
]
# Required by the API, and not read by the scheduler.
_DISK_FILLERS: dict[str, Json] = {
    "iscsi": {"targetPortal": "192.0.2.1:3260", "lun": 0},
    "azureDisk": {"diskURI": "https://disk.invalid/disk.vhd"},
}


def manifest(kind: str, stored: Json, version: Version) -> Json:
    """A status that the API server would ignore is left out. `later_status` has it."""
    written = deepcopy(stored)
    metadata, status = written.pop("metadata"), written.pop("status", {})
    kept = {name: metadata[name] for name in ("name", "namespace", "labels", "annotations") if metadata.get(name)}
    if kind == "Pod":
        _pod_spec(written["spec"], metadata)
        _name_generated_claims(written["spec"], status)
    elif kind == "Node":
        room = status.get("allocatable") or status.get("capacity", {})
        written = {"spec": written["spec"]} if written.get("spec") else {}
        written["status"] = {"capacity": room, "allocatable": dict(room)}
        written["status"] |= {"declaredFeatures": status["declaredFeatures"]} if status.get("declaredFeatures") else {}
    elif kind == "Namespace" and _ADMIN_ACCESS in kept.get("labels", ()):  # anonymizing replaces its value
        kept["labels"][_ADMIN_ACCESS] = "true"
    elif kind == "PersistentVolume":
        spec = written["spec"]
        spec.get("claimRef", {}).pop("uid", None)
        if not _fill_disk(spec) and "csi" not in spec:
            spec["hostPath"] = {"path": "/unused"}
    return {"apiVersion": WATCHED_KINDS[kind].api_version(version), "kind": kind, "metadata": kept, **written}


def later_status(kind: str, stored: Json) -> Json:
    """What a kubelet or a controller would have written."""
    status = stored.get("status", {})
    if kind == "Pod":
        ended = {"phase": status["phase"]} if status.get("phase") in ("Succeeded", "Failed") else {}
        return ended | {name: status[name] for name in ("containerStatuses", "initContainerStatuses") if name in status}
    if kind == "ResourceClaim":
        return {name: status[name] for name in ("allocation", "reservedFor") if status.get(name)}
    return {"phase": status["phase"]} if status.get("phase", "Pending") != "Pending" else {}


def priority_class(pod: Json) -> Json | None:
    """The class that the pod's manifest names, unless every cluster has it."""
    spec = pod["spec"]
    name, priority = _class_name(spec), spec.get("priority", 0)
    if name is None or priority in _SYSTEM_CLASSES:
        return None
    made = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": priority,
    }
    return made | ({"preemptionPolicy": "Never"} if spec.get("preemptionPolicy") == "Never" else {})


def _class_name(spec: Json) -> str | None:
    priority = spec.get("priority", 0)
    if not priority or priority in _SYSTEM_CLASSES:
        return _SYSTEM_CLASSES.get(priority)
    suffix = "-no-preemption" if spec.get("preemptionPolicy") == "Never" else ""
    return f"priority-{'minus-' if priority < 0 else ''}{abs(priority)}{suffix}"


def _pod_spec(spec: Json, metadata: Json) -> None:
    if name := _class_name(spec):
        spec["priorityClassName"] = name
    for field in ("priority", "preemptionPolicy"):
        spec.pop(field, None)
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        container["image"] = _IMAGE
        container["ports"] = [port for port in container.get("ports", ()) if port.get("hostPort")]
        requests = container.get("resources", {}).get("requests", {})
        if limits := {name: n for name, n in requests.items() if _needs_limit(name)}:
            container["resources"]["limits"] = limits
        _drop_empty(container)
    # Only a RuntimeClass may give a pod overhead, and a container takes the same room.
    if overhead := spec.pop("overhead", None):
        spec.setdefault("containers", []).append(
            {"name": "pod-overhead", "image": _IMAGE, "resources": {"requests": overhead}}
        )
    spec["tolerations"] = [each for each in spec.get("tolerations", ()) if each not in _ADMISSIONS_TOLERATIONS]
    for volume in spec.get("volumes", ()):
        if volume.pop("ephemeral", None) is not None:  # its claim is made here, and has no owner
            volume["persistentVolumeClaim"] = {"claimName": f"{metadata['name']}-{volume.get('name', '')}"}
    spec["volumes"] = [each for each in spec.get("volumes", ()) if _fill_disk(each) or "persistentVolumeClaim" in each]
    spec["affinity"] = _drop_empty(spec.get("affinity", {}))
    for term in _terms(spec):
        _unmerge(term, metadata.get("labels", {}))
    _drop_empty(spec)


def _needs_limit(resource: str) -> bool:
    return is_extended(resource) or resource.startswith(("hugepages-", CLASS_RESOURCE_PREFIX))


def _name_generated_claims(spec: Json, status: Json) -> None:
    """No controller will make a claim from its template, so the pod names the one that was made."""
    generated = {each.get("name"): each.get("resourceClaimName") for each in status.get("resourceClaimStatuses", ())}
    for claim in spec.get("resourceClaims", ()):
        if name := generated.get(claim.get("name")):
            claim.pop("resourceClaimTemplateName", None)
            claim["resourceClaimName"] = name


def _fill_disk(volume: Json) -> bool:
    for disk in volume.keys() & _DISK_FILLERS:
        volume[disk] |= _DISK_FILLERS[disk]
    return not volume.keys().isdisjoint(DISK_FIELDS)


def _drop_empty(fields: Json) -> Json:
    for name in [name for name, value in fields.items() if value in ([], {})]:
        del fields[name]
    return fields


def _terms(spec: Json) -> Iterator[Json]:
    yield from spec.get("topologySpreadConstraints", ())
    for place in ("podAffinity", "podAntiAffinity"):
        for terms in spec["affinity"].get(place, {}).values():
            yield from (term.get("podAffinityTerm", term) for term in terms)


def _unmerge(term: Json, labels: dict[str, str]) -> None:
    """The API server merges label keys into the selector, and refuses a key that stands there already.

    Where the label has changed since, a second merge would differ. Then the selector stays, and the key goes.
    """
    selector = term.get("labelSelector", {})
    expressions: list[Any] = selector.setdefault("matchExpressions", [])
    is_spread = "maxSkew" in term
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in list(term.get(field, ())):
            merged = {"key": key, "operator": operator, "values": [labels.get(key)]}
            on_key = [each for each in expressions if each["key"] == key]
            if on_key == [merged]:
                expressions.remove(merged)
            elif on_key or (key in labels and not is_spread):
                term[field].remove(key)
                if is_spread and key in labels and merged not in on_key:  # the scheduler would add today's label
                    expressions.append(merged)
        if not term.get(field):
            term.pop(field, None)
    _drop_empty(selector)
