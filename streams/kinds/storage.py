"""Volumes, claims and the objects that say where they can be used."""

import msgspec
from msgspec import Raw, Struct, field

from streams.kinds.disks import Disk, DiskSources
from streams.kinds.record import Metadata, Record, controller_of
from streams.quantity import Quantity, parse_amount
from streams.selectors import LabelSelector, NodeSelector, Selector, to_selector

_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class Claim(Record, frozen=True):
    volume: str
    is_bound: bool
    storage_class: str
    selected_node: str
    size: int | None
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str
    selector: Selector | None
    is_lost: bool
    terminating: bool
    owner_uid: str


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


class StorageClass(Record, frozen=True):
    provisioner: str
    waits_for_consumer: bool
    allowed_topologies: tuple[Selector, ...]


class CSINode(Record, frozen=True):
    limits: dict[str, int | None]  # by driver
    migrated_plugins: tuple[str, ...]


class CSIDriver(Record, frozen=True):
    reports_capacity: bool
    must_be_installed: bool


class Capacity(Record, frozen=True):
    storage_class: str
    nodes: Selector | None
    largest_volume: int | None


class Attachment(Record, frozen=True):
    node: str
    driver: str
    volume: str


class _Status(Struct):
    phase: str = ""


class _VolumeTerms(DiskSources, rename="camel"):
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None


class _Requests(Struct):
    requests: dict[str, Quantity] | None = None


class _ClaimSpec(_VolumeTerms, rename="camel"):
    volume_name: str = ""
    resources: _Requests = field(default_factory=_Requests)
    selector: LabelSelector | None = None


class _Claim(Struct):
    metadata: Metadata
    spec: _ClaimSpec
    status: _Status = field(default_factory=_Status)


def _size(quantity: Quantity | None) -> int | None:
    return None if quantity is None else parse_amount("storage", quantity)


def read_claim(key: str, uid: str, raw: Raw) -> Claim:
    claim = msgspec.json.decode(raw, type=_Claim)
    metadata, spec = claim.metadata, claim.spec
    owner = controller_of(metadata.owner_references)
    return Claim(
        key,
        uid,
        volume=spec.volume_name,
        is_bound=bool(spec.volume_name) and "pv.kubernetes.io/bind-completed" in (metadata.annotations or {}),
        storage_class=metadata.annotation(_CLASS_ANNOTATION) or spec.storage_class_name or "",
        selected_node=metadata.annotation("volume.kubernetes.io/selected-node"),
        size=_size((spec.resources.requests or {}).get("storage")),
        access_modes=spec.access_modes or (),
        volume_mode=spec.volume_mode or "Filesystem",
        attributes_class=spec.volume_attributes_class_name or "",
        selector=to_selector(spec.selector),
        is_lost=claim.status.phase == "Lost",
        terminating=metadata.deletion_timestamp is not None,
        owner_uid=owner.uid if owner else "",
    )


class _Reference(Struct):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _VolumeAffinity(Struct):
    required: NodeSelector | None = None


class _CSISource(Struct, rename="camel"):
    driver: str = ""
    volume_handle: str = ""


class _VolumeSpec(_VolumeTerms, rename="camel"):
    capacity: dict[str, Quantity] | None = None
    node_affinity: _VolumeAffinity | None = None
    claim_ref: _Reference | None = None
    csi: _CSISource | None = None


class _Volume(Struct):
    metadata: Metadata
    spec: _VolumeSpec
    status: _Status = field(default_factory=_Status)


def read_volume(key: str, uid: str, raw: Raw) -> Volume:
    volume = msgspec.json.decode(raw, type=_Volume)
    metadata, spec = volume.metadata, volume.spec
    return Volume(
        key,
        uid,
        labels=metadata.labels or {},
        storage_class=metadata.annotation(_CLASS_ANNOTATION) or spec.storage_class_name or "",
        size=_size((spec.capacity or {}).get("storage")) or 0,
        access_modes=spec.access_modes or (),
        volume_mode=spec.volume_mode or "Filesystem",
        attributes_class=spec.volume_attributes_class_name or "",
        node_affinity=spec.node_affinity.required if spec.node_affinity else None,
        claim=f"{spec.claim_ref.namespace}/{spec.claim_ref.name}" if spec.claim_ref else "",
        claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
        reserved_by_controller=bool(metadata.annotation("pv.kubernetes.io/bound-by-controller")),
        is_available=volume.status.phase == "Available",
        terminating=metadata.deletion_timestamp is not None,
        driver=spec.csi.driver if spec.csi else "",
        handle=spec.csi.volume_handle if spec.csi else "",
        disk=spec.disk(),
    )


class _Topology(Struct, rename="camel"):
    match_label_expressions: Selector | None = None


class _StorageClass(Struct, rename="camel"):
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None


def read_storage_class(key: str, uid: str, raw: Raw) -> StorageClass:
    written = msgspec.json.decode(raw, type=_StorageClass)
    topologies = tuple(topology.match_label_expressions or () for topology in written.allowed_topologies or ())
    return StorageClass(
        key, uid, written.provisioner, written.volume_binding_mode == "WaitForFirstConsumer", topologies
    )


class _Allocatable(Struct):
    count: int | None = None


class _NodeDriver(Struct):
    name: str
    allocatable: _Allocatable | None = None


class _AttachmentSource(Struct, rename="camel"):
    persistent_volume_name: str | None = None


class _CSISpec(Struct, rename="camel"):
    """The specs of CSINode, CSIDriver and VolumeAttachment, which share no field."""

    drivers: list[_NodeDriver] | None = None
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None
    node_name: str = ""
    attacher: str = ""
    source: _AttachmentSource = field(default_factory=_AttachmentSource)


class _CSIObject(Struct):
    metadata: Metadata
    spec: _CSISpec = field(default_factory=_CSISpec)


def read_csi_node(key: str, uid: str, raw: Raw) -> CSINode:
    node = msgspec.json.decode(raw, type=_CSIObject)
    limits = {
        driver.name: driver.allocatable.count if driver.allocatable else None for driver in node.spec.drivers or ()
    }
    migrated = node.metadata.annotation("storage.alpha.kubernetes.io/migrated-plugins")
    return CSINode(key, uid, limits, tuple(filter(None, migrated.split(","))))


def read_csi_driver(key: str, uid: str, raw: Raw) -> CSIDriver:
    spec = msgspec.json.decode(raw, type=_CSIObject).spec
    return CSIDriver(key, uid, bool(spec.storage_capacity), bool(spec.prevent_pod_scheduling_if_missing))


def read_attachment(key: str, uid: str, raw: Raw) -> Attachment:
    spec = msgspec.json.decode(raw, type=_CSIObject).spec
    return Attachment(key, uid, spec.node_name, spec.attacher, spec.source.persistent_volume_name or "")


class _Capacity(Struct, rename="camel"):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def read_capacity(key: str, uid: str, raw: Raw) -> Capacity:
    written = msgspec.json.decode(raw, type=_Capacity)
    largest = written.capacity if written.maximum_volume_size is None else written.maximum_volume_size
    return Capacity(key, uid, written.storage_class_name, to_selector(written.node_topology), _size(largest))
