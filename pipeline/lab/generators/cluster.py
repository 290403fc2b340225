"""Builds a random cluster on a real API server, and makes up pods to ask the scheduler about."""

from collections.abc import Callable, Container

from pipeline.lab.client import ApiClient
from pipeline.lab.generators import pods as features
from pipeline.lab.generators.dice import BETA_REGION, BETA_ZONE, GPU, HUGE_PAGES, NAMESPACES, NODES, REGION, ZONES, Dice
from pipeline.lab.generators.storage import RandomStorage
from pipeline.lab.manifests import HOSTNAME, ZONE, Json, manifest

Feature = Callable[[Dice, Json], None]

PRIORITIES = {"low": -10, "normal": 0, "high": 10}
_RUNNING_PODS = 56
_NOMINEES = 6


class RandomCluster:
    """Creates nodes, storage and running pods through `plane`. `gates` are the feature gates that were turned on."""

    def __init__(self, dice: Dice, plane: ApiClient, gates: Container[str]) -> None:
        self._dice, self._plane = dice, plane
        # With the gate off no kubelet reports a resize, though the API server would keep the fields.
        self._has_resizing = dice.minor >= 33 or "InPlacePodVerticalScaling" in gates
        # Pods that may not preempt leave the cluster as it is, and keep their nominations.
        self._has_priorities = dice.minor >= 19
        # 1.23.6 panics when a pod that spreads meets a nominee in a domain that its affinity excludes.
        self._nominees_can_crash = self._has_priorities and dice.minor < 24
        self._add_basics()
        for name in NODES:
            plane.create(self._node(name))
        self._storage = RandomStorage(dice, plane)
        for number in range(_RUNNING_PODS):
            self._add_running_pod(f"running-{number}")
        for number in range(_NOMINEES * self._has_priorities):
            pod = self._occupant(f"nominee-{number}")
            pod["spec"]["priorityClassName"] = "normal" if self._nominees_can_crash else dice.one("normal", "high")
            plane.patch(plane.create(pod), {"status": {"nominatedNodeName": dice.choice(NODES)}}, "status")

    def question(self, name: str) -> Json:
        dice, storage = self._dice, self._storage
        pod = features.plain_pod(dice, name)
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
        chosen = dict.fromkeys(dice.choices(list(weights), list(weights.values()), k=dice.one(1, 1, 1, 2, 2, 3)))
        if features.sized in chosen:
            chosen.pop(features.zero_requests, None)
        for feature in chosen:
            feature(dice, pod)
        if dice.chance(0.5):
            features.tolerations(dice, pod)
        if self._has_priorities and dice.chance(0.5):
            pod["spec"]["priorityClassName"] = dice.choice(list(PRIORITIES))
        if self._nominees_can_crash and features.spread in chosen and pod["spec"].keys() & {"affinity", "nodeSelector"}:
            pod["spec"]["priorityClassName"] = "high"
        return pod

    def last_in_queue(self, name: str) -> Json:
        pod = features.plain_pod(self._dice, name)
        pod["spec"] |= {"priorityClassName": "low"} if self._has_priorities else {}
        return pod

    def _add_basics(self) -> None:
        create = self._plane.create
        for name, labels in NAMESPACES.items():
            create(manifest("v1", "Namespace", name, metadata={"labels": labels}))
        for name, value in PRIORITIES.items() if self._has_priorities else ():
            create(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy="Never"))
        api = "node.k8s.io/v1" if self._dice.minor >= 20 else "node.k8s.io/v1beta1"
        overhead = {"podFixed": {"cpu": "250m", "memory": "512Mi"}}
        create(manifest(api, "RuntimeClass", features.RUNTIME_CLASS, handler="sandbox", overhead=overhead))

    def _node(self, name: str) -> Json:
        dice = self._dice
        zone, region = dice.choice(ZONES), dice.one("north", "north", "south")
        stable, beta = {ZONE: zone, REGION: region}, {BETA_ZONE: zone, BETA_REGION: region}
        labels = {HOSTNAME: name} | dice.one(*[stable] * 4, *[stable | beta] * 3, beta, {})
        labels |= dice.maybe(0.8, rack=dice.one("r1", "r2", "r3", "r4", "")) | dice.maybe(
            0.7, disk=dice.one("ssd", "hdd")
        )
        labels |= dice.maybe(0.8, cores=dice.one("2", "4", "8", "016", "32", "many"))
        room = {"cpu": dice.cpu(1000 * dice.one(1, 3, 4, 6)), "memory": dice.memory(1024 * dice.one(2, 6, 8, 12))}
        room |= {"pods": str(dice.one(5, *[110] * 7)), "ephemeral-storage": f"{dice.one(1, 8, 20)}Gi"}
        room |= {GPU: str(dice.randint(0, 4))} if dice.chance(0.6) else {}
        room |= {HUGE_PAGES: f"{128 * dice.randint(0, 6)}Mi"} if dice.chance(0.6) else {}
        taints = [
            {"key": key, "effect": dice.one("NoSchedule", "NoExecute", "PreferNoSchedule")}
            | dice.maybe(0.7, value=dice.one("x", "y"))
            for key in features.TAINT_KEYS
            if dice.chance(0.1) or (name, key) == (NODES[0], features.TAINT_KEYS[0])
        ]
        spec = {"taints": taints, "unschedulable": name == NODES[1] or dice.chance(0.03)}
        status = {"allocatable": room, "capacity": room}
        return manifest("v1", "Node", name, metadata={"labels": labels}, spec=spec, status=status)

    def _occupant(self, name: str) -> Json:
        dice, storage = self._dice, self._storage
        pod = features.plain_pod(dice, name)
        for feature, probability in (
            (lambda dice, pod: features.sized(dice, pod, scale=3), 0.7),
            (features.host_ports, 0.3),
            (features.repels, 0.12),
            (features.inline_disk, 0.35),
            (storage.limited_claims, 0.2),
            (storage.exclusive_claim, 0.03),
        ):
            if dice.chance(probability):
                feature(dice, pod)
        return pod

    def _add_running_pod(self, name: str) -> None:
        """No kubelet turns it away, so some nodes end up overcommitted."""
        dice, plane = self._dice, self._plane
        pod = self._occupant(name)
        pod["spec"]["nodeName"] = dice.choice(NODES) if dice.chance(0.97) else "gone"
        pod = plane.create(pod)
        fate = dice.random()
        if fate < 0.12:
            plane.delete(pod, grace_seconds=3600)
        elif fate < 0.22:
            plane.patch(pod, {"status": {"phase": dice.one("Succeeded", "Failed")}}, "status")
        elif fate < 0.45 and self._has_resizing:
            plane.patch(pod, {"status": self._resizing(pod)}, "status")

    def _resizing(self, pod: Json) -> Json:
        """While resizing was alpha, only ordinary containers had it, and the scheduler read only one of two amounts."""
        dice, spec = self._dice, pod["spec"]
        is_alpha = dice.minor < 33

        def amounts() -> Json:
            return {"cpu": dice.cpu(250 * dice.randint(1, 6)), "memory": dice.memory(512 * dice.randint(1, 6))}

        def status_of(container: Json) -> Json:
            status = {"name": container["name"], "image": "app:1", "imageID": "", "ready": True, "restartCount": 0}
            status |= {"state": {"running": {}}, "allocatedResources": amounts()}
            if is_alpha:
                return status | {"resources": {"requests": status["allocatedResources"]}}
            return status | dice.maybe(0.9, resources={"requests": amounts()})

        state = dice.one("InProgress", "InProgress", "Deferred", "Infeasible")
        status = {"phase": "Running", "containerStatuses": list(map(status_of, spec["containers"]))}
        if is_alpha:
            return status | {"resize": state}
        condition = (
            {"type": "PodResizeInProgress"} if state == "InProgress" else {"type": "PodResizePending", "reason": state}
        )
        status["initContainerStatuses"] = list(map(status_of, spec.get("initContainers", ())))
        return status | {"conditions": [condition | {"status": "True"}]}
