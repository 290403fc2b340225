"""Reads audit logs into the writes that succeeded, redacted and in order of time.

All files become one log: each API server of a cluster writes a part of it, and exports come in any order.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import msgspec
from msgspec import Raw

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.containers.scratch import SortBuffer
from pipeline.sources.files.formats.audit_dialects import AuditEvent, decode_audit_event
from pipeline.sources.files.formats.control_events import Damage, damage
from pipeline.sources.files.formats.detect import Detected
from pipeline.sources.files.formats.dump import Dump, Version
from pipeline.sources.files.formats.holes import Hole, HoleFinder
from pipeline.sources.files.formats.known_objects import Key, is_newer
from pipeline.sources.files.formats.recording import looks_like_record
from pipeline.sources.files.formats.time_order import LineTimes, Stray
from pipeline.sources.files.report import UNREADABLE, BadLines, ReadReport
from pipeline.sources.files.times import HANDOVER, read_time
from pipeline.sources.objects import (
    TOO_MANY_ENTRIES,
    LimitError,
    has_too_many_entries,
    is_scheduler_lease,
    object_event,
)
from streams.events import MODIFIED, NO_OBJECT, Event
from streams.objects import LEASE_KINDS, WATCHED_KINDS, watched_as
from streams.timestamps import MINUTE, SECOND

_KINDS = {
    (group, kind.plural): name for name, kind in WATCHED_KINDS.items() for group in kind.groups if not kind.part_of
}
_KINDS["", "bindings"] = "Pod"
_KINDS_BY_RESOURCE = {resource: kind for (_, resource), kind in _KINDS.items()}
_VERBS = frozenset({"create", "update", "patch", "delete", "deletecollection"})
_SUBRESOURCES = frozenset({"", "status", "binding", "eviction", "resize", "ephemeralcontainers", "finalize"})
_DRY_RUN = re.compile(r"[?&]dryRun=[^&]")
_SELECTOR = re.compile(r"[?&](?:label|field)Selector=[^&]")
_SALVAGED = re.compile(rb'\\?"(verb|resource)\\?"\s*:\s*\\?"(\w+)')

BEGIN, END, DAMAGE = "begin", "end", "damage"  # in the place of a verb
_NEAR = MINUTE  # a dump's newest timestamp is earlier than the dump, and nobody starts a log in the same second
_NOT_STATE = frozenset({"Event", *LEASE_KINDS})


class Write(msgspec.Struct, array_like=True, gc=False):
    """One request that changed an object.

    The log's start and end, and damage to it, are writes with verbs of their own.
    """

    time: int
    epoch: str
    verb: str
    kind: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    uid: str = ""
    actor: str = ""
    id: str = ""
    result: Event | None = None  # the object that the response holds
    request: Raw = NO_OBJECT  # kept only where the response does not tell all
    answered_status: bool = False  # the response is a Status, which for a deletion means that the object is gone
    members: list[Event] | None = None  # of a deleted collection, where the response lists them
    has_selector: bool = False
    is_heartbeat: bool = False  # it changed only a node's conditions, which no filter reads
    created: bool = False  # by a patch or an update, as server-side apply does
    damage: Damage | None = None

    @property
    def key(self) -> Key:
        return self.kind, self.namespace, self.name


class _NameAndUid(msgspec.Struct):
    name: str = ""
    uid: str = ""


class _Body(msgspec.Struct):
    kind: str = ""
    details: _NameAndUid | None = None
    items: list[Raw] | None = None
    metadata: _NameAndUid | None = None


_DECODER = msgspec.json.Decoder(list[Write])
_decode_body = msgspec.json.Decoder(_Body | str | None).decode
_decode_patch = msgspec.json.Decoder(dict[str, dict[str, Raw]]).decode


@dataclass
class _Span:
    epoch: str
    first: int
    last: int
    longest_silence: int


class AuditLog:
    """The writes of all audit log files, in order of time."""

    def __init__(self, cleanup: ExitStack, lease: str) -> None:
        self._lease = lease
        self._cleanup = cleanup
        self._writes = SortBuffer(_DECODER, cleanup)
        self._hole_finder = HoleFinder()
        self._spans: list[_Span] = []
        self.covers_creation = False  # it shows kube-system's creation, so no object is older than the log
        self.kinds_shown: set[str] = set()  # of which it holds a whole object

    def __len__(self) -> int:
        return len(self._writes)

    @property
    def span(self) -> tuple[int, int] | None:
        if not self._spans:
            return None
        return min(span.first for span in self._spans), max(span.last for span in self._spans)

    def read(self, file: Detected, records: Iterable[InputRecord], report: ReadReport) -> None:
        bad_lines = BadLines(file.source, report)
        epoch = file.epoch
        times = LineTimes()
        stamps = array("q")
        damaged: list[Damage] = []
        for record in records:
            if record.ends_list or (record.wrapped and not record.data.startswith(b"{")):
                continue
            try:
                event = decode_audit_event(record.data)
                if event is None:
                    continue
                time = _time_of(event, record)
                write = _write_of(event, time, epoch, self._lease)
            except UNREADABLE as error:
                is_another_programs = record.wrapped and b'"auditID"' not in record.data
                if not is_another_programs and bad_lines.note(record, error):
                    damaged.append(_salvage(record))
                continue
            if damaged:
                for part in damaged:
                    self._writes.add(Write(min(stamps[-1], time) if stamps else time, epoch, DAMAGE, damage=part), 0)
                damaged = []
            stamps.append(time)
            times.add(record.line, time)
            self._hole_finder.add(time, record.data)
            if write:
                self.covers_creation |= write.verb == "create" and write.key == ("Namespace", "", "kube-system")
                if write.result:
                    self.kinds_shown.add(write.kind)
                self._writes.add(write, len(record.data))
        bad_lines.finish()
        # Requests are logged as they end, and exports come in any order. So only a wild time is known to be wrong.
        if strays := [stray for stray in times.strays() if stray.is_wild]:
            for stray in strays:
                report.warn(stray.warning(file.source.name))
            self._hole_finder.correct(strays)
            self._redate(epoch, strays)
            stamps = array("q", (_corrected(time, strays) for time in stamps))
        if stamps:
            silence = max((abs(later - earlier) for earlier, later in pairwise(stamps)), default=0)
            self._spans.append(_Span(epoch, min(stamps), max(stamps), silence))

    def _redate(self, epoch: str, strays: list[Stray]) -> None:
        writes, self._writes = self._writes, SortBuffer(_DECODER, self._cleanup)
        for write in writes:
            if write.epoch == epoch:
                write.time = _corrected(write.time, strays)
                for event in filter(None, (write.result, *(write.members or ()))):
                    event.time = write.time
            self._writes.add(write, len(write.request) + len(write.result.object if write.result else b""))

    def add_holes(self, report: ReadReport) -> None:
        """Add a gap for each interval that is missing from the log. Call it once, after the last file."""
        for hole in sorted({*self._holes_between_files(), *self._hole_finder.holes()}):
            report.warn(f"in the audit log, {hole.gap.message}; that counts as a gap")
            epoch = next(span.epoch for span in self._spans if span.first <= hole.start <= span.last)
            self._writes.add(Write(hole.start, epoch, DAMAGE, damage=hole.damage), 0)

    def _holes_between_files(self) -> Iterator[Hole]:
        """Yield each silence between two files that is longer than any inside them."""
        reached: _Span | None = None
        for span in sorted(self._spans, key=lambda span: span.first):
            if reached:
                usual = min(MINUTE, max(span.longest_silence, reached.longest_silence))
                if span.first - reached.last > max(HANDOVER, usual):
                    yield Hole(reached.last, span.first)
            if not reached or span.last > reached.last:
                reached = span

    def __iter__(self) -> Iterator[Write]:
        if not self._spans:
            return
        first = min(self._spans, key=lambda span: span.first)
        last = max(self._spans, key=lambda span: span.last)
        yield Write(first.first, first.epoch, BEGIN)
        time = 0
        simultaneous: set[tuple[str, str, Key]] = set()
        for write in self._writes:
            if write.time != time:
                time, simultaneous = write.time, set()
            identity = write.id, write.verb, write.key
            if not (write.id and identity in simultaneous):  # files may overlap
                simultaneous.add(identity)
                yield write
        yield Write(last.last, last.epoch, END)


def _corrected(time: int, strays: list[Stray]) -> int:
    return next((stray.corrected(time) for stray in strays if stray.run.earliest <= time <= stray.run.latest), time)


def _time_of(event: AuditEvent, record: InputRecord) -> int:
    """Return the time at which the request took effect.

    That is when it came, since a reaction to a write can be answered before that write is. But a slow request was
    waiting in a queue or for a webhook, and took effect near its end.
    """
    if not (event.stageTimestamp or event.requestReceivedTimestamp) and record.time:
        return record.time
    done = read_time(event.stageTimestamp or event.requestReceivedTimestamp)
    return max(read_time(event.requestReceivedTimestamp), done - SECOND) if event.requestReceivedTimestamp else done


def _write_of(event: AuditEvent, time: int, epoch: str, lease: str) -> Write | None:
    target = event.objectRef
    if event.verb not in _VERBS or event.stage != "ResponseComplete" or target is None:
        return None
    kind = watched_as(_KINDS.get((target.apiGroup, target.resource), ""), target.name)
    if not kind or _DRY_RUN.search(event.requestURI) or (event.responseStatus and event.responseStatus.code >= 300):
        return None
    subresource = "binding" if target.resource == "bindings" else target.subresource
    if subresource not in _SUBRESOURCES:
        return None
    if kind == "Lease" and target.name and not is_scheduler_lease(target.namespace, target.name, lease):
        return None
    actor = event.user.username if event.user else ""
    if event.impersonatedUser and event.impersonatedUser.username:
        actor += f" as {event.impersonatedUser.username}"
    namespace = "" if kind == "Namespace" else target.namespace
    write = Write(time, epoch, event.verb, kind, namespace, target.name, subresource, target.uid, actor, event.auditID)
    write.created = bool(event.responseStatus and event.responseStatus.code == 201)
    write.has_selector = event.verb == "deletecollection" and bool(_SELECTOR.search(event.requestURI))

    if has_too_many_entries(event.requestObject):
        raise LimitError(TOO_MANY_ENTRIES)
    write.is_heartbeat = (kind, subresource, event.verb) == ("Node", "status", "patch") and _is_heartbeat(event)

    response = event.responseObject
    body = _decode_body(response) if response else None
    if isinstance(body, _Body):
        if body.kind == "Status":
            write.answered_status = True
            write.uid = write.uid or (body.details.uid if body.details and event.verb == "delete" else "")
        elif event.verb == "deletecollection":
            members = (object_event(time, MODIFIED, item, kind, actor, lease=lease) for item in body.items or ())
            write.members = [member for member in members if member]
        elif watched_as(body.kind, target.name) in (kind, "") and body.metadata:
            write.result = object_event(time, MODIFIED, response, kind, actor, lease=lease)
            # Only a dry run creates an object with no version.
            if write.result is None or (event.verb == "create" and not write.result.resource_version):
                return None
            write.name, write.namespace = write.result.name, write.result.namespace
    if event.requestObject and (write.result is None or event.verb == "delete"):
        write.request = Raw(msgspec.json.format(event.requestObject, indent=-1))
        if _asks_dry_run(write):
            return None
        if not write.name and event.verb == "create":
            named = _decode_body(write.request)
            write.name = named.metadata.name if isinstance(named, _Body) and named.metadata else ""
    return write


def _is_heartbeat(event: AuditEvent) -> bool:
    try:
        patch = _decode_patch(event.requestObject)
    except ValueError:
        return False
    return patch.keys() == {"status"} and patch["status"].keys() <= {"conditions", "$setElementOrder/conditions"}


def _asks_dry_run(write: Write) -> bool:
    """Return whether a deletion or an eviction asks for a dry run in its body."""
    if not (write.verb.startswith("delete") or write.subresource == "eviction"):
        return False
    return bool(re.search(rb'"dryRun":\[?"', bytes(write.request)))


def _salvage(record: InputRecord) -> Damage:
    """Return the damage that an unreadable line stands for, narrowed to one kind if the line still shows it."""
    found = _SALVAGED.findall(record.data)
    verbs = [value.decode() for name, value in found if name == b"verb"]
    resources = [value.decode() for name, value in found if name == b"resource"]
    if len(verbs) != 1 or record.data.count(b"stageTimestamp") > 1 or b"\0" in record.data:
        return damage(record.line, lost=looks_like_record(record))
    if verbs[0] in ("get", "list", "watch"):
        return damage(record.line, lost=False)
    if resources and resources[0] in _KINDS_BY_RESOURCE:
        return damage(record.line, lost=True, kind=_KINDS_BY_RESOURCE[resources[0]])
    return damage(record.line, lost=not re.search(rb'"resource\\?"\s*:\s*\\?"\w+\\?"', record.data))


def align_dump(dump: Dump, log: AuditLog) -> None:
    """Date a dump so that it supplies the objects that an audit log, begun after the cluster was, does not show.

    An object that the log never touched before the dump was the same from the log's start. One that it touched is known
    from the log, from that write on. So the dump is moved back to the first moment at which every object is known.
    """
    if log.covers_creation or log.span is None:
        return
    start, end = log.span
    kinds = dump.kinds.difference(_NOT_STATE)
    known_from, latest = start, max(end, dump.time)
    settled: set[Key] = set()
    superseded: set[Key] = set()
    beating: set[Key] = set()  # nodes whose newest timestamp is a heartbeat
    for write in log:
        if write.time <= dump.time + SECOND and write.verb == "deletecollection" and write.kind in kinds:
            known_from = max(known_from, write.time)
        if write.damage and write.damage.gap.lost:
            if write.time <= dump.time:
                return
            latest = min(latest, write.time)
        if write.kind not in kinds or not write.name or write.key in settled:
            continue
        if write.is_heartbeat:
            beating.add(write.key)
            continue
        held, result = dump.versions.get(write.key), write.result
        if result:
            settled.add(write.key)
            if held and result.uid == held.uid and is_newer(result.resource_version, held.resource_version):
                continue  # the dump is from before this write
            if held:
                superseded.add(write.key)
            if write.verb != "create":
                known_from = max(known_from, write.time)
        elif held and _follows(write, held, dump.time):
            latest = min(latest, write.time - 1)  # this write needs the dump's object to apply to
        else:
            known_from = max(known_from, write.time)
    if dump.time > end + _NEAR or (dump.time < start - _NEAR and not superseded):
        return
    # An object with a later timestamp was changed by a write that the log leaves out.
    explained = superseded | beating
    kept = (held.newest for key, held in dump.versions.items() if key[0] in kinds and key not in explained)
    time = min(latest, max(known_from, *kept, start))
    dump.time = time if dump.at is None else min(time, max(start, dump.at))
    dump.left_out = superseded | {
        key for key, held in dump.versions.items() if key[0] in _NOT_STATE and held.newest > dump.time
    }


def _follows(write: Write, held: Version, dump_time: int) -> bool:
    """Return whether a write with no response came after the dump, which was taken no earlier than `dump_time`."""
    if write.uid and write.uid != held.uid:
        return False
    if write.subresource == "binding":
        return not held.is_bound
    return write.verb == "delete" or write.subresource == "eviction" or write.time > dump_time + SECOND
