"""Random devices and claims, for Kubernetes 1.34 and later, with the features that the release has on by default."""

from itertools import count
from typing import Any, Final

from pipeline.lab.client import ApiClient
from pipeline.lab.generators.pods import plain_pod
from pipeline.lab.generators.rng import GPU, NODES, ZONES, Rng
from pipeline.lab.manifests import HOSTNAME, ZONE, Json, manifest

API: Final = "resource.k8s.io/v1"
_GPUS, _NICS = "gpu.example.com", "nic.example.com"
_GPU, _MEMORY = f'device.attributes["{_GPUS}"]', f'device.capacity["{_GPUS}"].memory'
_HOLDERS_NAMESPACE = "red"
_ADMIN_NAMESPACE = "blue"
_NUMA = "topology.example.com/numa"
_TAINTS = ("example.com/overheated", "example.com/reserved")
# A request for all devices is an error wherever it meets a faulty pool, so such pools are kept to these nodes.
_FAULTY_NODES = NODES[-3:]
_CLASSES: Final = {
    "gpu": [f'device.driver == "{_GPUS}"'],
    "large-gpu": [f'device.driver == "{_GPUS}"', f'!{_MEMORY}.isLessThan(quantity("40Gi"))'],
    "nic": [f"device.driver == '{_NICS}'"],
}
_SELECTORS: Final = (
    f'{_GPU}.model == "large"',
    f'{_GPU}.model in ["small", "part"]',
    f'{_GPU}.model.upperAscii().matches("^(L|P)")',
    f"{_GPU}.cores > 60 || {_GPU}.linked",
    f"cel.bind(gpu, {_GPU}, gpu.linked && gpu.cores != 80)",
    f'has({_GPU}.tier) && {_GPU}.tier.startsWith("g")',
    f'{_GPU}.?tier.orValue("") != "gold"',
    f'{_GPU}.exists(name, name == "tier")',
    f'sets.intersects([{_GPU}.model], ["large", "part"])',
    f'{_GPU}.firmware.isGreaterThan(semver("1.9.0"))',
    f'{_GPU}.firmware.compareTo(semver("v2", true)) < 0',
    f'{_GPU}.firmware == semver("1.10.0") || {_GPU}.firmware.major() == 2',
    f'{_MEMORY} == quantity("40960Mi")',
    f'{_MEMORY}.sub(quantity("20Gi")).isGreaterThan(quantity("0"))',
    f"{_MEMORY}.asInteger() < 40000000000",
    '"topology.example.com" in device.attributes && device.attributes["topology.example.com"].numa == 1',
    '!has(device.attributes["elsewhere.example.com"].model)',
)
_FAILING_SELECTOR = f'{_GPU}.tier == "gold"'  # on a device that has no tier


def _selectors(expressions: list[str]) -> list[Json]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def _asks_for_all(devices: Json) -> bool:
    listed = (
        terms for request in devices["requests"] for terms in request.get("firstAvailable") or [request["exactly"]]
    )
    return any(terms.get("allocationMode") == "All" for terms in listed)


def _counters(slots: range) -> Json:
    return {f"slot-{slot}": {"value": "1"} for slot in slots}


