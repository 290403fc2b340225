"""Tells a quiet watch from a dead or a late one.

A watch that says nothing proves nothing, and the server sends a bookmark only once a minute. So each watch request
is a round of a few seconds that the server itself ends, and the next resumes on the same connection. A bookmark, or
the end of a round that left no backlog, proves that all that the server has sent has been read. That the server
itself is current is for CacheCheck to tell: its consistent reads give versions that the watch has to reach.
"""

import math
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from streams.settings import DEFAULT_GRACE_SECONDS, Config
from streams.versions import parse_version

_QUIET_SECONDS = 0.5
_LATE_SECONDS = 1.5
_LIGHT_BYTES = 1 << 20
# Of several API servers, the one that serves the watch may take some rounds to hear of a read. It does not take this.
_LONGEST_UNCONFIRMED = 60.0
_READS_KEPT = 128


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


class BookmarkProgress:
    """Whether the server brings a quiet kind's bookmarks up to the version of a consistent read, as it does from 1.31.

    Where it does not, a bookmark with an old version is no sign of a late watch, and has to be believed.
    """

    def __init__(self, server_version: str = "") -> None:
        self._is_possible = (parse_version(server_version) or (0, 0)) >= (1, 31)
        # It also needs an etcd that can report its progress, which shows within three rounds.
        self._expected_until = time.monotonic() + 3 * Pace.round

    def note(self) -> None:
        self._expected_until = time.monotonic() + _LONGEST_UNCONFIRMED / 2

    @property
    def is_expected(self) -> bool:
        return self._is_possible and time.monotonic() < self._expected_until


class Liveness:
    """Up to when one watch is known to have brought every change."""

    def __init__(self, pace: Pace, progress: BookmarkProgress | None = None, *, has_selector: bool = False) -> None:
        self._pace = pace
        self._has_selector = has_selector
        self._progress = progress or BookmarkProgress()
        self._proved_at = self._confirmed_at = self._late_until = -math.inf
        self._version = 0
        self._expected: dict[Hashable, Marker] = {}
        self._reads: deque[Marker] = deque(maxlen=_READS_KEPT)  # the consistent ones that the watch has yet to reach
        self._has_bookmarks = False
        self._prompt_bookmarks = 0  # in a row, each of which reached the latest read

    @property
    def current_at(self) -> float:
        """The monotonic time up to which the server says that it has sent every change."""
        return min([self._proved_at, *(marker.moment for marker in self._expected.values())])

    @property
    def confirmed_at(self) -> float:
        """The same, as far as versions prove it where they can. A cache that is behind also says that it is current."""
        can_confirm = self._has_bookmarks and self._progress.is_expected
        return min(self.current_at, self._confirmed_at) if can_confirm else self.current_at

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

    def note_read(self, version: int, moment: float) -> None:
        """Take the version that a consistent read found at that moment."""
        self._reads.append(Marker(moment, version))
        self.reach(self._version)

    def note_change(self, version: int) -> None:
        """Take a watched change. One that an old read had seen shows how far the watch is behind."""
        if self._reads and version <= self._reads[-1].version:
            now = time.monotonic()
            delay = now - next(read.moment for read in self._reads if read.version >= version)
            if delay > self._pace.patience:
                self._late_until = now + delay
        self.reach(version)

    def note_bookmark(self, version: int) -> None:
        self._has_bookmarks = True
        if self._reads and not self._has_selector:  # changes to the objects that it leaves out move its bookmarks too
            is_prompt = len(self._reads) == 1 and version >= self._reads[0].version
            self._prompt_bookmarks = self._prompt_bookmarks + 1 if is_prompt else 0
            if self._prompt_bookmarks > 1:  # etcd also reports its progress now and then, unasked
                self._progress.note()
        self.reach(version)

    def reach(self, version: int) -> None:
        self._version = version
        while self._reads and self._reads[0].version <= version:
            self._confirmed_at = self._reads.popleft().moment
        if self._expected:
            self._expected = {source: marker for source, marker in self._expected.items() if marker.version > version}

    def restart(self, version: int, moment: float = -math.inf) -> None:
        """For a list that began at that moment. Its version can be lower after a restore of etcd."""
        self._version, self._expected, self._confirmed_at = version, {}, moment
        self._reads.clear()

    def prove(self, moment: float) -> None:
        self._proved_at = max(self._proved_at, moment)

    def prove_round(self, opened_at: float) -> None:
        """However late we read it, the server wrote nothing after the round's time was up."""
        self.prove(min(time.monotonic(), opened_at + self._pace.round))

    @property
    def alive(self) -> bool:
        now = time.monotonic()
        is_overdue = now - self.current_at > self._pace.patience or now - self.confirmed_at > _LONGEST_UNCONFIRMED
        return not is_overdue and now >= self._late_until
