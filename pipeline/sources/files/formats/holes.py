"""Finds the intervals that are missing from inside a log.

Silence alone proves nothing: an idle cluster whose scheduler is down writes no line either. So a silence is a hole only
where something must have been written.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from pipeline.sources.files.formats.control_events import Damage
from pipeline.sources.files.formats.time_order import Stray
from pipeline.sources.files.times import read_time
from streams.events import Gap
from streams.timestamps import MINUTE, SECOND, format_duration, format_time

_SHORTEST = 10 * SECOND
_STEADY = MINUTE  # a log with no silence for this long has a heartbeat
_NODE_REPORTS = 15 * MINUTE  # three times as long as a kubelet ever keeps quiet
_LEASE_FIELD = re.compile(rb'"(acquireTime|renewTime|leaseDurationSeconds)"\s*:\s*"?([\w:.+-]+)')


class Hole(NamedTuple):
    start: int
    end: int

    @property
    def gap(self) -> Gap:
        text = f"no line shows the {format_duration(self.end - self.start)} after {format_time(self.start)}"
        return Gap("missing", text, lost=True)

    @property
    def damage(self) -> Damage:
        return Damage(self.gap)


class _Renewal(NamedTuple):
    time: int
    held_for: int  # by the holder's own clock
    duration: int


class HoleFinder:
    """Finds the holes in one log, whose lines it takes in any order."""

    def __init__(self) -> None:
        self._seconds: dict[int, tuple[int, int]] = {}  # the first and last time of each second that has a line
        self._renewals: list[_Renewal] = []

    def add(self, time: int, line: bytes) -> None:
        first, last = self._seconds.get(time // SECOND, (time, time))
        self._seconds[time // SECOND] = min(first, time), max(last, time)
        if b'"acquireTime"' in line:
            self._add_renewal(time, dict(_LEASE_FIELD.findall(line)))

    def _add_renewal(self, time: int, lease: dict[bytes, bytes]) -> None:
        try:
            held_for = read_time(lease[b"renewTime"].decode()) - read_time(lease[b"acquireTime"].decode())
            self._renewals.append(_Renewal(time, held_for, int(lease[b"leaseDurationSeconds"]) * SECOND))
        except (KeyError, ValueError):
            return

    def correct(self, strays: Iterable[Stray]) -> None:
        """Replace the times that are wildly wrong with their corrected ones."""
        for stray in (stray for stray in strays if stray.is_wild):
            for second in range(stray.run.earliest // SECOND, stray.run.latest // SECOND + 1):
                for time in self._seconds.pop(second, ()):
                    self.add(stray.corrected(time), b"")

    def holes(self) -> Iterator[Hole]:
        self._renewals.sort()
        seconds = sorted(self._seconds.values())
        steady_since = seconds[0][0] if seconds else 0
        # Where the log shows Leases, they may have been its only heartbeat, and their end is an outage.
        too_long = _NODE_REPORTS if self._renewals else _STEADY
        for (_, start), (end, _) in pairwise(seconds):
            if end - start > _SHORTEST:
                was_steady = start - steady_since >= _STEADY
                if (was_steady and end - start > too_long) or self._was_leader_at_work(start, end):
                    yield Hole(start, end)
                steady_since = end

    def _was_leader_at_work(self, start: int, end: int) -> bool:
        """Return whether a Lease was being renewed in this silence.

        A leader that fails to renew its Lease exits. So one that led before the silence ended was writing in it.
        """
        before = bisect_right(self._renewals, start, key=lambda renewal: renewal.time) - 1
        after = bisect_left(self._renewals, end, key=lambda renewal: renewal.time)
        if before < 0 or after == len(self._renewals):
            return False
        last, first = self._renewals[before], self._renewals[after]
        missed_outside = (start - last.time) + (first.time - end)
        led_since = first.time - first.held_for
        return end - start > first.duration > 2 * missed_outside and led_since < end - SECOND
