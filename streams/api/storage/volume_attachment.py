"""VolumeAttachments, which count toward a node's limit even after their pod has gone."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.kind import Kind
from streams.api.record import Record
from streams.api.storage.common import STORAGE_GROUP, VOLUMES_UNJUDGED


class Attachment(Record, frozen=True):
    node: str
    driver: str
    volume: str


class _Source(Struct, rename="camel"):
    persistent_volume_name: str | None = None


class _Spec(Struct, rename="camel"):
    node_name: str = ""
    attacher: str = ""
    source: _Source = field(default_factory=_Source)


class _Attachment(Struct):
    spec: _Spec = field(default_factory=_Spec)


def _read(key: str, uid: str, raw: Raw) -> Attachment:
    spec = msgspec.json.decode(raw, type=_Attachment).spec
    return Attachment(key, uid, spec.node_name, spec.attacher, spec.source.persistent_volume_name or "")


VOLUME_ATTACHMENT: Final = Kind(
    name="VolumeAttachment",
    group=STORAGE_GROUP,
    plural="volumeattachments",
    record=Attachment,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    name_category="attachment",
    fields={"spec": {"nodeName": "node", "attacher": "driver", "source": {"persistentVolumeName": "volume"}}},
    refers_to=lambda attachment: [("PersistentVolume", attachment.volume)],
    is_needed_for=lambda attachment, selection: selection.has_volumes and attachment.node in selection.keys["Node"],
    reproduced=True,
)
