"""The scheduler's Lease, whose renewals show that it is alive."""

from typing import Final

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.kind import Kind
from streams.api.record import Record


class Lease(Record, frozen=True):
    holder: str  # empty once a leader has stepped down
    duration_seconds: int
    renewed: str
    acquired: str


class _Spec(Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    renew_time: str | None = None
    acquire_time: str | None = None


class _Lease(Struct):
    spec: _Spec = field(default_factory=_Spec)


_decode = Decoder(_Lease).decode


def _read(key: str, uid: str, raw: Raw) -> Lease:
    spec = _decode(raw).spec
    holder, duration = spec.holder_identity or "", spec.lease_duration_seconds or 0
    return Lease(key, uid, holder, duration, spec.renew_time or "", spec.acquire_time or "")


LEASE: Final = Kind(
    name="Lease",
    group="coordination.k8s.io",
    plural="leases",
    namespaced=True,
    record=Lease,
    read=_read,
    affects_fit=False,
    loss="a scheduler outage is neither reported nor ruled out",
    optional=False,
    name_category="lease",
    fields={
        "spec": {"holderIdentity": "user", "leaseDurationSeconds": int, "renewTime": "time", "acquireTime": "time"}
    },
    is_needed_for=lambda _lease, _selection: True,
)
