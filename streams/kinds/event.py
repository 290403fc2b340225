"""The Events that tell of scheduling. They are logged, and the state does not hold them."""

from typing import Final

from msgspec import Raw, Struct
from msgspec.json import Decoder

from streams.kinds.fields import Fields
from streams.kinds.kind import Kind
from streams.kinds.record import ObjectReference, Record
from streams.timestamps import parse_time

KEPT_REASONS: Final = frozenset({"FailedScheduling", "Scheduled", "Preempted", "FailedCreate"})


class FailedAttempt(Struct, frozen=True):
    pod: str
    pod_uid: str
    message: str
    time: int  # by the scheduler's clock


class Refusal(Struct, frozen=True):
    """A controller could not create a pod."""

    controller: str  # Kind/namespace/name
    message: str
    first: int
    last: int


class _Series(Struct, rename="camel", gc=False):
    last_observed_time: str | None = None


class _Event(Struct, rename="camel", gc=False):
    """Both core v1 and events.k8s.io."""

    reason: str = ""
    involved_object: ObjectReference | None = None
    regarding: ObjectReference | None = None
    message: str = ""
    note: str = ""
    series: _Series | None = None
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    event_time: str | None = None

    @property
    def subject(self) -> ObjectReference | None:
        return self.involved_object or self.regarding

    @property
    def stamp(self) -> str | None:
        """Of its latest occurrence."""
        return (self.series and self.series.last_observed_time) or self.last_timestamp or self.event_time


_decode_event = Decoder(_Event).decode


def subject_of(raw: Raw) -> str | None:
    """The key of the object that an Event is about."""
    subject = _decode_event(raw).subject
    return subject.key if subject else None


def read_scheduled(raw: Raw) -> ObjectReference | None:
    """The pod that the Event says was bound."""
    event = _decode_event(raw)
    return event.involved_object or event.regarding if event.reason == "Scheduled" else None


def read_failed_attempt(raw: Raw) -> FailedAttempt | None:
    event = _decode_event(raw)
    pod, stamp = event.subject, event.stamp
    if event.reason != "FailedScheduling" or not pod or not stamp:
        return None
    return FailedAttempt(pod.key, pod.uid, event.message or event.note, parse_time(stamp))


def read_refusal(raw: Raw) -> Refusal | None:
    event = _decode_event(raw)
    controller, stamp = event.subject, event.stamp
    if event.reason != "FailedCreate" or not controller or not stamp:
        return None
    first = parse_time(event.first_timestamp or event.event_time or stamp)
    return Refusal(f"{controller.kind}/{controller.key}", event.message or event.note, first, parse_time(stamp))


# A selector has no "or" for the reasons that are kept, so it leaves out the commonest of the others.
_ROUTINE_REASONS = ("SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet", "Completed", "SawCompletedJob")
_POD_REFERENCE: Fields = {"kind": "constant", "namespace": "namespace", "name": "pod", "uid": "uid"}

EVENT: Final[Kind[Record]] = Kind(
    name="Event",
    other_groups=("events.k8s.io",),
    plural="events",
    namespaced=True,
    bears_on_fit=False,
    loss="the scheduler's repeated attempts go unseen",
    field_selector=",".join(("source!=kubelet", *(f"reason!={reason}" for reason in _ROUTINE_REASONS))),
    bookmarks=False,
    optional=False,
    name_sort="event",
    fields={
        "reason": "constant",
        "involvedObject": _POD_REFERENCE,
        "regarding": _POD_REFERENCE,
        "message": "message",
        "note": "message",
        "count": int,
        "series": {"count": int, "lastObservedTime": "time"},
        "lastTimestamp": "time",
        "eventTime": "time",
    },
    constants=" ".join(KEPT_REASONS),
)
