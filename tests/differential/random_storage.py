"""Classes, volumes, claims, capacities and attachments, in the states that the volume filters tell apart."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from pipeline.lab.client import ApiClient
from pipeline.lab.generators.rng import BETA_REGION, BETA_ZONE, NODES, REGION, ZONES, Rng
from pipeline.lab.manifests import HOSTNAME, ZONE, Json, manifest

NAMESPACE = "red"  # of every claim, so that pods share them
_STORAGE = "storage.k8s.io/v1"
_LIMITED, _CAPPED, _FREE, _EBS = "limited.example.com", "capped.example.com", "free.example.com", "ebs.csi.aws.com"
_BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def _reach(key: str, values: Sequence[str]) -> Json:
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
    return {"required": {"nodeSelectorTerms": [term]}}


class RandomStorage:
    """Creates its objects through `plane`, and has the pod features that use them."""

    def __init__(self, rng: Rng, plane: ApiClient) -> None:
        self._rng, self._plane, self._numbers = rng, plane, count()
        self._add_classes()
        self._add_drivers()
        self._limited = [self._bound_claim(_LIMITED) for _ in range(10)]
        self._limited += [self._claim("limited") for _ in range(2)]
        self._zonal = [self._bound_claim(_FREE, labels=self._zone_labels()) for _ in range(6)]
        self._pinned = [self._bound_claim(_FREE, nodeAffinity=self._somewhere()) for _ in range(3)]
        exclusive = ["ReadWriteOncePod" if rng.minor >= 27 else "ReadWriteOnce"]
        self._exclusive = [self._bound_claim(_FREE, accessModes=exclusive) for _ in range(3)]
        self._waiting = [self._claim(name) for name in ("zonal", "capped") for _ in range(3)]
        self._waiting += self._static_claims()
        self._broken = self._broken_claims()
        self._add_attachments()

    def limited_claims(self, rng: Rng, pod: Json) -> None:
        self._mount(pod, rng.some(self._limited, 3))

    def zonal_claims(self, rng: Rng, pod: Json) -> None:
        self._mount(pod, rng.some(self._zonal, rng.one(1, 1, 2)))

    def pinned_claim(self, rng: Rng, pod: Json) -> None:
        self._mount(pod, [rng.choice(self._pinned)])

    def exclusive_claim(self, rng: Rng, pod: Json) -> None:
        self._mount(pod, [rng.choice(self._exclusive)])

    def waiting_claims(self, rng: Rng, pod: Json) -> None:
        self._mount(pod, rng.some(self._waiting, rng.one(1, 2)))

    def broken_claim(self, rng: Rng, pod: Json) -> None:
        if rng.minor >= 21 and rng.chance(0.2):  # no controller makes its claim
            template = {"volumeClaimTemplate": {"spec": self._claim_spec("limited")}}
            pod["spec"].setdefault("volumes", []).append({"name": "scratch", "ephemeral": template})
        else:
            self._mount(pod, [rng.choice(self._broken)])

    @staticmethod
    def _mount(pod: Json, claims: Sequence[str]) -> None:
        pod["metadata"]["namespace"] = NAMESPACE
        volumes = pod["spec"].setdefault("volumes", [])
        volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]

    def _add_classes(self) -> None:
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self._rng.some(ZONES, 2)}]}]
        zones.append({"matchLabelExpressions": [{"key": "disk", "values": ["ssd"]}, {"key": "rack", "values": ["r1"]}]})
        classes: dict[str, Json] = {
            "limited": {"provisioner": _LIMITED},
            "capped": {"provisioner": _CAPPED},
            "zonal": {"provisioner": _FREE, "allowedTopologies": zones},
            "local": {"provisioner": "kubernetes.io/no-provisioner"},
            "immediate": {"provisioner": _FREE, "volumeBindingMode": "Immediate"},
        }
        for name, fields in classes.items():
            fields.setdefault("volumeBindingMode", "WaitForFirstConsumer")
            self._plane.create(manifest(_STORAGE, "StorageClass", name, **fields))

    def _add_drivers(self) -> None:
        rng, create = self._rng, self._plane.create
        create(manifest(_STORAGE, "CSIDriver", _CAPPED, spec={"storageCapacity": True}))
        without = 0 if rng.minor in (25, 26) else 2  # 1.25.3 panics at an inline disk on a node that has no CSINode
        for node in rng.sample(NODES, len(NODES) - without):
            drivers = [{"name": _LIMITED, "nodeID": node} | rng.maybe(0.9, allocatable={"count": rng.randint(1, 4)})]
            metadata = {}
            if rng.chance(0.3):
                drivers.append({"name": _EBS, "nodeID": node, "allocatable": {"count": rng.randint(0, 1)}})
                metadata = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}}
            create(manifest(_STORAGE, "CSINode", node, metadata=metadata, spec={"drivers": drivers}))
        api = _STORAGE if rng.minor >= 24 else f"{_STORAGE}beta1"
        for zone in ZONES if rng.minor >= 21 else ():
            fields: Json = {"storageClassName": "capped"}
            fields |= rng.maybe(0.9, nodeTopology={"matchLabels": {ZONE: zone}})
            fields |= rng.maybe(0.9, capacity=self._size()) | rng.maybe(0.4, maximumVolumeSize=self._size())
            create(manifest(api, "CSIStorageCapacity", f"capacity-{zone}", NAMESPACE, **fields))

    def _add_attachments(self) -> None:
        for number in range(8):
            source = {"persistentVolumeName": f"for-{self._rng.choice(self._limited)}"}
            spec = {"attacher": _LIMITED, "nodeName": self._rng.choice(NODES), "source": source}
            self._plane.create(manifest(_STORAGE, "VolumeAttachment", f"attachment-{number}", spec=spec))

    def _size(self) -> str:
        return self._rng.choice(("1Gi", "5G", "5Gi", "10Gi"))

    def _somewhere(self) -> Json:
        rng = self._rng
        return rng.choice((_reach(ZONE, rng.some(ZONES, 2)), _reach(HOSTNAME, rng.some(NODES, 4))))

    def _zone_labels(self) -> Json:
        rng = self._rng
        labels = {rng.one(ZONE, BETA_ZONE): "__".join(rng.some(ZONES, 2))}
        return labels | ({rng.one(REGION, BETA_REGION): "north"} if rng.chance(0.3) else {})

    def _claim_spec(self, storage_class: str, **fields: Any) -> Json:
        size = {"requests": {"storage": self._size()}}
        return {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": size} | fields

    def _claim(
        self, storage_class: str, name: str | None = None, annotations: Json | None = None, **fields: Any
    ) -> str:
        name = name or f"{storage_class}-{next(self._numbers)}"
        spec, metadata = self._claim_spec(storage_class, **fields), {"annotations": annotations}
        self._plane.create(manifest("v1", "PersistentVolumeClaim", name, NAMESPACE, metadata=metadata, spec=spec))
        return name

    def _volume(
        self, name: str, storage_class: str, driver: str, phase: str, labels: Json | None = None, **fields: Any
    ) -> None:
        spec = {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}}
        spec |= {"csi": {"driver": driver, "volumeHandle": name}} | fields
        volume = self._plane.create(manifest("v1", "PersistentVolume", name, metadata={"labels": labels}, spec=spec))
        self._plane.patch(volume, {"status": {"phase": phase}}, "status")

    def _bound_claim(self, driver: str, labels: Json | None = None, **fields: Any) -> str:
        name = f"bound-{next(self._numbers)}"
        modes = {"accessModes": fields.get("accessModes", ["ReadWriteOnce"])}
        self._claim("immediate", name, _BOUND, volumeName=f"for-{name}", **modes)
        self._volume(f"for-{name}", "immediate", driver, "Bound", labels, claimRef=_reference(name), **fields)
        self._set_phase(name, "Bound")
        return name

    def _set_phase(self, claim: str, phase: str) -> None:
        self._plane.patch(_claim_path(claim), {"status": {"phase": phase}}, "status")

    def _static_claims(self) -> list[str]:
        rng = self._rng

        def traits() -> Json:
            return rng.maybe(0.15, volumeMode="Block") | rng.maybe(0.15, accessModes=["ReadWriteMany"])

        fast = {"matchLabels": {"speed": "fast"}}
        claims = [self._claim("local", **traits(), **rng.maybe(0.2, selector=fast)) for _ in range(6)]
        for number in range(10):
            fields = {"capacity": {"storage": self._size()}, "nodeAffinity": self._somewhere()} | traits()
            fields |= {"claimRef": _reference(claims[0])} if number == 0 else {}
            storage_class, phase = rng.one(*["local"] * 5, "zonal"), rng.one(*["Available"] * 6, "Released")
            self._volume(f"static-{number}", storage_class, _FREE, phase, rng.maybe(0.5, speed="fast"), **fields)
        return claims

    def _broken_claims(self) -> list[str]:
        lost, terminating = self._bound_claim(_FREE), self._bound_claim(_FREE)
        self._set_phase(lost, "Lost")
        self._plane.delete(_claim_path(terminating))  # its finalizer keeps it
        orphan = self._claim("immediate", None, _BOUND, volumeName="gone")
        half_bound = self._claim("local", volumeName="static-1")
        return [
            "missing",
            lost,
            terminating,
            orphan,
            half_bound,
            self._claim("immediate"),
            self._claim("no-such-class"),
        ]


def _reference(claim: str) -> Json:
    return {"namespace": NAMESPACE, "name": claim}


def _claim_path(name: str) -> str:
    return f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{name}"
