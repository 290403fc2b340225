"""The Events that tell of scheduling. They are logged, and the cluster does not hold them."""

import re
from collections import deque
from typing import Final, Literal

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import Fields
from streams.api.kind import Kind
from streams.api.record import ObjectReference, Record
from streams.timestamps import parse_time

_AUTOSCALER_REASONS = ("TriggeredScaleUp", "NotTriggerScaleUp", "Nominated")
_EVICTION_REASONS = ("TaintManagerEviction", "DeviceTaintManagerEviction", "ScaleDown", "Evicted", "Descheduled")
_KEPT_REASONS = frozenset(
    {"FailedScheduling", "Scheduled", "Preempted", "FailedCreate", *_AUTOSCALER_REASONS, *_EVICTION_REASONS}
)
_DESCHEDULED = "Descheduled"  # a newer descheduler has this as the action, and its strategy as the reason
_NODE_OF_VICTIM = re.compile(r" on node (\S+)")


class AttemptReport(Struct, frozen=True):
    """An Event that says that a pod was rejected or bound."""

    pod: ObjectReference
    is_bound: bool
    message: str
    time: int | None  # by the reporter's clock
    reporter: str
    occurrence: int  # rises when the Event is written again for a further attempt

    def is_from(self, scheduler: str) -> bool:
        """Return whether that scheduler wrote it. Autoscalers use FailedScheduling too, for a node they cannot make."""
        return self.reporter in ("", scheduler)


class FailedCreate(Struct, frozen=True):
    """A controller could not create a pod."""

    controller: str  # Kind/namespace/name
    message: str
    first: int
    last: int


class Notice(Struct, frozen=True):
    """What an Event says is being done to a pod, or for it. In a "scale-up", an autoscaler adds a node for the pod."""

    topic: Literal["preempted", "evicted", "scale-up"]
    pod: ObjectReference
    time: int | None  # by the reporter's clock
    reporter: str
    message: str
    preemptor: ObjectReference | None = None  # a pod, or a group of pods
    node: str = ""  # the victim's


class _Source(Struct, gc=False):
    component: str = ""


class _Series(Struct, rename="camel", gc=False):
    count: int | None = None
    last_observed_time: str | None = None


class _Event(Struct, rename="camel", gc=False):
    """An Event as core v1 or events.k8s.io writes it."""

    reason: str = ""
    action: str = ""
    source: _Source = field(default_factory=_Source)
    reporting_component: str = ""
    reporting_controller: str = ""
    related: ObjectReference | None = None
    involved_object: ObjectReference | None = None
    regarding: ObjectReference | None = None
    message: str = ""
    note: str = ""
    count: int | None = None
    series: _Series | None = None
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    event_time: str | None = None

    @property
    def subject(self) -> ObjectReference | None:
        return self.involved_object or self.regarding

    @property
    def reporter(self) -> str:
        return self.reporting_component or self.reporting_controller or self.source.component

    @property
    def stamp(self) -> str | None:
        """What tells its latest occurrence from the earlier ones."""
        return (self.series and self.series.last_observed_time) or self.last_timestamp or self.event_time


_decode = Decoder(_Event).decode
_last_decoded: deque[tuple[Raw, _Event]] = deque(maxlen=1)


def _decode_event(raw: Raw) -> _Event:
    """Decode an Event once for all the readers below, which are tried one after the other."""
    if not (_last_decoded and _last_decoded[0][0] is raw):
        _last_decoded.append((raw, _decode(raw)))
    return _last_decoded[0][1]


def is_kept(reason: str | None, action: str | None) -> bool:
    return reason in _KEPT_REASONS or action == _DESCHEDULED


def pods_named(raw: Raw) -> list[str]:
    """Return the keys of the object that an Event is about, and of a victim's preemptor."""
    event = _decode_event(raw)
    return [pod.key for pod in (event.subject, event.related) if pod]


def read_attempt(raw: Raw) -> AttemptReport | None:
    event = _decode_event(raw)
    pod, stamp = event.subject, event.stamp
    if event.reason not in ("Scheduled", "FailedScheduling") or not pod:
        return None
    time = parse_time(stamp) if stamp else None
    version = (event.count or 1) + (event.series.count or 0 if event.series else 0)
    return AttemptReport(pod, event.reason == "Scheduled", event.message or event.note, time, event.reporter, version)


def read_failed_create(raw: Raw) -> FailedCreate | None:
    event = _decode_event(raw)
    controller, stamp = event.subject, event.stamp
    if event.reason != "FailedCreate" or not controller or not stamp:
        return None
    first = parse_time(event.first_timestamp or event.event_time or stamp)
    return FailedCreate(f"{controller.kind}/{controller.key}", event.message or event.note, first, parse_time(stamp))


def read_notice(raw: Raw) -> Notice | None:
    event = _decode_event(raw)
    pod, message = event.subject, event.message or event.note
    if event.reason in ("Scheduled", "FailedScheduling") or pod is None or pod.kind not in ("Pod", ""):
        return None
    about = (pod, parse_time(event.stamp) if event.stamp else None, event.reporter, message)
    if event.reason == "Preempted":
        # A pod that the scheduler had only assumed goes back to the queue, and is not deleted.
        if "in kube-scheduler memory" in message:
            return None
        node = _NODE_OF_VICTIM.search(message)
        return Notice("preempted", *about, event.related, node[1] if node else "")
    if _adds_node(event.reason, message):
        return Notice("scale-up", *about)
    is_eviction = event.reason in _EVICTION_REASONS or event.action == _DESCHEDULED
    is_called_off = event.reason == "EvictionFailed" or message.startswith("Cancelling")
    return Notice("evicted", *about) if is_eviction and not is_called_off else None


def _adds_node(reason: str, message: str) -> bool:
    """Return whether the Event says that a new node is coming. Karpenter also nominates pods for nodes that exist."""
    names_claim = "nodeclaim/" in message or "machine" in message
    return reason == "TriggeredScaleUp" or (reason == "Nominated" and names_claim and " node/" not in message)


# A selector has no "or" for the reasons that are kept, so it leaves out the commonest of the others.
_ROUTINE_REASONS = ("SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet", "Completed", "SawCompletedJob")
_POD_REFERENCE: Fields = {"kind": "constant", "namespace": "namespace", "name": "pod", "uid": "uid"}

EVENT: Final[Kind[Record]] = Kind(
    name="Event",
    other_groups=("events.k8s.io",),
    plural="events",
    namespaced=True,
    affects_fit=False,
    loss="the scheduler's repeated attempts go unseen",
    field_selector=",".join(("source!=kubelet", *(f"reason!={reason}" for reason in _ROUTINE_REASONS))),
    bookmarks=False,
    optional=False,
    name_category="event",
    fields={
        "reason": "constant",
        "involvedObject": _POD_REFERENCE,
        "regarding": _POD_REFERENCE,
        "related": _POD_REFERENCE,
        "source": {"component": "constant"},
        "reportingComponent": "constant",
        "reportingController": "constant",
        "message": "message",
        "note": "message",
        "count": int,
        "series": {"count": int, "lastObservedTime": "time"},
        "lastTimestamp": "time",
        "eventTime": "time",
    },
    constants=" ".join((*_KEPT_REASONS, "karpenter")),
)
