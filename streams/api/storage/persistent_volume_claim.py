"""PersistentVolumeClaims."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import LABEL_SELECTOR, REQUESTS, VOLUME_TERMS
from streams.api.kind import Kind
from streams.api.record import Metadata, Record, controller_of
from streams.api.storage.common import CLASS_ANNOTATION, VOLUMES_UNJUDGED, VolumeStatus, VolumeTerms, size_of
from streams.quantity import Quantity
from streams.selectors import LabelSelector, Selector, to_selector

_BOUND = "pv.kubernetes.io/bind-completed"
SELECTED_NODE: Final = "volume.kubernetes.io/selected-node"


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
    refuses_default_class: bool = False  # its class is "", and not just left out
    created: str = ""


class _Requests(Struct):
    requests: dict[str, Quantity] | None = None


class _ClaimSpec(VolumeTerms, rename="camel"):
    volume_name: str = ""
    resources: _Requests = field(default_factory=_Requests)
    selector: LabelSelector | None = None


class _Claim(Struct):
    metadata: Metadata
    spec: _ClaimSpec
    status: VolumeStatus = field(default_factory=VolumeStatus)


def _read(key: str, uid: str, raw: Raw) -> Claim:
    claim = msgspec.json.decode(raw, type=_Claim)
    metadata, spec = claim.metadata, claim.spec
    owner = controller_of(metadata.owner_references)
    return Claim(
        key,
        uid,
        volume=spec.volume_name,
        is_bound=bool(spec.volume_name) and _BOUND in (metadata.annotations or {}),
        storage_class=spec.storage_class(metadata),
        selected_node=metadata.annotation(SELECTED_NODE),
        size=size_of((spec.resources.requests or {}).get("storage")),
        access_modes=spec.access_modes or (),
        volume_mode=spec.volume_mode or "Filesystem",
        attributes_class=spec.volume_attributes_class_name or "",
        selector=to_selector(spec.selector),
        is_lost=claim.status.phase == "Lost",
        terminating=metadata.deletion_timestamp is not None,
        owner_uid=owner.uid if owner else "",
        refuses_default_class=spec.storage_class_name == "",
        created=metadata.creation_timestamp or "",
    )


PERSISTENT_VOLUME_CLAIM: Final = Kind(
    name="PersistentVolumeClaim",
    plural="persistentvolumeclaims",
    namespaced=True,
    record=Claim,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    blind_if_not_dumped=True,
    name_category="claim",
    fields={
        "spec": VOLUME_TERMS | {"volumeName": "volume", "resources": REQUESTS, "selector": LABEL_SELECTOR},
        "status": {"phase": "constant"},
    },
    annotations={
        _BOUND: "flag",
        "pv.kubernetes.io/bound-by-controller": "flag",
        CLASS_ANNOTATION: "class",
        SELECTED_NODE: "node",
    },
    constants="ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod Filesystem Block Bound Lost",
    refers_to=lambda claim: [("PersistentVolume", claim.volume)],
    is_needed_for=lambda claim, selection: claim.key in selection.claims,
    reproduced=True,
)
