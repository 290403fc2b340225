"""StorageClasses, which say when and where a claim's volume is made."""

from typing import Final

import msgspec
from msgspec import Raw, Struct

from streams.api.fields import REQUIREMENTS
from streams.api.kind import Kind
from streams.api.record import Metadata, Record
from streams.api.storage.common import STORAGE_GROUP, VOLUMES_UNJUDGED
from streams.selectors import Selector

_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


class StorageClass(Record, frozen=True):
    provisioner: str
    waits_for_consumer: bool
    allowed_topologies: tuple[Selector, ...]
    is_default: bool = False


class _Topology(Struct, rename="camel"):
    match_label_expressions: Selector | None = None


class _StorageClass(Struct, rename="camel"):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None


def _read(key: str, uid: str, raw: Raw) -> StorageClass:
    written = msgspec.json.decode(raw, type=_StorageClass)
    topologies = tuple(topology.match_label_expressions or () for topology in written.allowed_topologies or ())
    waits_for_consumer = written.volume_binding_mode == "WaitForFirstConsumer"
    is_default = written.metadata.annotation(_IS_DEFAULT) == "true"
    return StorageClass(key, uid, written.provisioner, waits_for_consumer, topologies, is_default)


STORAGE_CLASS: Final = Kind(
    name="StorageClass",
    group=STORAGE_GROUP,
    plural="storageclasses",
    record=StorageClass,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    blind_if_not_dumped=True,
    name_category="class",
    fields={
        "provisioner": "driver",
        "volumeBindingMode": "constant",
        "allowedTopologies": [{"matchLabelExpressions": REQUIREMENTS}],
    },
    annotations={_IS_DEFAULT: "flag"},
    constants="Immediate WaitForFirstConsumer",
    is_needed_for=lambda _class, selection: selection.has_volumes,
    reproduced=True,
)
