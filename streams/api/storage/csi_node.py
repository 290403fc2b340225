"""CSINodes: the storage drivers on a node, and how many volumes each can attach."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.kind import Kind
from streams.api.record import Metadata, Record
from streams.api.storage.common import STORAGE_GROUP, VOLUMES_UNJUDGED

_MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"


class CSINode(Record, frozen=True):
    limits: dict[str, int | None]  # by driver
    migrated_plugins: tuple[str, ...]


class _Allocatable(Struct):
    count: int | None = None


class _Driver(Struct):
    name: str
    allocatable: _Allocatable | None = None


class _Spec(Struct):
    drivers: list[_Driver] | None = None


class _CSINode(Struct):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)


def _read(key: str, uid: str, raw: Raw) -> CSINode:
    node = msgspec.json.decode(raw, type=_CSINode)
    limits = {
        driver.name: driver.allocatable.count if driver.allocatable else None for driver in node.spec.drivers or ()
    }
    return CSINode(key, uid, limits, tuple(filter(None, node.metadata.annotation(_MIGRATED).split(","))))


CSI_NODE: Final = Kind(
    name="CSINode",
    group=STORAGE_GROUP,
    plural="csinodes",
    record=CSINode,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    name_category="node",
    fields={"spec": {"drivers": [{"name": "driver", "nodeID": "node", "allocatable": {"count": int}}]}},
    annotations={_MIGRATED: "drivers"},
    is_needed_for=lambda node, selection: selection.has_volumes and node.key in selection.keys["Node"],
    reproduced=True,
)
