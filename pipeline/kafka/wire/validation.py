"""Decides which of a cluster's records enter its history, and where gaps belong.

It reads no clock and asks no one, so a worker that lags, or reads a record again after a crash, decides the same.
"""

import logging
from typing import TypeVar

import msgspec

from pipeline.kafka.wire.records import EventRecord, pinned_uid
from pipeline.terminal import printable
from streams.events import EVERY_KIND, GAP, RESUMED, Event, Gap, with_payload
from streams.timestamps import SECOND, format_time

log = logging.getLogger(__name__)
V = TypeVar("V")

_TAKEOVER = 15 * SECOND
_FILE_OVERLAP = 5 * SECOND  # a rotated log may begin a little before its predecessor ends
_REMEMBERED_ORIGINS = 32
_REMEMBERED_FILES = 256


class Refused(Exception):
    """The record is sound but does not belong in this history. The message says why."""


def wrong_partition(cluster: str, home: int) -> Refused:
    return Refused(
        f"cluster {cluster} is read from partition {home}, and order does not hold across partitions: "
        "to have more partitions, move to a new --topic-prefix"
    )


class OriginState(msgspec.Struct, omit_defaults=True):
    """What is known of one origin."""

    next_number: int = 0
    refusal: str = ""
    ignored: bool = False  # a watcher that is not followed
    alone_since: int | None = None  # by its own clock: since when the followed watcher has been silent


class RecordValidator(msgspec.Struct, omit_defaults=True):
    """Checks a record against the origins and files that came before. It is committed with the cluster's events."""

    watcher: str = ""  # the origin that is followed
    origins: dict[str, OriginState] = {}
    files: dict[str, int] = {}  # for each published epoch, the last seq
    unreadable: int = 0  # records since the last readable one

    def validate(self, record: EventRecord, history_time: int, history_uid: str | None) -> list[Event]:
        """Return the events to append to the history, with any gap before them. Raises Refused."""
        seen = _remember(self.origins, record.origin.id, OriginState(), _REMEMBERED_ORIGINS)
        if seen.refusal:
            raise Refused(seen.refusal)
        missed = record.number - seen.next_number
        if missed < 0:
            return []
        try:
            _check_uid(record, history_uid)
            if record.origin.command == "watch":
                events = self._from_watcher(record, seen, history_time)
            else:
                events = self._from_files(record, history_time)
        except Refused as refusal:
            seen.refusal = str(refusal)
            raise
        seen.next_number = record.number + 1
        if not events:
            return []
        if missed:
            gap = Gap("lost-records", f"{missed} of this source's records did not arrive", lost=True)
            log.warning("Cluster %s: %s", record.cluster, gap.message)
            # After a few unreadable records the state is still worth judging. After an unknown loss it is not.
            events = gap_events(history_time or events[0].time, gap, resume=missed <= self.unreadable) + events
        self.unreadable = 0
        for event in events:
            if event.time < history_time:
                event.time = history_time
            history_time = event.time
        return events

    def _from_watcher(self, record: EventRecord, seen: OriginState, history_time: int) -> list[Event]:
        """The newest watcher is followed, since it begins with a list. Two streams are never mixed."""
        events = record.events
        if self.watcher and record.origin.id != self.watcher and record.number > 0:
            name = printable(record.origin.host or record.origin.id)
            if not seen.ignored:
                log.warning("Cluster %s has two watchers. The newer is followed, not that on %s", record.cluster, name)
                seen.ignored = True
            if seen.alone_since is None:
                seen.alone_since = events[0].time
            if events[-1].time - seen.alone_since < _TAKEOVER:
                return []
            gap = Gap("second-watcher", f"the watcher fell silent, and the one on {name} took over", lost=True)
            log.warning(
                "Cluster %s is blind until its next list: %s. Restart it to list now", record.cluster, gap.message
            )
            events = gap_events(history_time, gap, resume=False) + events
        self.watcher, seen.ignored = record.origin.id, False
        for other in self.origins.values():
            other.alone_since = None
        return events

    def _from_files(self, record: EventRecord, history_time: int) -> list[Event]:
        events = [event for event in record.events if not event.epoch or event.seq > self.files.get(event.epoch, -1)]
        # The command's own settings are not numbered. They come along with new events, and are repeats without.
        first = next((event for event in events if event.epoch), None)
        if first is None and len(events) < len(record.events):
            return []
        if self.watcher:
            raise Refused("a watcher feeds this cluster: publish files under another --cluster")
        if first and first.time < history_time - _FILE_OVERLAP:
            raise Refused(
                f"the files begin at {format_time(first.time)}, and the history has reached "
                f"{format_time(history_time)}: publish overlapping files in one command, under another --cluster"
            )
        for epoch, seq in {event.epoch: event.seq for event in events if event.epoch}.items():
            _remember(self.files, epoch, seq, _REMEMBERED_FILES)
            self.files[epoch] = seq
        return events


def gap_events(time: int, gap: Gap, resume: bool) -> list[Event]:
    """Without `resume` the cluster is blind until its next list."""
    return [with_payload(time, GAP, gap, EVERY_KIND), *([Event(time, RESUMED, EVERY_KIND)] if resume else [])]


def _check_uid(record: EventRecord, history_uid: str | None) -> None:
    uids = {history_uid, record.origin.cluster_uid, pinned_uid(record.events)} - {None}
    if len(uids) > 1:
        listed = " and ".join(sorted(printable(str(uid)) for uid in uids))
        raise Refused(f"two clusters use this name (kube-system has the uids {listed}): give each its own --cluster")


def _remember(recent: dict[str, V], key: str, default: V, limit: int) -> V:
    recent[key] = value = recent.pop(key, default)
    if len(recent) > limit:
        del recent[next(iter(recent))]
    return value
