"""What pods, claims and volumes have in common, such as the disks that they name by an in-tree volume type."""

from typing import Final

from msgspec import Struct

from streams.api.fields import Fields
from streams.api.record import Metadata
from streams.quantity import Quantity, parse_amount

STORAGE_GROUP: Final = "storage.k8s.io"
VOLUMES_UNJUDGED: Final = "pods with volume claims cannot be judged"
CLASS_ANNOTATION: Final = "volume.beta.kubernetes.io/storage-class"


class Disk(Struct, frozen=True, gc=False, array_like=True):
    type: str  # the volume's field, such as "gcePersistentDisk"
    id: str
    read_only: bool = False
    monitors: tuple[str, ...] = ()


class _Source(Struct, rename={"read_only": "readOnly", "pd": "pdName", "id": "volumeID", "disk": "diskName"}):
    read_only: bool = False
    pd: str = ""
    id: str = ""
    disk: str = ""
    iqn: str = ""
    pool: str = "rbd"
    image: str = ""
    monitors: tuple[str, ...] = ()


class DiskSources(Struct, rename="camel", gc=False):
    gce_persistent_disk: _Source | None = None
    aws_elastic_block_store: _Source | None = None
    azure_disk: _Source | None = None
    cinder: _Source | None = None
    portworx_volume: _Source | None = None
    iscsi: _Source | None = None
    rbd: _Source | None = None

    def disk(self) -> Disk | None:
        if source := self.gce_persistent_disk:
            return Disk("gcePersistentDisk", source.pd, source.read_only)
        if source := self.aws_elastic_block_store:
            return Disk("awsElasticBlockStore", source.id, source.read_only)
        if source := self.azure_disk:
            return Disk("azureDisk", source.disk, source.read_only)
        if source := self.cinder:
            return Disk("cinder", source.id, source.read_only)
        if source := self.portworx_volume:
            return Disk("portworxVolume", source.id, source.read_only)
        if source := self.iscsi:
            return Disk("iscsi", source.iqn, source.read_only)
        if source := self.rbd:
            return Disk("rbd", f"{source.pool}/{source.image}", source.read_only, source.monitors)
        return None


_SOURCE_FIELDS: Fields = {
    **dict.fromkeys(("pdName", "volumeID", "diskName", "iqn", "pool", "image"), "disk"),
    "monitors": ["address"],
    "readOnly": bool,
}
DISK_FIELDS: Final[Fields] = dict.fromkeys(DiskSources.__struct_encode_fields__, _SOURCE_FIELDS)


class VolumeTerms(DiskSources, rename="camel"):
    """The part of its spec on which a claim and a volume must agree."""

    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None

    def storage_class(self, metadata: Metadata) -> str:
        return metadata.annotation(CLASS_ANNOTATION) or self.storage_class_name or ""


class VolumeStatus(Struct):
    phase: str = ""


def size_of(quantity: Quantity | None) -> int | None:
    return None if quantity is None else parse_amount("storage", quantity)
