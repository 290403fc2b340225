"""PersistentVolumes."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import AMOUNTS, NODE_SELECTOR, VOLUME_TERMS
from streams.api.kind import Kind
from streams.api.record import Metadata, ObjectReference, Record
from streams.api.selection import Selection
from streams.api.storage.common import (
    CLASS_ANNOTATION,
    DISK_FIELDS,
    VOLUMES_UNJUDGED,
    Disk,
    VolumeStatus,
    VolumeTerms,
    size_of,
)
from streams.quantity import Quantity
from streams.selectors import NodeSelector

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


class Volume(Record, frozen=True):
    labels: dict[str, str]
    storage_class: str
    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str
    node_affinity: NodeSelector | None
    claim: str  # the key of the claim that it is reserved for
    claim_uid: str
    reserved_by_controller: bool
    is_available: bool
    terminating: bool
    driver: str
    handle: str
    disk: Disk | None


class _VolumeAffinity(Struct):
    required: NodeSelector | None = None


class _CSISource(Struct, rename="camel"):
    driver: str = ""
    volume_handle: str = ""


class _VolumeSpec(VolumeTerms, rename="camel"):
    capacity: dict[str, Quantity] | None = None
    node_affinity: _VolumeAffinity | None = None
    claim_ref: ObjectReference | None = None
    csi: _CSISource | None = None


class _Volume(Struct):
    metadata: Metadata
    spec: _VolumeSpec
    status: VolumeStatus = field(default_factory=VolumeStatus)


def _read(key: str, uid: str, raw: Raw) -> Volume:
    volume = msgspec.json.decode(raw, type=_Volume)
    metadata, spec = volume.metadata, volume.spec
    return Volume(
        key,
        uid,
        labels=metadata.labels or {},
        storage_class=spec.storage_class(metadata),
        size=size_of((spec.capacity or {}).get("storage")) or 0,
        access_modes=spec.access_modes or (),
        volume_mode=spec.volume_mode or "Filesystem",
        attributes_class=spec.volume_attributes_class_name or "",
        node_affinity=spec.node_affinity.required if spec.node_affinity else None,
        claim=spec.claim_ref.key if spec.claim_ref else "",
        claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
        reserved_by_controller=bool(metadata.annotation(_BOUND_BY_CONTROLLER)),
        is_available=volume.status.phase == "Available",
        terminating=metadata.deletion_timestamp is not None,
        driver=spec.csi.driver if spec.csi else "",
        handle=spec.csi.volume_handle if spec.csi else "",
        disk=spec.disk(),
    )


def _is_needed_for(volume: Volume, selection: Selection) -> bool:
    if volume.claim:
        return volume.claim in selection.claims
    affinity = volume.node_affinity
    return volume.storage_class in selection.awaited_classes and (
        affinity is None or any(affinity.matches(None, node.labels) for node in selection.nodes)
    )


PERSISTENT_VOLUME: Final = Kind(
    name="PersistentVolume",
    plural="persistentvolumes",
    record=Volume,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    blind_if_not_dumped=True,
    name_category="volume",
    fields={
        "spec": {
            **VOLUME_TERMS,
            **DISK_FIELDS,
            "capacity": AMOUNTS,
            "nodeAffinity": {"required": NODE_SELECTOR},
            "claimRef": {"namespace": "namespace", "name": "claim", "uid": "uid"},
            "csi": {"driver": "driver", "volumeHandle": "disk"},
        },
        "status": {"phase": "constant"},
    },
    annotations={_BOUND_BY_CONTROLLER: "flag", CLASS_ANNOTATION: "class"},
    constants="Available Released",
    is_needed_for=_is_needed_for,
    reproduced=True,
)
