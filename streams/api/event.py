"""The Events that tell of scheduling, or of why a pod has not started. The cluster does not hold them."""

import re
from collections import deque
from collections.abc import Callable
from typing import Final, Literal

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import Fields
from streams.api.kind import Kind
from streams.api.record import ObjectReference, Record
from streams.timestamps import parse_time, time_or

CLUSTER_AUTOSCALER_REASONS: Final = ("TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp")
KARPENTER_FAILURE: Final = "Failed to schedule pod, "  # begins its FailedScheduling, whatever component it reports as
_AUTOSCALER_REASONS = (*CLUSTER_AUTOSCALER_REASONS, "Nominated", "InsufficientCapacityError")
# Beside a claim's Warnings, and those of a pod that begin with "Failed".
_STARTUP_REASONS = (
    *("NetworkNotReady", "InspectFailed", "ErrImageNeverPull"),
    *("FailedBinding", "ExternalProvisioning", "Provisioning"),
)
# The server leaves these out, since a selector has no "or" for the reasons that are kept.
_ROUTINE_REASONS = (
    *("SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet", "Completed", "SawCompletedJob"),
    *("Pulling", "Pulled", "Created", "Started", "Killing", "SandboxChanged", "SuccessfulAttachVolume"),
    *("Unhealthy", "ProbeWarning", "BackOff", "DNSConfigForming", "FailedToRetrieveImagePullSecret", "PolicyViolation"),
    *("FailedKillPod", "FailedPreStopHook", "FailedPostStartHook"),  # which also quote a command and its output
)
_TAINT_REASONS = ("TaintManagerEviction", "DeviceTaintManagerEviction")
_EVICTION_REASONS = (*_TAINT_REASONS, "ScaleDown", "Evicted", "Disrupted", "Descheduled")
_KARPENTER_EVICTION = "Evicted pod"  # from 1.2, a colon and the reason follow
_KARPENTER_DELETION = "Deleting the pod to accommodate the terminationTime"
_KEPT_REASONS = frozenset(
    {
        "FailedScheduling",
        "Scheduled",
        "Preempted",
        "FailedCreate",
        *_AUTOSCALER_REASONS,
        *_EVICTION_REASONS,
        *_STARTUP_REASONS,
    }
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
    """What an Event says is being done to a pod."""

    topic: Literal["preempted", "evicted"]
    pod: ObjectReference
    time: int | None  # by the reporter's clock
    preemptor: ObjectReference | None = None  # a pod, or a group of pods
    node: str = ""  # the victim's
    evictor: str = ""  # as in the view `evictions`
    reason: str = ""
    is_past_budget: bool = False


class ObjectEvent(Struct, frozen=True, array_like=True):
    """An Event that tells why a pod or a claim still waits, or what an autoscaler does about it."""

    subject: str  # Kind/namespace/name, or Kind/name
    uid: str
    reason: str
    message: str
    is_warning: bool
    first: int  # by the reporter's clock
    last: int


class _Source(Struct, gc=False):
    component: str = ""


class _Series(Struct, rename="camel", gc=False):
    count: int | None = None
    last_observed_time: str | None = None


class _Event(Struct, rename="camel", gc=False):
    """An Event as core v1 or events.k8s.io writes it."""

    type: str = ""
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


def is_kept(text_of: Callable[[str], str | None], subject_kind: Callable[[], str | None]) -> bool:
    """Return whether an Event is recorded. `text_of` gives one of its top-level fields, so that few are decoded."""
    reason = text_of("reason") or ""
    if reason in _KEPT_REASONS or text_of("action") == _DESCHEDULED:
        return True
    if reason in _ROUTINE_REASONS or text_of("type") != "Warning":
        return False
    if reason == "Failed":  # its other messages quote a command, or repeat the container's status
        return (text_of("message") or text_of("note") or "").startswith("Failed to pull image")
    kind = subject_kind()
    return kind == "PersistentVolumeClaim" or (kind == "Pod" and reason.startswith("Failed"))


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
    about = (pod, parse_time(event.stamp) if event.stamp else None)
    if event.reason == "Preempted":
        # A pod that the scheduler had only assumed goes back to the queue, and is not deleted.
        if "in kube-scheduler memory" in message:
            return None
        node = _NODE_OF_VICTIM.search(message)
        return Notice("preempted", *about, event.related, node[1] if node else "")
    if event.reason == "Disrupted" and message.startswith(_KARPENTER_DELETION):
        return Notice("evicted", *about, evictor="karpenter", reason="TerminationGracePeriod", is_past_budget=True)
    found = _evictor(event, message)
    return Notice("evicted", *about, evictor=found[0], reason=found[1]) if found else None


def _evictor(event: _Event, message: str) -> tuple[str, str] | None:
    """Return who says that it evicts the pod, and for what reason. A managed Karpenter reports under another name."""
    if event.reason == "EvictionFailed" or message.startswith("Cancelling"):
        return None
    if event.reason in _TAINT_REASONS:
        return "taint-manager", ""
    if event.reason == "ScaleDown":
        return "cluster-autoscaler", event.reason
    if _DESCHEDULED in (event.reason, event.action):
        return "descheduler", "" if event.reason in (_DESCHEDULED, "NotSet") else event.reason
    if event.reason != "Evicted":
        return None
    if message.startswith(_KARPENTER_EVICTION):
        return "karpenter", message.removeprefix(_KARPENTER_EVICTION).lstrip(": ")
    return ("kubelet", "") if event.reporter == "kubelet" else ("other", event.reporter)


def read_object_event(raw: Raw, now: int) -> ObjectEvent | None:
    """Return any Event that the readers above leave, but for the scheduler's. One with no time is of `now`."""
    event = _decode_event(raw)
    subject, message = event.subject, event.message or event.note
    is_schedulers = event.reason in ("Scheduled", "FailedScheduling", "Preempted")
    if subject is None or (is_schedulers and not message.startswith(KARPENTER_FAILURE)):
        return None
    last = parse_time(event.stamp) if event.stamp else now
    first = time_or(event.first_timestamp or event.event_time or "", last)
    name = f"{subject.kind or 'Pod'}/{subject.name if subject.kind == 'NodeClaim' else subject.key}"
    return ObjectEvent(name, subject.uid, event.reason, message, event.type == "Warning", first, last)


_POD_REFERENCE: Fields = {"kind": "constant", "namespace": "namespace", "name": "pod", "uid": "uid"}

EVENT: Final[Kind[Record]] = Kind(
    name="Event",
    other_groups=("events.k8s.io",),
    plural="events",
    namespaced=True,
    affects_fit=False,
    loss="the scheduler's repeated attempts go unseen, and so does why a bound pod has not started",
    field_selector=",".join(f"reason!={reason}" for reason in _ROUTINE_REASONS),
    bookmarks=False,
    optional=False,
    name_category="event",
    fields={
        "type": "constant",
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
    constants=" ".join(
        (
            *_KEPT_REASONS,
            "karpenter",
            "FailedMount",
            "FailedAttachVolume",
            "FailedCreatePodSandBox",
            "Normal",
            "Warning",
        )
    ),
)
