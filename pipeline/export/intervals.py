"""The stretches of time that a finding depends on. Its cause may lie weeks before it, and its end weeks after."""

from collections.abc import Iterable
from typing import NamedTuple

from streams.findings import Finding
from streams.model import SAMPLE_LIFE
from streams.timestamps import MINUTE, SECOND, parse_time

_TAIL = 10 * SECOND
_AFTERMATH = 6 * MINUTE  # of a finding that is still open; the scheduler's flush comes within it
_SHORTEST_OMISSION = 10 * MINUTE


class Interval(NamedTuple):
    """A span of a history's time."""

    start: int  # the state is taken here, and the events that are later follow it
    end: int


def _moments(finding: Finding, log_end: int) -> list[int]:
    times = [finding.since, finding.detected_at, *(entry.time for entry in finding.evidence)]
    last = parse_time(finding.resolved_at) if finding.resolved_at else parse_time(finding.detected_at) + _AFTERMATH
    return [*map(parse_time, times), min(last, log_end)]


def stretches_of(episodes: Iterable[Finding], grace: int, first: int, last: int) -> list[Interval]:
    """The history holds what is after `first`, up to `last`. Each moment has as much lead as any detector needs."""
    lead = grace + SAMPLE_LIFE + _TAIL
    intervals: list[Interval] = []
    for moment in sorted({moment for finding in episodes for moment in _moments(finding, last) if moment >= first}):
        start, end = max(moment - lead, first), min(moment + _TAIL, last)
        if intervals and start - intervals[-1].end < _SHORTEST_OMISSION:
            start = intervals.pop().start
        intervals.append(Interval(start, end))
    return intervals
