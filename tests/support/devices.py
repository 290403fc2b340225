"""Short builders for device classes, slices and claims."""

from tests.support.builders import pod, thing

DRIVER = "gpu.example.com"
GPU = f'device.attributes["{DRIVER}"]'
MEMORY = f'device.capacity["{DRIVER}"].memory'
SHORTAGE = "1 cannot allocate all claims"


def _selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def _counters(amounts):
    return {name: {"value": amount} for name, amount in amounts.items()}


def device_class(name="gpu", *expressions, **spec):
    return thing("DeviceClass", name, spec={"selectors": _selectors(expressions), **spec})


def device(name="gpu-0", fields=None, **attributes):
    types = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: value if isinstance(value, dict) else {types[type(value)]: value} for key, value in attributes.items()
    }
    return {"name": name, "attributes": typed, **(fields or {})}


def shared_device(name="gpu-0", memory="10Gi", **policy):
    capacity = {"value": memory} | ({"requestPolicy": policy} if policy else {})
    return device(name, {"allowMultipleAllocations": True, "capacity": {"memory": capacity}})


def partition(name, **amounts):
    return device(name, {"consumesCounters": [{"counterSet": "card", "counters": _counters(amounts)}]})


def devices_on(node, *devices, name=None, slices=1, generation=1, **spec):
    """A slice of the node's pool. With no devices given it has one."""
    pool = {"name": node, "generation": generation, "resourceSliceCount": slices}
    written = {"driver": DRIVER, "pool": pool, "nodeName": node, "devices": list(devices or [device()])} | spec
    return thing(
        "ResourceSlice", name or node, spec={key: value for key, value in written.items() if value is not None}
    )


def partitioned(node, *partitions, **amounts):
    counters = [{"name": "card", "counters": _counters(amounts)}]
    return (
        devices_on(node, *partitions, slices=2),
        devices_on(node, name=f"{node}-counters", slices=2, sharedCounters=counters).set("spec.devices", []),
    )


def taint_rule(effect="NoSchedule", **selector):
    return thing(
        "DeviceTaintRule", "rule", spec={"deviceSelector": selector, "taint": {"key": "hot", "effect": effect}}
    )


def request(*expressions, count=1, of_class="gpu", memory=None, **terms):
    mode = {"allocationMode": "All"} if count is None else {"count": count}
    capacity = {"capacity": {"requests": {"memory": memory}}} if memory else {}
    return {"deviceClassName": of_class, "selectors": _selectors(expressions), **mode, **capacity, **terms}


def device_claim(name="p", *requests, **constraint):
    """A list among the requests is a prioritized one."""
    written = [
        {"name": f"r{number}", "firstAvailable": [{"name": f"s{n}", **sub} for n, sub in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{number}", "exactly": each}
        for number, each in enumerate(requests or [request()])
    ]
    devices = {"requests": written, "constraints": [constraint] if constraint else []}
    return thing("ResourceClaim", name, "default", spec={"devices": devices})


def allocated(claim, node, *names, to=None, **result):
    """`to` is the pod for which it is reserved, which `asking` has made."""
    results = [
        {"request": "r0", "driver": DRIVER, "pool": node, "device": name, **result} for name in names or ["gpu-0"]
    ]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    reserved = [{"resource": "pods", "name": to, "uid": f"uid-of-{to}"}] if to else []
    return claim.set("status", {"allocation": allocation, "reservedFor": reserved})


def asking(name="p", *claims):
    """A pod that names these claims, or else the one with its own name."""
    named = [{"name": claim, "resourceClaimName": claim} for claim in claims or [name]]
    return pod(name).spec(resourceClaims=named).set("metadata.uid", f"uid-of-{name}")


def replica(name, *requests):
    """A claim that was generated from a template, and its pod."""
    owner = {"kind": "Pod", "name": name, "uid": f"uid-of-{name}", "controller": True}
    made = asking(name).spec(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
    statuses = [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]
    claim = device_claim(f"{name}-gpu", *requests).set("metadata.ownerReferences", [owner])
    return claim, made.set("status.resourceClaimStatuses", statuses)


def holding(name, node, *names, **result):
    """A running pod and its allocated claim."""
    return allocated(device_claim(name), node, *names, to=name, **result), asking(name).on(node)
