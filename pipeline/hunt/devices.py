"""Obstacles that have to do with devices (Dynamic Resource Allocation)."""

from typing import Any

from pipeline.hunt.sketch import Sketch, name_of, request
from pipeline.lab.generators.dice import GPU, ZONES
from pipeline.lab.manifests import ZONE, Json, manifest

DRIVER = "gpu.example.com"
MODELS = ("small", "large")
_API, _CLASS = "resource.k8s.io/v1", "gpu"
_TAINT = {"key": "example.com/unhealthy", "effect": "NoSchedule"}


def devices(sketch: Sketch) -> None:
    """The pod asks for a device. Each node has one, which may be out of reach in one way or another."""
    dice, gates = sketch.dice, sketch.behaviour.gates
    if dice.minor < 34 or "DynamicResourceAllocation" not in gates:
        return
    spec: Json = {"selectors": [_selector(f'device.attributes["{DRIVER}"].model == "{MODELS[0]}"')]}
    if "DRAExtendedResource" in gates and dice.chance(0.3):
        request(sketch.pod, GPU, 1)
        spec |= dice.maybe(0.8, extendedResourceName=GPU)
    else:
        sketch.pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name_of(_add_claim(sketch))}]
    sketch.add(manifest(_API, "DeviceClass", _CLASS, spec=spec), spare=0.1)
    ways = ["absent", "model", "taken", "outdated", "zone"]
    ways += ["taint"] * ("DRADeviceTaints" in gates) + ["rule"] * ("DRADeviceTaintRules" in gates and dice.minor >= 37)
    for node in sketch.nodes:
        _add_device(sketch, name_of(node), dice.choice(ways) if dice.chance(0.85) else "")


def _add_device(sketch: Sketch, node: str, way: str) -> None:
    device = {"name": "gpu-0", "attributes": {"model": {"string": MODELS[way == "model"]}}}
    reach: Json = {"nodeName": node}
    if way == "zone":
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [sketch.dice.choice(ZONES)]}]}
        reach = {"nodeSelector": {"nodeSelectorTerms": [term]}}
    tainted = {"taints": [_TAINT]} if way == "taint" else {}
    sketch.add(_slice(sketch, node, 1, devices=[device | tainted], **reach), spare=way == "absent")
    if way == "outdated":
        sketch.add(_slice(sketch, node, 2, **reach))
    elif way == "taken":
        result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device["name"]}
        _add_claim(sketch)["status"] = {"allocation": {"devices": {"results": [result]}}}
    elif way == "rule":
        spec = {"deviceSelector": {"driver": DRIVER, "pool": node}, "taint": _TAINT}
        sketch.add(manifest(_API, "DeviceTaintRule", sketch.name("rule"), spec=spec))


def _selector(expression: str) -> Json:
    return {"cel": {"expression": expression}}


def _slice(sketch: Sketch, pool: str, generation: int, **fields: Any) -> Json:
    spec = {"driver": DRIVER, "pool": {"name": pool, "generation": generation, "resourceSliceCount": 1}}
    return manifest(_API, "ResourceSlice", sketch.name("slice"), spec=spec | fields)


def _add_claim(sketch: Sketch) -> Json:
    exactly = {"deviceClassName": _CLASS, "allocationMode": "ExactCount", "count": 1}
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    return sketch.add(manifest(_API, "ResourceClaim", sketch.name("devices"), sketch.namespace, spec=spec))
