"""Folds stored history again with today's detectors, and compares the findings. It writes nothing."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from pipeline.store.read.history import History, select_findings
from streams.events import CONFIG, Event, with_payload
from streams.findings import Finding
from streams.settings import Config
from streams.timestamps import format_time

# What a finding claims. Its sentences are left out, as any release may reword them.
COMPARED = ("severity", "node", "policy", "reason", "cause", "since", "detected_at", "resolved_at")


class Difference(msgspec.Struct, frozen=True):
    change: Literal["appears", "changes", "goes"]
    fields: tuple[str, ...]  # those that differ
    before: Finding | None
    after: Finding | None


class Recheck(msgspec.Struct, frozen=True):
    events: int
    unchanged: int
    differences: tuple[Difference, ...]


def recheck(
    history: History, clusters: list[str], settings: Config, namespace: str | None, since: int | None, until: int | None
) -> Recheck:
    """The fold always covers the whole history. The namespace and the times choose among its findings."""
    events, unchanged, differences = 0, 0, []
    for cluster in clusters:
        # A writer may be at work, so what it commits after this moment is left out on both sides.
        start, end = history.span(cluster)
        stored = {finding.id: _as_of(finding, format_time(end)) for finding in history.findings(cluster)}
        count, refolded = _refold(history, cluster, settings, end)
        before, after = (
            {f.id: f for f in select_findings(side.values(), namespace, since, until) if _within(f, start, end)}
            for side in (stored, refolded)
        )
        chosen = [(stored.get(id), refolded.get(id)) for id in before | after]
        found = list(_compare(chosen))
        events, unchanged = events + count, unchanged + len(chosen) - len(found)
        differences += found
    return Recheck(events, unchanged, tuple(differences))


def _refold(history: History, cluster: str, settings: Config, end: int) -> tuple[int, dict[str, Finding]]:
    processor = history.first_processor(cluster)
    found, count = {finding.id: finding for finding in processor.open_findings()}, 0
    for event in history.events(cluster, until=end):
        if not count:
            processor.apply(with_payload(processor.time, CONFIG, settings))
        processor.apply(_overridden(event, settings) if event.type == CONFIG else event)
        found |= {finding.id: finding for finding in processor.take_findings()}
        count += 1
    return count, found


def _overridden(event: Event, settings: Config) -> Event:
    try:
        logged = msgspec.json.decode(event.object, type=Config)
    except msgspec.DecodeError:
        return event
    return msgspec.structs.replace(event, object=msgspec.Raw(msgspec.json.encode(logged.updated(settings))))


def _as_of(finding: Finding, end: str) -> Finding:
    return msgspec.structs.replace(finding, resolved_at=None) if (finding.resolved_at or "") > end else finding


def _within(finding: Finding, start: int, end: int) -> bool:
    """One that ended before retention's cut cannot be found again."""
    return finding.detected_at <= format_time(end) and (finding.resolved_at or "9") > format_time(start)


def _compare(pairs: list[tuple[Finding | None, Finding | None]]) -> Iterator[Difference]:
    for before, after in pairs:
        if before is None or after is None:
            yield Difference("goes" if before else "appears", (), before, after)
        elif fields := tuple(name for name in COMPARED if getattr(before, name) != getattr(after, name)):
            yield Difference("changes", fields, before, after)
