"""What the scheduler itself writes: its Lease, and the Events that tell of failed attempts."""

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.kinds.record import Record
from streams.timestamps import parse_time


class Lease(Record, frozen=True):
    holder: str  # empty once a leader has stepped down
    duration_seconds: int
    renewed: str
    acquired: str


class FailedAttempt(Struct, frozen=True):
    pod: str
    pod_uid: str
    message: str
    time: int  # by the scheduler's clock


class _LeaseSpec(Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    renew_time: str | None = None
    acquire_time: str | None = None


class _Lease(Struct):
    spec: _LeaseSpec = field(default_factory=_LeaseSpec)


class _Reference(Struct, gc=False):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Series(Struct, rename="camel", gc=False):
    last_observed_time: str | None = None


class _Event(Struct, rename="camel", gc=False):
    """Both core v1 and events.k8s.io."""

    reason: str = ""
    involved_object: _Reference | None = None
    regarding: _Reference | None = None
    message: str = ""
    note: str = ""
    series: _Series | None = None
    last_timestamp: str | None = None
    event_time: str | None = None


_decode_lease = Decoder(_Lease).decode
_decode_event = Decoder(_Event).decode


def read_lease(key: str, uid: str, raw: Raw) -> Lease:
    spec = _decode_lease(raw).spec
    holder, duration = spec.holder_identity or "", spec.lease_duration_seconds or 0
    return Lease(key, uid, holder, duration, spec.renew_time or "", spec.acquire_time or "")


def read_failed_attempt(raw: Raw) -> FailedAttempt | None:
    event = _decode_event(raw)
    pod = event.involved_object or event.regarding
    stamp = (event.series and event.series.last_observed_time) or event.last_timestamp or event.event_time
    if event.reason != "FailedScheduling" or not pod or not stamp:
        return None
    return FailedAttempt(f"{pod.namespace}/{pod.name}", pod.uid, event.message or event.note, parse_time(stamp))
