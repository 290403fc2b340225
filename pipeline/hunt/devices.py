"""Obstacles that have to do with devices (Dynamic Resource Allocation)."""

from typing import Any

from pipeline.hunt.cluster_builder import ClusterBuilder, name_of, request
from pipeline.lab.generators.rng import GPU, ZONES
from pipeline.lab.manifests import ZONE, Json, manifest

DRIVER = "gpu.example.com"
MODELS = ("small", "large")
_API, _CLASS = "resource.k8s.io/v1", "gpu"
_TAINT = {"key": "example.com/unhealthy", "effect": "NoSchedule"}


def devices(builder: ClusterBuilder) -> None:
    """The pod asks for a device. Each node has one, which may be out of reach in one way or another."""
    rng, gates = builder.rng, builder.behaviour.gates
    if rng.minor < 34 or "DynamicResourceAllocation" not in gates:
        return
    spec: Json = {"selectors": [_selector(f'device.attributes["{DRIVER}"].model == "{MODELS[0]}"')]}
    if "DRAExtendedResource" in gates and rng.chance(0.3):
        request(builder.pod, GPU, 1)
        spec |= rng.maybe(0.8, extendedResourceName=GPU)
    else:
        builder.pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name_of(_add_claim(builder))}]
    builder.add(manifest(_API, "DeviceClass", _CLASS, spec=spec), spare=0.1)
    ways = ["absent", "model", "taken", "outdated", "zone"]
    ways += ["taint"] * ("DRADeviceTaints" in gates) + ["rule"] * ("DRADeviceTaintRules" in gates and rng.minor >= 37)
    for node in builder.nodes:
        _add_device(builder, name_of(node), rng.choice(ways) if rng.chance(0.85) else "")


def _add_device(builder: ClusterBuilder, node: str, way: str) -> None:
    device = {"name": "gpu-0", "attributes": {"model": {"string": MODELS[way == "model"]}}}
    reach: Json = {"nodeName": node}
    if way == "zone":
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [builder.rng.choice(ZONES)]}]}
        reach = {"nodeSelector": {"nodeSelectorTerms": [term]}}
    tainted = {"taints": [_TAINT]} if way == "taint" else {}
    builder.add(_slice(builder, node, 1, devices=[device | tainted], **reach), spare=way == "absent")
    if way == "outdated":
        builder.add(_slice(builder, node, 2, **reach))
    elif way == "taken":
        result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device["name"]}
        _add_claim(builder)["status"] = {"allocation": {"devices": {"results": [result]}}}
    elif way == "rule":
        spec = {"deviceSelector": {"driver": DRIVER, "pool": node}, "taint": _TAINT}
        builder.add(manifest(_API, "DeviceTaintRule", builder.name("rule"), spec=spec))


def _selector(expression: str) -> Json:
    return {"cel": {"expression": expression}}


def _slice(builder: ClusterBuilder, pool: str, generation: int, **fields: Any) -> Json:
    spec = {"driver": DRIVER, "pool": {"name": pool, "generation": generation, "resourceSliceCount": 1}}
    return manifest(_API, "ResourceSlice", builder.name("slice"), spec=spec | fields)


def _add_claim(builder: ClusterBuilder) -> Json:
    exactly = {"deviceClassName": _CLASS, "allocationMode": "ExactCount", "count": 1}
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    return builder.add(manifest(_API, "ResourceClaim", builder.name("devices"), builder.namespace, spec=spec))
