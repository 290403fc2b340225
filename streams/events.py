"""The event envelope and the payloads that are not Kubernetes objects.

Stores, topics and exports all hold these, so a field may be added with a default but never renamed or removed.
"""

from typing import Final, Literal

import msgspec

from streams.timestamps import SECOND

# A version of an object. `object` is the redacted object.
ADDED: Final = "ADDED"
MODIFIED: Final = "MODIFIED"
DELETED: Final = "DELETED"
LISTED: Final = "LISTED"  # seen in a list, so when it changed is not known
OBJECT_TYPES: Final = frozenset({ADDED, MODIFIED, DELETED, LISTED})

# What can be seen of `kind`. A kind is blind until its first LIST_END or PARTIAL. These may be of EVERY_KIND, which
# covers an optional kind only once a mark has named it.
LIST_BEGIN: Final = "LIST_BEGIN"
LIST_END: Final = "LIST_END"  # objects of the kind that were not seen since LIST_BEGIN are gone
GAP: Final = "GAP"  # blind until RESUMED or LIST_END; `object` is a Gap
RESUMED: Final = "RESUMED"  # events flow again without a new list
PARTIAL: Final = "PARTIAL"  # changes are seen from here on, but older objects may exist unseen until a LIST_END

TICK: Final = "TICK"  # a live source's heartbeat; `object` is a Tick
CONFIG: Final = "CONFIG"  # `object` is a streams.settings.Config
METRICS: Final = "METRICS"  # `kind` is METRIC, `name` the metric's, `object` a MetricSample
LOG: Final = "LOG"  # a scheduler log line about the pod `namespace`/`name`, if it names one; `object` is a LogNote

EVERY_KIND: Final = "*"
STARTING: Final = "starting"  # the reason of the gap with which every run of a watcher begins
METRIC: Final = "Metric"  # as the kind of a GAP: the poll of the metric `name` failed; its next sample ends the gap

# A live source ticks every second. After a longer silence it was stopped, and what it says next may be old news.
LONGEST_SILENCE: Final = 5 * SECOND

NO_OBJECT: Final = msgspec.Raw(b"null")
# As the `object` of a LIST_END: the list probably left objects out, as a dump of some namespaces does.
PARTIAL_LIST: Final = msgspec.Raw(b'{"partial":true}')
# As the `object` of a LIST_BEGIN, and of the RESUMED that ends it: the list leaves out the objects that are as the
# source last showed them. Each that is gone comes as DELETED, with no version and `"vanished": true`.
CHANGES_ONLY: Final = msgspec.Raw(b'{"changes_only":true}')


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    time: int  # receipt time in microseconds; never goes back within a cluster
    type: str
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    object: msgspec.Raw = NO_OBJECT  # JSON on one line
    actor: str = ""  # who made the change, where an audit log tells
    epoch: str = ""  # one run of one source; empty where the source does not number its events
    seq: int = 0  # rises within an epoch


class Gap(msgspec.Struct, frozen=True):
    reason: str  # one word, such as "forbidden", "expired", "disconnected" or "unreadable"
    message: str = ""
    # Changes may be gone for good. After RESUMED, findings that rest on the kind are only `info` until its next list.
    lost: bool = False
    at_source: bool = False  # the source knows what it has shown, so a list of the changes alone makes up for the loss

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}" if self.message else self.reason


class Tick(msgspec.Struct, frozen=True, omit_defaults=True):
    unhealthy: tuple[str, ...] = ()  # kinds whose watch is not known to be alive; blind until a tick leaves them out
    # For how many seconds each other kind has not been proved current. EVERY_KIND stands for those that are not named.
    behind: dict[str, int] = {}


class MetricSample(msgspec.Struct, frozen=True):
    values: dict[str, str]  # node name to quantity, such as "72500m"


LogTopic = Literal[
    "attempt", "rejected", "bound", "bound-after-flush", "queue-move", "hint-skipped", "extender-skipped"
]


class LogNote(msgspec.Struct, frozen=True, omit_defaults=True):
    topic: LogTopic
    text: str = ""  # "rejected": the scheduler's message; "hint-skipped": the plugin's reason; else the error, if any
    node: str = ""
    plugin: str = ""
    trigger: str = ""  # the cluster event that the queue reacted to, such as "AssignedPodDelete"
    queue: str = ""


def with_payload(
    time: int, type: str, payload: msgspec.Struct, kind: str = "", namespace: str = "", name: str = ""
) -> Event:
    return Event(time, type, kind, namespace, name, object=msgspec.Raw(msgspec.json.encode(payload)))


class _Flags(msgspec.Struct):
    partial: bool = False
    changes_only: bool = False
    vanished: bool = False


def _flags(event: Event) -> _Flags:
    return msgspec.json.decode(event.object, type=_Flags | None) or _Flags()


def ends_partial_list(list_end: Event) -> bool:
    return _flags(list_end).partial


def has_changes_only(mark: Event) -> bool:
    return mark.type in (LIST_BEGIN, RESUMED) and _flags(mark).changes_only


def has_vanished(event: Event) -> bool:
    """Return whether it is the deletion of an object that a list of changes found to be gone."""
    return event.type == DELETED and not event.resource_version and _flags(event).vanished


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def metric_kind(name: str) -> str:
    """Return the name under which one metric is watched, as if it were a kind."""
    return f"{METRIC}/{name}"
