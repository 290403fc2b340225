"""CSIStorageCapacities: how large a volume of a class can be made near some nodes."""

from typing import Final

import msgspec
from msgspec import Raw, Struct

from streams.api.fields import LABEL_SELECTOR
from streams.api.kind import Kind
from streams.api.record import Record
from streams.api.selection import Selection
from streams.api.storage.common import STORAGE_GROUP, VOLUMES_UNJUDGED, size_of
from streams.quantity import Quantity
from streams.selectors import LabelSelector, Selector, matches, to_selector


class Capacity(Record, frozen=True):
    storage_class: str
    nodes: Selector | None
    largest_volume: int | None
    available: int | None = None

    fields_ignored_by_filters = ("available",)


class _Capacity(Struct, rename="camel"):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def _read(key: str, uid: str, raw: Raw) -> Capacity:
    written = msgspec.json.decode(raw, type=_Capacity)
    largest = written.capacity if written.maximum_volume_size is None else written.maximum_volume_size
    nodes = to_selector(written.node_topology)
    return Capacity(key, uid, written.storage_class_name, nodes, size_of(largest), size_of(written.capacity))


def _is_needed_for(capacity: Capacity, selection: Selection) -> bool:
    is_awaited = capacity.storage_class in selection.awaited_classes
    return is_awaited and any(matches(capacity.nodes, node.labels) for node in selection.nodes)


CSI_STORAGE_CAPACITY: Final = Kind(
    name="CSIStorageCapacity",
    group=STORAGE_GROUP,
    plural="csistoragecapacities",
    namespaced=True,
    versions={"v1": (1, 24), "v1beta1": (1, 21), "v1alpha1": (1, 19)},
    record=Capacity,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    name_category="capacity",
    fields={
        "storageClassName": "class",
        "nodeTopology": LABEL_SELECTOR,
        "capacity": "quantity",
        "maximumVolumeSize": "quantity",
    },
    is_needed_for=_is_needed_for,
    reproduced=True,
)