class RandomDevices:
    """Creates classes, slices, taint rules and allocated claims through `plane`."""

    def __init__(self, rng: Rng, plane: ApiClient) -> None:
        self._rng, self._plane = rng, plane
        self._is_recent = rng.minor >= 36  # it has taints, partitions, shared devices and extended resources
        self._numbers = count()
        self._allocated: list[str] = []
        self._crashing_nodes: list[str] = []  # early 1.36 panics at a request for all devices that meets a partition
        labels = {"resource.kubernetes.io/admin-access": "true"}
        plane.patch(f"/api/v1/namespaces/{_ADMIN_NAMESPACE}", {"metadata": {"labels": labels}})
        for name, expressions in _CLASSES.items():
            mapped = {"extendedResourceName": GPU} if name == "gpu" and self._is_recent else {}
            plane.create(manifest(API, "DeviceClass", name, spec={"selectors": _selectors(expressions), **mapped}))
        for node in NODES:
            self._add_node_pools(node)
        self._add_network_pools()
        if rng.minor >= 37:
            for selector in ({"pool": rng.choice(NODES)}, {"driver": _GPUS, "device": "gpu-1"}):
                spec = {"deviceSelector": selector, "taint": self._taint()}
                plane.create(manifest(API, "DeviceTaintRule", self._name("rule"), spec=spec))

    def question(self, name: str) -> Json:
        """A pod that asks for devices, and for little else."""
        pod = plain_pod(self._rng, name)
        pod["spec"] |= self._rng.maybe(0.8, tolerations=[{"operator": "Exists"}])
        self.ask(pod)
        return pod

    def ask(self, pod: Json) -> None:
        """Makes the pod ask for devices, and creates its claims."""
        rng, spec = self._rng, pod["spec"]
        namespace = pod["metadata"]["namespace"]
        if self._is_recent and rng.chance(0.2):
            resource = rng.one(GPU, "deviceclass.resource.kubernetes.io/large-gpu")
            for container in spec["containers"]:
                container["resources"] = {"limits": {resource: rng.one("1", "1", "2")}}
            if rng.chance(0.6):
                return
        wanted = [self._devices(namespace) for _ in range(rng.one(1, 1, 1, 2))]
        names = [self._add_claim(namespace, devices) for devices in wanted]
        if namespace == _HOLDERS_NAMESPACE and self._allocated and rng.chance(0.2):
            names[0] = rng.choice(self._allocated)
        spec["resourceClaims"] = [{"name": name, "resourceClaimName": name} for name in names]
        if not any(map(_asks_for_all, wanted)):
            return
        if avoided := [*(_FAULTY_NODES if rng.chance(0.9) else ()), *self._crashing_nodes]:
            term = {"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": avoided}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec["affinity"] = {"nodeAffinity": required}

    def _name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def _taint(self) -> Json:
        effect = self._rng.one("NoSchedule", "NoSchedule", "NoExecute", "None")
        return {"key": self._rng.choice(_TAINTS), "effect": effect} | self._rng.maybe(0.5, value="yes")

    def _gpu(self, name: str, model: str) -> Json:
        rng = self._rng
        attributes = {
            "model": {"string": model},
            "cores": {"int": rng.one(40, 80, 120)},
            f"{_GPUS}/linked": {"bool": rng.chance(0.5)},
            "firmware": {"version": rng.one("1.9.0", "1.10.0", "1.10.0+build.7", "2.0.0-rc.1", "2.0.0")},
        }
        attributes |= rng.maybe(0.5, tier={"string": rng.one("gold", "silver")})
        attributes |= {_NUMA: rng.one({"int": 0}, {"int": 1}, {"int": 1}, {"string": "1"})} if rng.chance(0.9) else {}
        memory = {"large": rng.one("40Gi", "80Gi"), "small": "16G", "part": "10Gi"}[model]
        taints = rng.maybe(0.15 * self._is_recent, taints=[self._taint()])
        return {"name": name, "attributes": attributes, "capacity": {"memory": {"value": memory}}} | taints

    def _nic(self, name: str) -> Json:
        rng = self._rng
        nic: Json = {"name": name, "attributes": {_NUMA: {"int": rng.one(0, 1)}}}
        bandwidth: Json = {"value": rng.one("10G", "25G")}
        if self._is_recent and rng.chance(0.7):
            ranged = {
                "default": "2G",
                "validRange": {"min": "2G"} | rng.maybe(0.7, step="2G") | rng.maybe(0.5, max="8G"),
            }
            listed = {"default": "1G", "validValues": ["1G", "5G", "10G"]}
            bandwidth |= rng.maybe(0.7, requestPolicy=rng.one(ranged, listed))
            nic["allowMultipleAllocations"] = True
        return nic | {"capacity": {"bandwidth": bandwidth}}

    def _add_node_pools(self, node: str) -> None:
        rng, place = self._rng, {"nodeName": node}
        gpus = [self._gpu(f"gpu-{n}", rng.one("large", "large", "small")) for n in range(rng.one(0, 2, 4, 4, 6))]
        slices: list[Json] = [{"devices": gpus[:2]}, {"devices": gpus[2:]}][: 1 + (len(gpus) > 2)]
        if self._is_recent and rng.chance(0.4):
            spans = (range(4), range(2), range(2, 4), range(1), range(1, 2), range(3, 4))
            parts = [
                self._gpu(f"part-{n}", "part")
                | {"consumesCounters": [{"counterSet": "card", "counters": _counters(span)}]}
                for n, span in enumerate(spans)
            ]
            self._crashing_nodes += [node] if rng.minor == 36 else []
            slices += [{"devices": parts}, {"sharedCounters": [{"name": "card", "counters": _counters(range(4))}]}]
        declared = len(slices)
        if node in _FAULTY_NODES[:2]:
            declared += rng.one(1, -1) if declared > 1 else 1
        elif node in _FAULTY_NODES and rng.minor >= 35:  # before, an invalid pool is an error
            slices, declared = [*slices, {"devices": gpus[:1]}], declared + 1
        if rng.chance(0.3):
            self._add_pool(_GPUS, node, [place | {"devices": [self._gpu("outdated", "large")]}], generation=1)
        self._add_pool(_GPUS, node, [place | each for each in slices], declared=declared)
        if rng.chance(0.6):
            self._add_pool(_NICS, node, [place | {"devices": [self._nic(f"nic-{n}") for n in range(rng.one(1, 2))]}])

    def _add_network_pools(self) -> None:
        def zone(name: str) -> Json:
            term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [name]}]}
            return {"nodeSelector": {"nodeSelectorTerms": [term]}}

        self._add_pool(_GPUS, "rack", [zone(ZONES[0]) | {"devices": [self._gpu(f"far-{n}", "large") for n in (0, 1)]}])
        if self._rng.chance(0.3):
            self._add_pool(_NICS, "fabric", [{"allNodes": True, "devices": [self._nic("uplink")]}])
        if self._rng.minor >= 35:  # before, the slices that a node cannot reach are not counted
            slices = [zone(name) | {"devices": [self._nic(f"link-{name}")]} for name in ZONES[1:]]
            self._add_pool(_NICS, "zones", slices)
        if self._is_recent:
            places = ({"nodeName": self._rng.choice(NODES)}, zone(ZONES[1]))
            devices = [self._gpu(f"roaming-{n}", "small") | place for n, place in enumerate(places)]
            self._add_pool(_GPUS, "roaming", [{"perDeviceNodeSelection": True, "devices": devices}])

    def _add_pool(self, driver: str, name: str, slices: list[Json], *, declared: int = 0, generation: int = 2) -> None:
        pool = {"name": name, "generation": generation, "resourceSliceCount": declared or len(slices)}
        for spec in slices:
            self._plane.create(
                manifest(API, "ResourceSlice", self._name("slice"), spec={"driver": driver, "pool": pool} | spec)
            )
            for device in spec.get("devices", ()):
                if self._rng.chance(0.5 if device.get("allowMultipleAllocations") else 0.2):
                    self._hold({"driver": driver, "pool": name, "device": device["name"]}, device, spec.get("nodeName"))

    def _hold(self, result: Json, device: Json, node: str | None) -> None:
        """Allocates the device to a claim that another pod has reserved."""
        rng = self._rng
        name = self._add_claim(
            _HOLDERS_NAMESPACE, {"requests": [{"name": "any", "exactly": {"deviceClassName": "gpu"}}]}
        )
        if device.get("allowMultipleAllocations"):
            share = f"{next(self._numbers):08}-0000-4000-8000-000000000000"
            result |= {"shareID": share, "consumedCapacity": {"bandwidth": rng.one("2G", "6G", "10G")}}
        allocation: Json = {"devices": {"results": [result | {"request": "any"}]}}
        if node:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
        status = {"allocation": allocation, "reservedFor": [{"resource": "pods", "name": name, "uid": name}]}
        self._plane.patch(
            f"/apis/{API}/namespaces/{_HOLDERS_NAMESPACE}/resourceclaims/{name}", {"status": status}, "status"
        )
        self._allocated.append(name)

    def _add_claim(self, namespace: str, devices: Json) -> str:
        name = self._name("claim")
        self._plane.create(
            manifest(API, "ResourceClaim", name, metadata={"namespace": namespace}, spec={"devices": devices})
        )
        return name

    def _devices(self, namespace: str) -> Json:
        rng = self._rng
        requests: list[Json] = []
        for number in range(rng.one(1, 1, 2, 2, 3)):
            listed = [self._terms() | {"name": f"choice-{n}"} for n in range(rng.one(2, 3))]
            exactly = self._terms() | rng.maybe(0.15 * (namespace == _ADMIN_NAMESPACE), adminAccess=True)
            terms = {"firstAvailable": listed} if rng.chance(0.25) else {"exactly": exactly}
            requests.append({"name": f"r{number}", **terms})
        if rng.chance(0.7) or _asks_for_all({"requests": requests}):
            return {"requests": requests}
        names = [
            each["name"] + ("/choice-0" if "firstAvailable" in each and rng.chance(0.5) else "") for each in requests
        ]
        rule = "distinctAttribute" if self._is_recent and rng.chance(0.4) else "matchAttribute"
        constraint = {rule: rng.one(_NUMA, _NUMA, f"{_GPUS}/model", f"{_GPUS}/firmware", f"{_GPUS}/linked")}
        return {
            "requests": requests,
            "constraints": [constraint | rng.maybe(0.4, requests=rng.some(names, len(names)))],
        }

    def _terms(self) -> Json:
        rng = self._rng
        device_class = rng.one(*["gpu"] * 6, *["large-gpu"] * 2, *["nic"] * 3) if rng.chance(0.99) else "missing"
        terms: dict[str, Any] = {"deviceClassName": device_class}
        terms |= {"allocationMode": "All"} if rng.chance(0.08) else {"count": rng.one(1, 1, 1, 1, 2, 2, 3)}
        if device_class == "nic":
            asked = {"requests": {"bandwidth": rng.one("1G", "3G", "5G", "7G", "9G", "20G")}}
            return terms | rng.maybe(0.7 * self._is_recent, capacity=asked)
        expressions = rng.some(_SELECTORS, rng.one(1, 1, 2), least=0)
        # Before 1.36 it is left to chance whether the scheduler comes to a device on which a selector fails.
        terms["selectors"] = _selectors([_FAILING_SELECTOR] if self._is_recent and rng.chance(0.01) else expressions)
        toleration = rng.one({"operator": "Exists"}, {"value": "yes"}, {"operator": "Exists", "effect": "NoSchedule"})
        terms |= rng.maybe(0.3 * self._is_recent, tolerations=[toleration | {"key": rng.choice(_TAINTS)}])
        return terms | rng.maybe(0.1 * self._is_recent, capacity={"requests": {"memory": "20Gi"}})
