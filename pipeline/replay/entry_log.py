"""Collects a timeline's entries, and counts what is left out of it."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

import msgspec
from msgspec.structs import replace

from pipeline.replay.diffs import Json, diff
from pipeline.replay.omissions import summaries
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry, FieldChange, Topic
from pipeline.store.read.history import History
from streams.events import DELETED, Event
from streams.objects import UNREADABLE
from streams.timestamps import format_time, parse_time
from streams.wording import counted

MAX_ENTRIES = 300
_VERSIONS_KEPT = 20_000

ObjectName = tuple[str, str, str]


@dataclass(frozen=True)
class _Edit:
    """A change whose diff waits for the versions from before the window, which are fetched together."""

    event: Event
    before: Event | None
    is_new: bool
    is_known: bool  # False where the version before came within the window and was not kept


class EntryLog:
    def __init__(self, scope: TimelineScope) -> None:
        self._scope = scope
        self._entries: list[tuple[Entry, _Edit | None]] = []
        self._versions: dict[ObjectName, Event | None] = {}
        self.left_out: Counter[str] = Counter()
        self.limits: list[str] = []

    def write(self, time: int, topic: Topic, subject: str, text: str, diff: tuple[FieldChange, ...] = ()) -> None:
        """A time before the timeline's start stands for any such time."""
        since = self._scope.since
        self.add(Entry(format_time(max(time, since)), topic, subject, text, diff, earlier=time < since))

    def add(self, entry: Entry) -> None:
        self._entries.append((entry, None))

    def write_change(self, event: Event, subject: str, text: str, *, is_new: bool) -> None:
        name = _object_name(event)
        before = self._versions.get(name)
        edit = _Edit(event, before, is_new, before is not None or name not in self._versions)
        self._entries.append((Entry(format_time(event.time), "change", subject, text, actor=event.actor), edit))

    def remember(self, event: Event, *, matters: bool) -> None:
        name = _object_name(event)
        if event.type == DELETED:
            self._versions.pop(name, None)
        else:
            self._versions[name] = event if matters or len(self._versions) < _VERSIONS_KEPT else None

    def leave_out(self, subjects: set[str]) -> None:
        self.left_out.update(entry.subject.partition("/")[0] for entry, _ in self._entries if entry.subject in subjects)
        self._entries = [each for each in self._entries if each[0].subject not in subjects]

    def entries(self, history: History) -> tuple[Entry, ...]:
        kept = self._shortened(self._with_cause(sorted(self._entries, key=lambda each: _order(each[0]))))
        missing = {_object_name(edit.event) for _, edit in kept if edit and _needs_earlier(edit)}
        earlier = history.latest(self._scope.cluster, missing, self._scope.since - 1) if missing else []
        versions = {_object_name(event): event for event in earlier}
        return tuple(replace(entry, diff=_diff_if_readable(edit, versions)) if edit else entry for entry, edit in kept)

    def _with_cause(self, entries: list[tuple[Entry, _Edit | None]]) -> list[tuple[Entry, _Edit | None]]:
        causes = {(finding.cause, finding.since) for finding in self._scope.findings}
        if self._scope.finding:
            causes = {(self._scope.finding.cause, self._scope.finding.since)}
        return [
            (replace(entry, cause=entry.topic == "change" and (entry.subject, entry.time) in causes), edit)
            for entry, edit in entries
        ]

    def _shortened(self, entries: list[tuple[Entry, _Edit | None]]) -> list[tuple[Entry, _Edit | None]]:
        """Keeps the finding and its cause, then the rare sorts of entry, and of the rest the first and the last.

        Each run of entries that does not fit is summed up in its place.
        """
        if len(entries) <= MAX_ENTRIES:
            return entries
        own = self._scope.finding.id if self._scope.finding else None

        def rank(index: int) -> tuple[bool, bool, bool, int]:
            entry = entries[index][0]
            is_preemption_on_node = entry.topic == "scheduler" and entry.subject == f"Node/{self._scope.node}"
            is_rare = entry.topic in ("finding", "resolved", "gap") or entry.cause or is_preemption_on_node
            is_own = own and (entry.finding == own or entry.cause)
            return not is_own, entry.topic != "omitted", not is_rare, min(index, len(entries) - index)

        left = counted(len(entries) - MAX_ENTRIES, "more moment")
        self.limits.append(f"{left} did not fit. A shorter stretch shows them.")
        kept = set(sorted(range(len(entries)), key=rank)[:MAX_ENTRIES])
        shortened: list[tuple[Entry, _Edit | None]] = []
        for is_kept, indexes in groupby(range(len(entries)), kept.__contains__):
            run = [entries[index] for index in indexes]
            if is_kept:
                shortened += run
            else:
                omitted = ((parse_time(entry.time), entry.topic) for entry, _ in run)
                shortened += ((entry, None) for entry in summaries(omitted, self._scope, "other", "Not listed"))
        return shortened


def _order(entry: Entry) -> tuple[str, bool]:
    return entry.time, not entry.earlier


def _object_name(event: Event) -> ObjectName:
    return event.kind, event.namespace, event.name


def _needs_earlier(edit: _Edit) -> bool:
    return edit.before is None and edit.is_known and not edit.is_new


def _decoded(event: Event | None) -> Json | None:
    value = msgspec.json.decode(event.object) if event else None
    return value if isinstance(value, dict) else None


def _diff_if_readable(edit: _Edit, earlier: dict[ObjectName, Event]) -> tuple[FieldChange, ...]:
    """The fold skips the fields that it does not read, so it accepts objects that cannot be decoded whole."""
    try:
        return _diff(edit, earlier)
    except UNREADABLE:
        return ()


def _diff(edit: _Edit, earlier: dict[ObjectName, Event]) -> tuple[FieldChange, ...]:
    event = edit.event
    before = _decoded(earlier.get(_object_name(event)) if _needs_earlier(edit) else edit.before)
    if event.type == DELETED:
        return diff(event.kind, before or _decoded(event), None)
    if edit.is_new:
        return diff(event.kind, None, _decoded(event))
    return diff(event.kind, before, _decoded(event)) if before else ()
