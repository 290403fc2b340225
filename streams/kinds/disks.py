"""Disks that are named in a pod or a PersistentVolume by one of the in-tree volume types."""

from msgspec import Struct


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
        if source := self.iscsi:
            return Disk("iscsi", source.iqn, source.read_only)
        if source := self.rbd:
            return Disk("rbd", f"{source.pool}/{source.image}", source.read_only, source.monitors)
        return None
