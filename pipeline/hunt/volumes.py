"""Obstacles that have to do with volumes."""

from typing import Any

from pipeline.hunt.cluster_builder import ClusterBuilder, name_of
from pipeline.lab.generators import pods
from pipeline.lab.generators.rng import ZONES
from pipeline.lab.manifests import HOSTNAME, ZONE, Json, manifest

BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
DRIVER = "disk.example.com"
_STORAGE, _CLASS = "storage.k8s.io/v1", "standard"


def inline_disks(builder: ClusterBuilder) -> None:
    pods.inline_disk(builder.rng, builder.pod)
    for node in builder.nodes:
        builder.add_neighbour(node)["spec"]["volumes"] = list(builder.pod["spec"]["volumes"])


def exclusive_claim(builder: ClusterBuilder) -> None:
    if builder.rng.minor >= 27:
        claim = _bound_claim(builder, accessModes=["ReadWriteOncePod"])
        _mount(builder.pod, claim)
        _mount(builder.add_neighbour(), claim)


def volume_limits(builder: ClusterBuilder) -> None:
    rng = builder.rng
    _mount(builder.pod, _bound_claim(builder))
    for node in builder.nodes:
        _add_csi_node(builder, node, [{"name": DRIVER, "nodeID": name_of(node), "allocatable": {"count": 1}}])
        claim = _bound_claim(builder)
        if rng.chance(0.6):
            _mount(builder.add_neighbour(node), claim)
        else:
            source = {"persistentVolumeName": claim["spec"]["volumeName"]}
            spec = {"attacher": DRIVER, "nodeName": name_of(node), "source": source}
            builder.add(manifest(_STORAGE, "VolumeAttachment", builder.name("attachment"), spec=spec))


def missing_driver(builder: ClusterBuilder) -> None:
    if "VolumeLimitScaling" in builder.behaviour.gates:
        _mount(builder.pod, _bound_claim(builder))
        builder.add(manifest(_STORAGE, "CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": True}))
        for node in builder.nodes:
            if builder.rng.chance(0.7):
                _add_csi_node(builder, node, [])
            else:
                _add_csi_node(builder, node, [{"name": DRIVER, "nodeID": name_of(node)}], spare=1)


def zonal_volume(builder: ClusterBuilder) -> None:
    _mount(builder.pod, _bound_claim(builder, labels={ZONE: builder.rng.choice(ZONES)}))


def pinned_volume(builder: ClusterBuilder) -> None:
    _mount(builder.pod, _bound_claim(builder, nodeAffinity=_somewhere(builder)))


def unfinished_claim(builder: ClusterBuilder) -> None:
    """The claim or its volume may not exist yet, or the two may not be bound."""
    _add_class(builder, volumeBindingMode="Immediate")
    if builder.rng.chance(0.5):
        _mount(builder.pod, _bound_claim(builder, spare=0.5))
    else:
        _mount(builder.pod, builder.add(_claim(builder)))
        builder.add(_volume(builder))


def static_volumes(builder: ClusterBuilder) -> None:
    rng = builder.rng
    _add_class(builder, spare=0.15, provisioner="kubernetes.io/no-provisioner")
    _mount(builder.pod, builder.add(_claim(builder, **rng.maybe(0.3, selector={"matchLabels": {"speed": "fast"}}))))
    fields = rng.maybe(0.3, nodeAffinity=_somewhere(builder)) | rng.maybe(0.2, capacity={"storage": "1Gi"})
    fields |= rng.maybe(0.2, claimRef={"namespace": builder.namespace, "name": "another"})
    volume = builder.add(_volume(builder, **fields), spare=0.2)
    volume["status"] = {"phase": rng.one("Available", "Available", "Available", "Released")}


def provisioning(builder: ClusterBuilder) -> None:
    rng = builder.rng
    _mount(builder.pod, builder.add(_claim(builder)))
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": [rng.choice(ZONES)]}]}]
    if rng.chance(0.3) or rng.minor < 24:
        _add_class(builder, allowedTopologies=zones)
        return
    _add_class(builder)
    builder.add(manifest(_STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True}))
    size = rng.one("1Gi", "1Gi", "100Gi")
    fields: Json = {"storageClassName": _CLASS, "capacity": size, **rng.maybe(0.3, maximumVolumeSize=size)}
    fields["nodeTopology"] = rng.one({}, {"matchLabels": {ZONE: rng.choice(ZONES)}})
    builder.add(manifest(_STORAGE, "CSIStorageCapacity", "capacity", builder.namespace, **fields), spare=0.25)


def _add_class(builder: ClusterBuilder, spare: float = 0, **fields: Any) -> None:
    fields = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    builder.add(manifest(_STORAGE, "StorageClass", _CLASS, **fields), spare)


def _add_csi_node(builder: ClusterBuilder, node: Json, drivers: list[Json], spare: float = 0) -> None:
    builder.add(manifest(_STORAGE, "CSINode", name_of(node), spec={"drivers": drivers}), spare)


def _somewhere(builder: ClusterBuilder) -> Json:
    key, value = builder.rng.one((ZONE, builder.rng.choice(ZONES)), (HOSTNAME, name_of(builder.spare_node)))
    return {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}
    }


def _claim(builder: ClusterBuilder, **fields: Any) -> Json:
    spec = {"storageClassName": _CLASS, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", builder.name("claim"), builder.namespace, spec=spec | fields)


def _volume(builder: ClusterBuilder, labels: Json | None = None, **fields: Any) -> Json:
    name = builder.name("volume")
    spec = {"storageClassName": _CLASS, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}}
    spec |= {"csi": {"driver": DRIVER, "volumeHandle": name}}
    return manifest("v1", "PersistentVolume", name, metadata={"labels": labels or {}}, spec=spec | fields)


def _bound_claim(builder: ClusterBuilder, labels: Json | None = None, spare: float = 0, **fields: Any) -> Json:
    volume = _volume(builder, labels, **fields)
    claim = _claim(builder, volumeName=name_of(volume), accessModes=volume["spec"]["accessModes"])
    claim["metadata"]["annotations"] = dict(BOUND)
    volume["spec"]["claimRef"] = {"namespace": builder.namespace, "name": name_of(claim)}
    for each in (volume, claim):
        builder.add(each, spare)["status"] = {"phase": "Bound"}
    return claim


def _mount(pod: Json, claim: Json) -> None:
    pod["metadata"]["namespace"] = claim["metadata"]["namespace"]
    source = {"name": name_of(claim), "persistentVolumeClaim": {"claimName": name_of(claim)}}
    pod["spec"].setdefault("volumes", []).append(source)
