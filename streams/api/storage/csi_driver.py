"""CSIDrivers: what a storage driver asks of the scheduler."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.kind import Kind
from streams.api.record import Record
from streams.api.storage.common import STORAGE_GROUP, VOLUMES_UNJUDGED


class CSIDriver(Record, frozen=True):
    reports_capacity: bool
    must_be_installed: bool


class _Spec(Struct, rename="camel"):
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None


class _CSIDriver(Struct):
    spec: _Spec = field(default_factory=_Spec)


def _read(key: str, uid: str, raw: Raw) -> CSIDriver:
    spec = msgspec.json.decode(raw, type=_CSIDriver).spec
    return CSIDriver(key, uid, bool(spec.storage_capacity), bool(spec.prevent_pod_scheduling_if_missing))


CSI_DRIVER: Final = Kind(
    name="CSIDriver",
    group=STORAGE_GROUP,
    plural="csidrivers",
    record=CSIDriver,
    read=_read,
    loss=VOLUMES_UNJUDGED,
    optional=False,
    name_category="driver",
    fields={"spec": {"storageCapacity": bool, "preventPodSchedulingIfMissing": bool}},
    is_needed_for=lambda _driver, selection: selection.has_volumes,
    reproduced=True,
)
