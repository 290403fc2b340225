"""Reconciles sources that overlap in time or leave holes between them.

The fold believes each event. So a version is passed on only if it is the newest, a kind is blind only while no source
sees it, and a source that ends before the others leaves a gap.
"""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.formats.control_events import WATCH_STATUS_TYPES
from pipeline.sources.files.formats.detect import InputFormat
from pipeline.sources.files.formats.known_objects import Key, Known, KnownObjects, is_newer, key_of
from pipeline.sources.files.times import HANDOVER
from streams.events import (
    DELETED,
    EVERY_KIND,
    GAP,
    LIST_BEGIN,
    LIST_END,
    LISTED,
    OBJECT_TYPES,
    RESUMED,
    Event,
    Gap,
    ends_partial_list,
    with_payload,
)
from streams.objects import REQUIRED_KINDS, WATCHED_KINDS

_ENDED = Gap("ended", "no file shows this stretch", lost=True)
_KUBE_SYSTEM = ("Namespace", "", "kube-system")


class Overlap:
    """Decides which events of several sources are passed on.

    Sources are numbers, and their events come in order of time. The events that are made here have the given epoch.
    """

    def __init__(self, epoch: str) -> None:
        self.known = KnownObjects()
        self._epoch = epoch
        self._seq = 0
        self._time = 0  # of the last event passed on
        self._seeing: dict[str, set[int]] = defaultdict(set)
        self._visible: set[str] = set()  # as the fold has been told
        self._complete: set[str] = set()
        self._listing: dict[str, tuple[int, set[Key]]] = {}  # whose list is being passed on, and what it has held
        self._orphaned: dict[str, int] = {}  # kinds whose last source has ended, and when
        self._lost_at: dict[tuple[int, str], int] = {}
        self._notes: dict[tuple[str, str, str, bytes], int] = {}  # the sources of this moment's other events
        self._notes_time = 0

    def is_seen_by_other(self, kind: str, source: int) -> bool:
        return any(other != source for other in self._seeing[kind])

    def take(self, event: Event, source: int, unordered: bool = False) -> list[Event]:
        """Take a source's event, and return those to pass on.

        `unordered` says that the source's own versions of an object may come in the wrong order.
        """
        passed = self._gaps_after_endings(event.time) if self._orphaned else []
        if event.type in OBJECT_TYPES:
            if version := self._version(event, source, unordered):
                passed.append(version)
        elif event.kind == EVERY_KIND and event.type in WATCH_STATUS_TYPES:
            kinds = WATCHED_KINDS if event.type in (GAP, RESUMED) else REQUIRED_KINDS
            narrowed = (msgspec.structs.replace(event, kind=kind) for kind in kinds)
            controls = [control for part in narrowed for control in self._take_control(part, source)]
            is_whole = [control.type for control in controls] == [event.type] * len(kinds)
            passed += [event] if is_whole else map(self._numbered, controls)
        elif event.kind in WATCHED_KINDS and (event.type in WATCH_STATUS_TYPES or event.type == LIST_BEGIN):
            passed += self._take_control(event, source)
        elif self._is_new_note(event, source):
            passed.append(event)
        if passed:
            self._time = passed[-1].time
        return passed

    def end(self, source: int, time: int) -> None:
        for kind, sources in self._seeing.items():
            if sources == {source}:
                self._orphaned[kind] = time
            sources.discard(source)
        self._listing = {kind: listing for kind, listing in self._listing.items() if listing[0] != source}

    def _gaps_after_endings(self, now: int) -> list[Event]:
        gaps = []
        for kind, ended in sorted(self._orphaned.items(), key=lambda item: (item[1], item[0])):
            if now - ended > HANDOVER:
                del self._orphaned[kind]
                self._visible.discard(kind)
                self._complete.discard(kind)
                gaps.append(self._numbered(with_payload(max(ended, self._time), GAP, _ENDED, kind)))
        return gaps

    def _version(self, event: Event, source: int, unordered: bool) -> Event | None:
        key = key_of(event)
        if key == _KUBE_SYSTEM:
            self._check_cluster(event)
        listing = self._listing.get(event.kind)
        in_list = event.type == LISTED and listing is not None and listing[0] == source
        if event.type == LISTED and not in_list and _is_of_dump(event) and self.is_seen_by_other(event.kind, source):
            return None  # a dump's time is a guess, and the other source will tell when this version came
        if self.known.was_deleted(key, event.uid) and (event.uid or event.type == DELETED):
            return None
        known = self.known.get(key)
        if known and (unordered or known.source != source) and _is_outdated(event, known):
            if listing and in_list:
                listing[1].add(key)
                same = known.event.resource_version == event.resource_version
                return event if same else self._listed_again(known, event.time)
            return None
        if listing:
            listing[1].add(key)
        self.known.record(event, source)
        return event

    def _check_cluster(self, event: Event) -> None:
        known = self.known.get(_KUBE_SYSTEM)
        if known and known.event.uid and event.uid and known.event.uid != event.uid:
            raise UserError(
                f"the inputs are of two clusters (kube-system has the uids {known.event.uid} and {event.uid}); "
                "audit them apart, each with its own --cluster"
            )

    def _take_control(self, control: Event, source: int) -> list[Event]:
        kind = control.kind
        covered = self.is_seen_by_other(kind, source)
        listing = self._listing.get(kind)
        if control.type == LIST_BEGIN:
            if (covered and kind in self._complete) or (listing and listing[0] != source):
                return []
            self._listing[kind] = source, set()
            return [control]
        if control.type == GAP:
            lost = msgspec.json.decode(control.object, type=Gap).lost
            self._seeing[kind].discard(source)
            if lost:
                self._lost_at[source, kind] = control.time
            if covered:
                return []
            self._orphaned.pop(kind, None)
            self._visible.discard(kind)
            if lost:
                self._complete.discard(kind)
            return [control]
        self._seeing[kind].add(source)
        self._orphaned.pop(kind, None)
        was_visible = kind in self._visible
        self._visible.add(kind)
        if listing and listing[0] == source:
            del self._listing[kind]
            if control.type == LIST_END:
                if not ends_partial_list(control):
                    self._complete.add(kind)
                return [*self._unlisted(kind, source, listing[1], control.time), control]
        if was_visible:
            return []
        if control.type == LIST_END:  # of a list that was left out; the one that is passed on will end by itself
            return [] if listing else [self._numbered(Event(control.time, RESUMED, kind))]
        return [control]

    def _unlisted(self, kind: str, source: int, listed: set[Key], time: int) -> Iterator[Event]:
        """Yield the objects that a list lacks and that another source still follows, as listed.

        A list may be older than what another source has seen, and must not make that vanish.
        """
        for known in self.known.of_kind(kind):
            key = key_of(known.event)
            if key in listed:
                continue
            is_followed = known.source != source and known.source in self._seeing[kind]
            if is_followed and known.event.time > self._lost_at.get((known.source, kind), -1):
                yield self._listed_again(known, time)
            else:
                self.known.forget(key)

    def _listed_again(self, known: Known, time: int) -> Event:
        return self._numbered(msgspec.structs.replace(known.event, time=time, type=LISTED))

    def _is_new_note(self, event: Event, source: int) -> bool:
        if event.time != self._notes_time:
            self._notes, self._notes_time = {}, event.time
        return self._notes.setdefault((event.type, event.namespace, event.name, bytes(event.object)), source) == source

    def _numbered(self, event: Event) -> Event:
        self._seq += 1
        event.epoch, event.seq = self._epoch, self._seq
        return event


def _is_of_dump(event: Event) -> bool:
    return event.epoch.startswith(InputFormat.DUMP)


def _is_outdated(event: Event, known: Known) -> bool:
    if event.uid != known.event.uid:
        return event.type == DELETED and bool(event.uid and known.event.uid)
    if event.type == DELETED:
        return False
    if "+" in known.event.resource_version and event.kind == "Pod":
        # A binding has no version of its own, so a write that raced with it can look newer. No pod is ever unbound.
        bound = b'"nodeName"'
        if bound in bytes(known.event.object) and bound not in bytes(event.object):
            return True
    return not is_newer(event.resource_version, known.event.resource_version)
