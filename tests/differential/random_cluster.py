"""Builds a random cluster on a real API server, and makes up pods to ask the scheduler about."""

from collections.abc import Callable, Container

from pipeline.lab.client import ApiClient
from pipeline.lab.generators import pods as features
from pipeline.lab.generators.rng import BETA_REGION, BETA_ZONE, GPU, HUGE_PAGES, NAMESPACES, NODES, REGION, ZONES, Rng
from pipeline.lab.manifests import HOSTNAME, ZONE, Json, manifest
from tests.differential.random_storage import RandomStorage

Feature = Callable[[Rng, Json], None]

PRIORITIES = {"low": -10, "normal": 0, "high": 10}
_RUNNING_PODS = 56
_NOMINEES = 6


class RandomCluster:
    """Creates nodes, storage and running pods through `plane`. `gates` are the feature gates that were turned on."""

    def __init__(self, rng: Rng, plane: ApiClient, gates: Container[str]) -> None:
        self._rng, self._plane = rng, plane
        # With the gate off no kubelet reports a resize, though the API server would keep the fields.
        self._has_resizing = rng.minor >= 33 or "InPlacePodVerticalScaling" in gates
        # Pods that may not preempt leave the cluster as it is, and keep their nominations.
        self._has_priorities = rng.minor >= 19
        # 1.23.6 panics when a pod that spreads meets a nominee in a domain that its affinity excludes.
        self._nominees_can_crash = self._has_priorities and rng.minor < 24
        self._add_basics()
        for name in NODES:
            plane.create(self._node(name))
        self._storage = RandomStorage(rng, plane)
        for number in range(_RUNNING_PODS):
            self._add_running_pod(f"running-{number}")
        for number in range(_NOMINEES * self._has_priorities):
            pod = self._occupant(f"nominee-{number}")
            pod["spec"]["priorityClassName"] = "normal" if self._nominees_can_crash else rng.one("normal", "high")
            plane.patch(plane.create(pod), {"status": {"nominatedNodeName": rng.choice(NODES)}}, "status")

    def question(self, name: str) -> Json:
        rng, storage = self._rng, self._storage
        pod = features.plain_pod(rng, name)
        weights: dict[Feature, float] = {
            features.sized: 8,
            features.zero_requests: 1.5,
            features.host_ports: 4,
            features.node_affinity: 5,
            features.pod_affinity: 4,
            features.pod_anti_affinity: 4,
            features.spread: 8,
            features.inline_disk: 3,
            storage.limited_claims: 3,
            storage.zonal_claims: 3,
            storage.pinned_claim: 1,
            storage.waiting_claims: 4,
            storage.exclusive_claim: 1,
            storage.broken_claim: 1,
        }
        chosen = dict.fromkeys(rng.choices(list(weights), list(weights.values()), k=rng.one(1, 1, 1, 2, 2, 3)))
        if features.sized in chosen:
            chosen.pop(features.zero_requests, None)
        for feature in chosen:
            feature(rng, pod)
        if rng.chance(0.5):
            features.tolerations(rng, pod)
        if self._has_priorities and rng.chance(0.5):
            pod["spec"]["priorityClassName"] = rng.choice(list(PRIORITIES))
        if self._nominees_can_crash and features.spread in chosen and pod["spec"].keys() & {"affinity", "nodeSelector"}:
            pod["spec"]["priorityClassName"] = "high"
        return pod

    def last_in_queue(self, name: str) -> Json:
        pod = features.plain_pod(self._rng, name)
        pod["spec"] |= {"priorityClassName": "low"} if self._has_priorities else {}
        return pod

    def _add_basics(self) -> None:
        create = self._plane.create
        for name, labels in NAMESPACES.items():
            create(manifest("v1", "Namespace", name, metadata={"labels": labels}))
        for name, value in PRIORITIES.items() if self._has_priorities else ():
            create(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy="Never"))
        api = "node.k8s.io/v1" if self._rng.minor >= 20 else "node.k8s.io/v1beta1"
        overhead = {"podFixed": {"cpu": "250m", "memory": "512Mi"}}
        create(manifest(api, "RuntimeClass", features.RUNTIME_CLASS, handler="sandbox", overhead=overhead))

    def _node(self, name: str) -> Json:
        rng = self._rng
        zone, region = rng.choice(ZONES), rng.one("north", "north", "south")
        stable, beta = {ZONE: zone, REGION: region}, {BETA_ZONE: zone, BETA_REGION: region}
        labels = {HOSTNAME: name} | rng.one(*[stable] * 4, *[stable | beta] * 3, beta, {})
        labels |= rng.maybe(0.8, rack=rng.one("r1", "r2", "r3", "r4", "")) | rng.maybe(0.7, disk=rng.one("ssd", "hdd"))
        labels |= rng.maybe(0.8, cores=rng.one("2", "4", "8", "016", "32", "many"))
        room = {"cpu": rng.cpu(1000 * rng.one(1, 3, 4, 6)), "memory": rng.memory(1024 * rng.one(2, 6, 8, 12))}
        room |= {"pods": str(rng.one(5, *[110] * 7)), "ephemeral-storage": f"{rng.one(1, 8, 20)}Gi"}
        room |= {GPU: str(rng.randint(0, 4))} if rng.chance(0.6) else {}
        room |= {HUGE_PAGES: f"{128 * rng.randint(0, 6)}Mi"} if rng.chance(0.6) else {}
        taints = [
            {"key": key, "effect": rng.one("NoSchedule", "NoExecute", "PreferNoSchedule")}
            | rng.maybe(0.7, value=rng.one("x", "y"))
            for key in features.TAINT_KEYS
            if rng.chance(0.1) or (name, key) == (NODES[0], features.TAINT_KEYS[0])
        ]
        spec = {"taints": taints, "unschedulable": name == NODES[1] or rng.chance(0.03)}
        status = {"allocatable": room, "capacity": room}
        return manifest("v1", "Node", name, metadata={"labels": labels}, spec=spec, status=status)

    def _occupant(self, name: str) -> Json:
        rng, storage = self._rng, self._storage
        pod = features.plain_pod(rng, name)
        for feature, probability in (
            (lambda rng, pod: features.sized(rng, pod, scale=3), 0.7),
            (features.host_ports, 0.3),
            (features.repels, 0.12),
            (features.inline_disk, 0.35),
            (storage.limited_claims, 0.2),
            (storage.exclusive_claim, 0.03),
        ):
            if rng.chance(probability):
                feature(rng, pod)
        return pod

    def _add_running_pod(self, name: str) -> None:
        """No kubelet turns it away, so some nodes end up overcommitted."""
        rng, plane = self._rng, self._plane
        pod = self._occupant(name)
        pod["spec"]["nodeName"] = rng.choice(NODES) if rng.chance(0.97) else "gone"
        pod = plane.create(pod)
        fate = rng.random()
        if fate < 0.12:
            plane.delete(pod, grace_seconds=3600)
        elif fate < 0.22:
            plane.patch(pod, {"status": {"phase": rng.one("Succeeded", "Failed")}}, "status")
        elif fate < 0.45 and self._has_resizing:
            plane.patch(pod, {"status": self._resizing(pod)}, "status")

    def _resizing(self, pod: Json) -> Json:
        """While resizing was alpha, only ordinary containers had it, and the scheduler read only one of two amounts."""
        rng, spec = self._rng, pod["spec"]
        is_alpha = rng.minor < 33

        def amounts() -> Json:
            return {"cpu": rng.cpu(250 * rng.randint(1, 6)), "memory": rng.memory(512 * rng.randint(1, 6))}

        def status_of(container: Json) -> Json:
            status = {"name": container["name"], "image": "app:1", "imageID": "", "ready": True, "restartCount": 0}
            status |= {"state": {"running": {}}, "allocatedResources": amounts()}
            if is_alpha:
                return status | {"resources": {"requests": status["allocatedResources"]}}
            return status | rng.maybe(0.9, resources={"requests": amounts()})

        state = rng.one("InProgress", "InProgress", "Deferred", "Infeasible")
        status = {"phase": "Running", "containerStatuses": list(map(status_of, spec["containers"]))}
        if is_alpha:
            return status | {"resize": state}
        condition = (
            {"type": "PodResizeInProgress"} if state == "InProgress" else {"type": "PodResizePending", "reason": state}
        )
        status["initContainerStatuses"] = list(map(status_of, spec.get("initContainers", ())))
        return status | {"conditions": [condition | {"status": "True"}]}
