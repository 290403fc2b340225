"""Tells a quiet watch from a dead or a late one.

A watch that says nothing proves nothing, and the server sends a bookmark only once a minute. So each watch request
is a round of a few seconds that the server itself ends, and the next resumes on the same connection. A bookmark, or
the end of a round that left no backlog, proves that all that the server has sent has been read. That the server
itself is current is for CacheCheck to tell.
"""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from streams.settings import DEFAULT_GRACE_SECONDS, Config

_QUIET_SECONDS = 0.5
_LATE_SECONDS = 1.5
_LIGHT_BYTES = 1 << 20


@dataclass(frozen=True)
class Pace:
    """How long a watch request lasts, and how late it may be."""

    round: int = 5  # seconds. The server sends a bookmark 2 s before the end, so 3 is the least.
    slack: float = 3.0

    @classmethod
    def of(cls, config: Config) -> "Pace":
        grace = DEFAULT_GRACE_SECONDS if config.grace_seconds is None else config.grace_seconds
        return cls(round=max(3, min(5, int(grace / 4))))

    @property
    def patience(self) -> float:
        return self.round + self.slack

    def left_no_backlog(self, lasted: float, last_silence: float, size: int) -> bool:
        """A backlog on a slow link makes the end late, and on a fast one it makes the round heavy."""
        punctual = self.round <= lasted <= self.round + _LATE_SECONDS
        return last_silence >= _QUIET_SECONDS or (punctual and size < _LIGHT_BYTES)


class Marker(NamedTuple):
    """A version that the server had at a moment. A watch is current as of the moment only once it has the version."""

    moment: float
    version: float


class Liveness:
    """Up to when one watch is known to have brought every change."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._proved_at = -math.inf
        self._version = 0
        self._expected: dict[Hashable, Marker] = {}

    @property
    def current_at(self) -> float:
        """The monotonic time up to which every change is known to have been read."""
        return min([self._proved_at, *(marker.moment for marker in self._expected.values())])

    @property
    def is_awaiting(self) -> bool:
        return bool(self._expected)

    def expect(self, source: Hashable, version: float, moment: float) -> None:
        """No proof counts beyond `moment` until the watch reaches the version. A source keeps its earliest claim."""
        earlier = self._expected.get(source, Marker(moment, version))
        self._expected[source] = Marker(earlier.moment, min(earlier.version, version))
        self.reach(self._version)

    def forget(self, source: Hashable) -> None:
        self._expected.pop(source, None)

    def reach(self, version: int) -> None:
        self._version = version
        if self._expected:
            self._expected = {source: marker for source, marker in self._expected.items() if marker.version > version}

    def restart(self, version: int) -> None:
        """For a new list, whose version can be lower after a restore of etcd."""
        self._version, self._expected = version, {}

    def prove(self, moment: float) -> None:
        self._proved_at = max(self._proved_at, moment)

    def prove_round(self, opened_at: float) -> None:
        """However late we read it, the server wrote nothing after the round's time was up."""
        self.prove(min(time.monotonic(), opened_at + self._pace.round))

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.current_at <= self._pace.patience
