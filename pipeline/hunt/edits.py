"""Every single change that the API allows to an object of a case, whether or not it bears on the waiting pod."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pipeline.hunt import devices, volumes
from pipeline.hunt.cluster_builder import NODE_LABELS, WAITER, ClusterBuilder, name_of
from pipeline.hunt.obstacles import DECLARED_FEATURE
from pipeline.lab.generators.pods import APPS, TAINT_KEYS
from pipeline.lab.generators.rng import GPU, ZONES
from pipeline.lab.manifests import ZONE, Json

Edits = Iterator[Json | None]  # what the object may become; None deletes it


def edits_of(builder: ClusterBuilder, obj: Json) -> Edits:
    if edit := _EDITS.get(obj["kind"]):
        yield from (new for new in edit(builder, obj) if new != obj)
    if name_of(obj) != WAITER and obj["kind"] not in _KEPT:
        yield None


def _with(obj: Any, *path: str | int, to: object) -> Any:
    """A copy in which the field at the path has that value, or for None is gone."""
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return [_with(item, *rest, to=to) if index == step else item for index, item in enumerate(obj)]
    value = _with(obj.get(step, {}), *rest, to=to) if rest else to
    return {name: each for name, each in (obj | {step: value}).items() if each is not None}


def _labels(builder: ClusterBuilder, obj: Json, choices: Mapping[str, Sequence[str]]) -> Edits:
    """A label that nothing selects by is not worth the model's time."""
    for key, values in choices.items():
        if repr(key) in builder.rules_text:
            yield from (_with(obj, "metadata", "labels", key, to=value) for value in (*values, None))


def _namespace(builder: ClusterBuilder, namespace: Json) -> Edits:
    return _labels(builder, namespace, {"team": ("x", "y"), "stage": ("live", "test")})


def _node(builder: ClusterBuilder, node: Json) -> Edits:
    yield from _labels(builder, node, NODE_LABELS)
    spec = node.get("spec", {})
    taints = None if spec.get("taints") else [{"key": TAINT_KEYS[0], "effect": "NoSchedule"}]
    yield _with(node, "spec", "taints", to=taints)
    yield _with(node, "spec", "unschedulable", to=None if spec.get("unschedulable") else True)
    for resource, amount in (("cpu", "8"), ("memory", "16Gi"), ("pods", "120"), (GPU, "8")):
        yield _with(node, "status", "allocatable", resource, to=amount)
    yield _with(node, "status", "declaredFeatures", to=[DECLARED_FEATURE])


def _pod(builder: ClusterBuilder, pod: Json) -> Edits:
    spec, status = pod["spec"], pod.get("status", {})
    yield from _labels(builder, pod, {"app": (*APPS, "new"), "tier": ("front", "back")})
    if "containerStatuses" in status:
        shrunk = spec["containers"][0]["resources"]
        done = {"resources": shrunk, "allocatedResources": shrunk["requests"]}
        yield _with(pod, "status", "containerStatuses", to=[status["containerStatuses"][0] | done])
    elif "cpu" in spec["containers"][0].get("resources", {}).get("requests", ()) and builder.rng.minor >= 33:
        yield _with(pod, "spec", "containers", 0, "resources", "requests", "cpu", to="1")
    if "nodeName" in spec:
        yield _with(pod, "status", "phase", to="Succeeded")
        yield _with(pod, "metadata", "deletionTimestamp", to="2100-01-01T00:00:00Z")
    elif nominated := status.get("nominatedNodeName"):
        # Only the scheduler can end a nomination for good: it would renew one that was merely cleared.
        released = _with(pod, "status", "nominatedNodeName", to=None)
        others = [name for name in map(name_of, builder.nodes) if name != nominated]
        yield from (_with(released, "spec", "nodeName", to=name) for name in others)
    else:
        for key in (*TAINT_KEYS, "node.kubernetes.io/unschedulable"):
            yield _with(
                pod, "spec", "tolerations", to=[*spec.get("tolerations", ()), {"key": key, "operator": "Exists"}]
            )


def _volume(builder: ClusterBuilder, volume: Json) -> Edits:
    yield from _labels(builder, volume, {ZONE: ZONES, "speed": ("fast",)})
    yield _with(volume, "spec", "capacity", "storage", to="20Gi")
    if volume.get("status", {}).get("phase") != "Bound":
        yield _with(volume, "spec", "claimRef", to=None)
        yield _with(volume, "status", "phase", to="Available")


def _claim(builder: ClusterBuilder, claim: Json) -> Edits:
    if "volumeName" not in claim["spec"]:
        for volume in (each for each in builder.objects if each["kind"] == "PersistentVolume"):
            yield _with(
                _with(claim, "spec", "volumeName", to=name_of(volume)), "metadata", "annotations", to=volumes.BOUND
            )


def _storage_class(_builder: ClusterBuilder, storage_class: Json) -> Edits:
    yield _with(storage_class, "allowedTopologies", to=None)


def _csi_driver(_builder: ClusterBuilder, driver: Json) -> Edits:
    yield from (_with(driver, "spec", field, to=False) for field in driver["spec"])


def _csi_node(builder: ClusterBuilder, node: Json) -> Edits:
    if not node["spec"].get("drivers"):
        for limit in ({}, {"allocatable": {"count": 8}}):
            yield _with(node, "spec", "drivers", to=[{"name": volumes.DRIVER, "nodeID": name_of(node), **limit}])
        return
    yield _with(node, "spec", "drivers", to=[])
    if builder.rng.minor >= 35:  # before, a limit could not be changed
        yield from (_with(node, "spec", "drivers", 0, "allocatable", to=limit) for limit in ({"count": 8}, None))


def _capacity(_builder: ClusterBuilder, capacity: Json) -> Edits:
    yield _with(capacity, "capacity", to="200Gi")
    yield from (_with(capacity, "maximumVolumeSize", to=size) for size in ("200Gi", None))


def _device_class(_builder: ClusterBuilder, device_class: Json) -> Edits:
    yield _with(device_class, "spec", "selectors", to=None)
    yield _with(device_class, "spec", "extendedResourceName", to=GPU)


def _slice(_builder: ClusterBuilder, resource_slice: Json) -> Edits:
    if resource_slice["spec"].get("devices"):
        device = (resource_slice, "spec", "devices", 0)
        yield _with(*device, "taints", to=None)
        yield _with(*device, "attributes", "model", "string", to=devices.MODELS[0])
        yield _with(resource_slice, "spec", "pool", "generation", to=3)


def _resource_claim(_builder: ClusterBuilder, claim: Json) -> Edits:
    if "allocation" in claim.get("status", ()):
        yield _with(claim, "status", "allocation", to=None)


def _taint_rule(_builder: ClusterBuilder, rule: Json) -> Edits:
    yield _with(rule, "spec", "taint", "effect", to="None")


_EDITS: Mapping[str, Callable[[ClusterBuilder, Json], Edits]] = {
    "Namespace": _namespace,
    "Node": _node,
    "Pod": _pod,
    "PersistentVolume": _volume,
    "PersistentVolumeClaim": _claim,
    "StorageClass": _storage_class,
    "CSIDriver": _csi_driver,
    "CSINode": _csi_node,
    "CSIStorageCapacity": _capacity,
    "DeviceClass": _device_class,
    "ResourceSlice": _slice,
    "ResourceClaim": _resource_claim,
    "DeviceTaintRule": _taint_rule,
}
# In a real cluster, finalizers keep these for as long as they hold pods or pods use them.
_KEPT = ("Namespace", "PersistentVolume", "PersistentVolumeClaim")
