"""Turns an audit log's writes into versions of objects, and into control events for what the log does not show."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from pipeline.sources.files.formats.audit_log import BEGIN, END, AuditLog, Write
from pipeline.sources.files.formats.control_events import WATCH_STATUS_TYPES, Interruptions, time_passed
from pipeline.sources.files.formats.known_objects import Key, key_of
from pipeline.sources.files.merge import audit_effects
from pipeline.sources.files.merge.overlap import Overlap
from pipeline.sources.files.report import ReadReport
from streams.events import (
    ADDED,
    DELETED,
    GAP,
    LIST_BEGIN,
    LIST_END,
    NO_OBJECT,
    PARTIAL,
    RESUMED,
    Event,
    Gap,
    with_payload,
)
from streams.objects import LEASE_KINDS, WATCHED_KINDS

# Most audit policies leave these out, and every live cluster writes them. So silence does not mean that there are none.
_VISIBLE_IF_SHOWN = frozenset({*LEASE_KINDS, "Event"})
_MEMBER = "delete-member"  # in the place of a verb: one object of a deleted collection
_NO_BODY = Gap("no-body", "the audit log does not show what a write did")
_LEFT_OUT = Gap("not-audited", "the audit policy leaves out writes to this kind", lost=True)
# An object in a file may have any shape.
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class _Claim(msgspec.Struct):
    claimName: str = ""


class _Volume(msgspec.Struct):
    persistentVolumeClaim: _Claim | None = None
    ephemeral: msgspec.Raw = msgspec.Raw()


class _PodSpec(msgspec.Struct):
    volumes: list[_Volume] | None = None


class _Pod(msgspec.Struct):
    spec: _PodSpec


class AuditReplay:
    """Applies one audit log's writes to the objects that `overlap` knows, which other files may have supplied."""

    def __init__(self, overlap: Overlap, source: int, log: AuditLog) -> None:
        self._overlap = overlap
        self._known = overlap.known
        self._source = source
        self._covers_creation = log.covers_creation
        self._interruptions = Interruptions()
        self._seqs: Counter[str] = Counter()
        self._last_event_time = 0
        self._followed = [kind for kind in WATCHED_KINDS if kind in log.kinds_shown or kind not in _VISIBLE_IF_SHOWN]
        self._written: set[str] = set()  # kinds that the log has any write to
        self._shows_bindings = False
        self._left_out: set[str] = set()
        self._stale: dict[str, set[Key]] = defaultdict(set)  # objects whose last write is not known; they blind a kind
        self._new_nodes: set[str] = set()
        self._without_body: Counter[str] = Counter()

    def take(self, write: Write) -> Iterator[Event]:
        """Yield the events of a write. The caller gives each to `overlap` before it asks for the next."""
        for event in self._with_interruptions(write):
            self._seqs[write.epoch] += 1
            event.epoch, event.seq = write.epoch, self._seqs[write.epoch]
            self._last_event_time = event.time
            yield event

    def summarize(self, report: ReadReport) -> None:
        if self._without_body:
            counts = ", ".join(f"{count} to {kind}" for kind, count in sorted(self._without_body.items()))
            report.warn(
                f"the audit log lacks the bodies of some writes ({counts}), so what rests on those objects cannot be "
                "judged; the level RequestResponse has them"
            )
        for kind in sorted(self._left_out):
            what = "pods' bindings" if kind == "Pod" else f"{kind} objects"
            report.warn(f"the audit policy leaves out {what}, so what rests on them cannot be judged")

    def _with_interruptions(self, write: Write) -> Iterator[Event]:
        interruptions = self._interruptions
        if write.damage:
            yield from interruptions.end(write.time)
            interruptions.add(write.damage)
            yield from interruptions.begin(write.time)
            return
        if interruptions.pending:
            yield from interruptions.end(write.time)
        for event in self._events(write):
            yield event
            if event.type in WATCH_STATUS_TYPES:
                yield from interruptions.after(event)

    def _events(self, write: Write) -> Iterator[Event]:
        if write.verb == BEGIN:
            for type in (LIST_BEGIN, LIST_END) if self._covers_creation else (PARTIAL,):
                yield from (Event(write.time, type, kind) for kind in self._followed)
        elif write.verb == END:
            if write.time > self._last_event_time:
                yield time_passed(write.time)
        elif write.verb == "deletecollection":
            for member in self._members(write):
                yield from self._events(member)
        else:
            self._written.add(write.kind)
            try:
                yield from self._changes(write)
            except _MISSHAPEN:
                yield from self._note_unknown_write(write)

    def _changes(self, write: Write) -> Iterator[Event]:
        held = self._known.get(write.key)
        known = held.event if held else None
        if write.result and write.verb != _MEMBER:
            yield from self._result(write, write.result)
        elif write.subresource == "binding":
            yield from self._binding(write, known)
        elif write.verb == "delete" and write.answered_status and write.kind != "Event":
            yield from self._version(audit_effects.gone(known, write), is_whole=True)
        elif write.verb in ("delete", _MEMBER) or write.subresource == "eviction":
            yield from self._deletion(write, known)
        elif write.kind == "Event" or self._overlap.is_seen_by_other(write.kind, self._source):
            return
        elif write.verb == "create" or write.request == NO_OBJECT:
            # A creation's request is logged before admission, so it lacks the uid, the priority and much else.
            yield from self._note_unknown_write(write)
        elif known:
            yield from self._version(audit_effects.changed(known, write))
        elif self._covers_creation and not self._known.was_deleted(write.key, write.uid):
            yield from self._note_unknown_write(write)

    def _result(self, write: Write, result: Event) -> Iterator[Event]:
        event = msgspec.structs.replace(result, object=result.object.copy())
        if write.verb == "create" or write.created:
            event.type = ADDED
            if write.kind == "Node":
                self._new_nodes.add(write.name)
        elif audit_effects.is_gone(event, after_delete=write.verb == "delete"):
            event.type = DELETED
        if write.kind == "Event" and not self._shows_bindings and b'"reason":"Scheduled"' in bytes(event.object):
            yield from self._leave_out("Pod", write.time)
        yield from self._version(event, is_whole=True)

    def _binding(self, write: Write, pod: Event | None) -> Iterator[Event]:
        self._shows_bindings = True
        if "Pod" in self._left_out:
            self._left_out.remove("Pod")
            if not self._stale["Pod"]:
                yield Event(write.time, RESUMED, "Pod")
        binding = msgspec.json.decode(write.request, type=audit_effects.Binding)
        if pod is None or (write.uid and pod.uid != write.uid):
            # A node whose creation is in the log is taken to hold only the pods that the log shows.
            if binding.target.name in self._new_nodes and not self._known.was_deleted(write.key, write.uid):
                yield from self._note_unknown_write(write)
            return
        if self._covers_creation:
            for kind in _kinds_needed(pod) - self._written:
                yield from self._leave_out(kind, write.time)
        yield from self._version(audit_effects.bound(pod, write, binding))

    def _deletion(self, write: Write, known: Event | None) -> Iterator[Event]:
        known = write.result or known
        if write.kind == "Event" and not known:
            return
        # Without the request, a pod's grace period is not known.
        if known is None or (write.kind == "Pod" and write.verb != _MEMBER and write.request == NO_OBJECT):
            if (known or write.request == NO_OBJECT) and not self._known.was_deleted(write.key, write.uid):
                yield from self._note_unknown_write(write)
        else:
            yield from self._version(audit_effects.deleted(known, write))

    def _members(self, write: Write) -> Iterator[Write]:
        """Yield a write for each object of a deleted collection.

        The response lists the objects as they were before. Without it, they are those known in the namespace.
        """
        members = write.members
        if members is None:
            known = self._known.of_kind(write.kind)
            members = [held.event for held in known if write.namespace in ("", held.event.namespace)]
        is_certain = write.members is not None or not write.has_selector
        for member in members:
            verb, result, request = (_MEMBER, member, write.request) if is_certain else ("patch", None, NO_OBJECT)
            names = {"namespace": member.namespace, "name": member.name, "uid": member.uid}
            yield msgspec.structs.replace(write, verb=verb, result=result, request=request, **names)

    def _version(self, event: Event | None, is_whole: bool = False) -> Iterator[Event]:
        if event is None:
            return
        yield event
        stale = self._stale[event.kind]
        if stale and (is_whole or event.type == DELETED) and key_of(event) in stale:
            stale.remove(key_of(event))
            if not stale and event.kind not in self._left_out:
                yield Event(event.time, RESUMED, event.kind)

    def _note_unknown_write(self, write: Write) -> Iterator[Event]:
        self._without_body[write.kind] += 1
        if write.kind in self._followed:
            if not self._stale[write.kind]:
                yield with_payload(write.time, GAP, _NO_BODY, write.kind)
            self._stale[write.kind].add(write.key)

    def _leave_out(self, kind: str, time: int) -> Iterator[Event]:
        if kind not in self._left_out:
            self._left_out.add(kind)
            yield with_payload(time, GAP, _LEFT_OUT, kind)


def _kinds_needed(pod: Event) -> set[str]:
    """Return the kinds of which objects must exist for this pod to have been bound."""
    volumes = msgspec.json.decode(pod.object, type=_Pod).spec.volumes or ()
    has_claim = any(volume.persistentVolumeClaim or volume.ephemeral for volume in volumes)
    return {"Node", "PersistentVolumeClaim", "PersistentVolume"} if has_claim else {"Node"}
