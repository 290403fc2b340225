"""What the history holds of one pod's life, and the sentence that says what became of it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from pipeline.store.read.history import History
from pipeline.store.read.query import evictions_where, preemptions_of
from streams import events
from streams.findings import Finding
from streams.objects import BY_GARBAGE_COLLECTOR, UNREADABLE, Pod, read_pod
from streams.timestamps import SECOND, format_clock, format_duration
from streams.wording import truncated

_LONGEST_MESSAGE = 200


class _Status(msgspec.Struct):
    phase: str = ""
    reason: str = ""
    message: str = ""


class _Outcome(msgspec.Struct):
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass
class PodLife:
    pod: Pod  # its last version
    status: _Status
    created: int | None  # None where it was there before the history began
    bound: int | None = None  # when it was first seen with a node
    is_binding_seen: bool = False
    finished: int | None = None
    deleted: int | None = None
    predecessor: str | None = None  # the uid of the pod that had its name before

    @property
    def is_pending(self) -> bool:
        return self.pod.is_pending and self.deleted is None

    def fate(self, findings: Iterable[Finding], disruption: str = "") -> str:
        """For a pod that is not pending. `findings` are those about it, and `disruption` is from `read_disruption`."""
        warnings = {each.kind: each for each in findings if each.severity != "info" and each.pod_uid == self.pod.uid}
        if refusal := warnings.get("kubelet-rejection"):
            return refusal.summary
        *steps, last = filter(None, (self._binding(), disruption or self._ending(), self._deletion()))
        text = f"{self.pod.key} {', '.join(steps)}, and {last}." if steps else f"{self.pod.key} {last}."
        return " ".join([text, *(each.summary for each in warnings.values())][:2])

    def _binding(self) -> str:
        if self.bound is None:
            return "never got a node"
        if not self.is_binding_seen:
            return f"was already bound to {self.pod.node} at {format_clock(self.bound)}"
        waited = self.bound - (self.created or self.bound)
        wait = f" after waiting {format_duration(waited)}" if waited >= SECOND else ""
        return f"was bound to {self.pod.node} at {format_clock(self.bound)}{wait}"

    def _ending(self) -> str:
        status = self.status
        if self.pod.disruption and self.pod.disruption.reason == BY_GARBAGE_COLLECTOR:
            return "was lost with its node"
        if self.finished is not None and status.reason:
            message = truncated(status.message, _LONGEST_MESSAGE).rstrip(". ")
            return f"failed with {status.reason}" + (f" ({message})" if message else "")
        if self.finished is not None and not self.pod.terminating:
            return f"{'completed' if status.phase == 'Succeeded' else 'failed'} at {format_clock(self.finished)}"
        return "is being deleted" if self.pod.terminating and self.deleted is None else ""

    def _deletion(self) -> str:
        return "" if self.deleted is None else f"was deleted at {format_clock(self.deleted)}"


def read_life(history: History, cluster: str, key: str, until: int | None) -> PodLife | None:
    """Of the last pod that had the name by then."""
    namespace, _, name = key.partition("/")
    life: PodLife | None = None
    predecessor = None
    for event in history.events(
        cluster, until=until, kinds=["Pod"], types=events.OBJECT_TYPES, namespace=namespace, name=name
    ):
        if life and life.pod.uid != event.uid:
            predecessor, life = life.pod.uid, None
        with suppress(*UNREADABLE):
            life = _with_version(life, key, event)
        if life and event.type == events.DELETED:
            life.deleted = event.time
    return life and replace(life, predecessor=predecessor)


def read_replacement(history: History, cluster: str, life: PodLife) -> str:
    """Return a sentence, after a space, on the eviction of the pod that this one replaced. Empty if there was none."""
    for eviction in evictions_where(history, cluster, "uid", life.predecessor) if life.predecessor else ():
        return f" The pod that had its name before was evicted at {format_clock(eviction.began)} {eviction.clause}."
    return ""


def read_disruption(history: History, cluster: str, life: PodLife) -> str:
    """A clause that says who preempted or evicted the pod. Empty if nobody is known to have."""
    pod = life.pod
    if not (pod.terminating or pod.finished or life.deleted) or not pod.node or pod.refused:
        return ""
    for eviction in evictions_where(history, cluster, "uid", pod.uid):
        return f"was evicted at {format_clock(eviction.began)} {eviction.clause}"
    for row in preemptions_of(history, cluster, pod.key):
        if row.victim_uid == pod.uid:
            return f"was preempted at {format_clock(row.preempted)} {row.clause}"
    return "was preempted" if pod.preempted else ""


def _with_version(life: PodLife | None, key: str, event: events.Event) -> PodLife:
    pod, status = read_pod(key, event.uid, event.object), msgspec.json.decode(event.object, type=_Outcome).status
    was_unbound = life is not None and life.bound is None
    life = life or PodLife(pod, status, event.time if event.type == events.ADDED else None)
    if pod.node or life.bound is None:  # an audit log's record of a deletion may lack the spec
        life.pod, life.status = pod, status
    if pod.node and life.bound is None:
        life.bound = event.time
        life.is_binding_seen = event.type == events.ADDED or (was_unbound and event.type != events.LISTED)
    if pod.finished and life.finished is None:
        life.finished = event.time
    return life
