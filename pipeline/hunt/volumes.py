"""Obstacles that have to do with volumes."""

from typing import Any

from pipeline.hunt.sketch import Sketch, name_of
from pipeline.lab.generators import pods
from pipeline.lab.generators.dice import ZONES
from pipeline.lab.manifests import HOSTNAME, ZONE, Json, manifest

BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
DRIVER = "disk.example.com"
_STORAGE, _CLASS = "storage.k8s.io/v1", "standard"


def inline_disks(sketch: Sketch) -> None:
    pods.inline_disk(sketch.dice, sketch.pod)
    for node in sketch.nodes:
        sketch.add_neighbour(node)["spec"]["volumes"] = list(sketch.pod["spec"]["volumes"])


def exclusive_claim(sketch: Sketch) -> None:
    if sketch.dice.minor >= 27:
        claim = _bound_claim(sketch, accessModes=["ReadWriteOncePod"])
        _mount(sketch.pod, claim)
        _mount(sketch.add_neighbour(), claim)


def volume_limits(sketch: Sketch) -> None:
    dice = sketch.dice
    _mount(sketch.pod, _bound_claim(sketch))
    for node in sketch.nodes:
        _add_csi_node(sketch, node, [{"name": DRIVER, "nodeID": name_of(node), "allocatable": {"count": 1}}])
        claim = _bound_claim(sketch)
        if dice.chance(0.6):
            _mount(sketch.add_neighbour(node), claim)
        else:
            source = {"persistentVolumeName": claim["spec"]["volumeName"]}
            spec = {"attacher": DRIVER, "nodeName": name_of(node), "source": source}
            sketch.add(manifest(_STORAGE, "VolumeAttachment", sketch.name("attachment"), spec=spec))


def missing_driver(sketch: Sketch) -> None:
    if "VolumeLimitScaling" in sketch.behaviour.gates:
        _mount(sketch.pod, _bound_claim(sketch))
        sketch.add(manifest(_STORAGE, "CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": True}))
        for node in sketch.nodes:
            if sketch.dice.chance(0.7):
                _add_csi_node(sketch, node, [])
            else:
                _add_csi_node(sketch, node, [{"name": DRIVER, "nodeID": name_of(node)}], spare=1)


def zonal_volume(sketch: Sketch) -> None:
    _mount(sketch.pod, _bound_claim(sketch, labels={ZONE: sketch.dice.choice(ZONES)}))


def pinned_volume(sketch: Sketch) -> None:
    _mount(sketch.pod, _bound_claim(sketch, nodeAffinity=_somewhere(sketch)))


def unfinished_claim(sketch: Sketch) -> None:
    """The claim or its volume may not exist yet, or the two may not be bound."""
    _add_class(sketch, volumeBindingMode="Immediate")
    if sketch.dice.chance(0.5):
        _mount(sketch.pod, _bound_claim(sketch, spare=0.5))
    else:
        _mount(sketch.pod, sketch.add(_claim(sketch)))
        sketch.add(_volume(sketch))


def static_volumes(sketch: Sketch) -> None:
    dice = sketch.dice
    _add_class(sketch, spare=0.15, provisioner="kubernetes.io/no-provisioner")
    _mount(sketch.pod, sketch.add(_claim(sketch, **dice.maybe(0.3, selector={"matchLabels": {"speed": "fast"}}))))
    fields = dice.maybe(0.3, nodeAffinity=_somewhere(sketch)) | dice.maybe(0.2, capacity={"storage": "1Gi"})
    fields |= dice.maybe(0.2, claimRef={"namespace": sketch.namespace, "name": "another"})
    volume = sketch.add(_volume(sketch, **fields), spare=0.2)
    volume["status"] = {"phase": dice.one("Available", "Available", "Available", "Released")}


def provisioning(sketch: Sketch) -> None:
    dice = sketch.dice
    _mount(sketch.pod, sketch.add(_claim(sketch)))
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": [dice.choice(ZONES)]}]}]
    if dice.chance(0.3) or dice.minor < 24:
        _add_class(sketch, allowedTopologies=zones)
        return
    _add_class(sketch)
    sketch.add(manifest(_STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True}))
    size = dice.one("1Gi", "1Gi", "100Gi")
    fields: Json = {"storageClassName": _CLASS, "capacity": size, **dice.maybe(0.3, maximumVolumeSize=size)}
    fields["nodeTopology"] = dice.one({}, {"matchLabels": {ZONE: dice.choice(ZONES)}})
    sketch.add(manifest(_STORAGE, "CSIStorageCapacity", "capacity", sketch.namespace, **fields), spare=0.25)


def _add_class(sketch: Sketch, spare: float = 0, **fields: Any) -> None:
    fields = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    sketch.add(manifest(_STORAGE, "StorageClass", _CLASS, **fields), spare)


def _add_csi_node(sketch: Sketch, node: Json, drivers: list[Json], spare: float = 0) -> None:
    sketch.add(manifest(_STORAGE, "CSINode", name_of(node), spec={"drivers": drivers}), spare)


def _somewhere(sketch: Sketch) -> Json:
    key, value = sketch.dice.one((ZONE, sketch.dice.choice(ZONES)), (HOSTNAME, name_of(sketch.spare_node)))
    return {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}
    }


def _claim(sketch: Sketch, **fields: Any) -> Json:
    spec = {"storageClassName": _CLASS, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", sketch.name("claim"), sketch.namespace, spec=spec | fields)


def _volume(sketch: Sketch, labels: Json | None = None, **fields: Any) -> Json:
    name = sketch.name("volume")
    spec = {"storageClassName": _CLASS, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}}
    spec |= {"csi": {"driver": DRIVER, "volumeHandle": name}}
    return manifest("v1", "PersistentVolume", name, metadata={"labels": labels or {}}, spec=spec | fields)


def _bound_claim(sketch: Sketch, labels: Json | None = None, spare: float = 0, **fields: Any) -> Json:
    volume = _volume(sketch, labels, **fields)
    claim = _claim(sketch, volumeName=name_of(volume), accessModes=volume["spec"]["accessModes"])
    claim["metadata"]["annotations"] = dict(BOUND)
    volume["spec"]["claimRef"] = {"namespace": sketch.namespace, "name": name_of(claim)}
    for each in (volume, claim):
        sketch.add(each, spare)["status"] = {"phase": "Bound"}
    return claim


def _mount(pod: Json, claim: Json) -> None:
    pod["metadata"]["namespace"] = claim["metadata"]["namespace"]
    source = {"name": name_of(claim), "persistentVolumeClaim": {"claimName": name_of(claim)}}
    pod["spec"].setdefault("volumes", []).append(source)
