"""The time that events are stamped with.

A history's time never goes back, so one wrong jump forward would date it in the future for good. This machine's clock
is therefore believed only as far as the monotonic clock or the API server's agrees.
"""

import logging
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime

from streams.timestamps import SECOND, format_time, from_datetime

log = logging.getLogger(__name__)

_TOLERANCE = 5 * SECOND
_NOTABLE_SKEW = 30 * SECOND  # an answer may be read some seconds after it was dated


class Clock:
    """Times are in microseconds. The two clocks that it is given tell nanoseconds."""

    def __init__(
        self,
        not_before: int = 0,
        wall: Callable[[], int] = time.time_ns,
        monotonic: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self._wall, self._monotonic = wall, monotonic
        self._time, self._read_at = not_before, monotonic() // 1000
        self._trusted = wall() // 1000 - self._read_at  # what to add to the monotonic clock for the trusted time
        self._has_heard_server = self._is_skewed = self._is_held = self._is_waiting = False

    def hear_server(self, date_header: str) -> None:
        """The first answer sets the trusted time. Later ones move it forward as far as this machine's clock agrees."""
        try:
            server = from_datetime(parsedate_to_datetime(date_header)) + SECOND // 2  # it is rounded down
        except (ValueError, OverflowError):
            return
        wall, read_at = self._wall() // 1000, self._monotonic() // 1000
        self._trusted = max(self._trusted, min(server, wall) - read_at) if self._has_heard_server else server - read_at
        self._has_heard_server = True
        was_skewed, self._is_skewed = self._is_skewed, abs(wall - server) > _NOTABLE_SKEW
        if self._is_skewed and not was_skewed:
            log.warning("this machine's clock says %s, and the API server's %s", format_time(wall), format_time(server))

    def now(self) -> int:
        """After the clock is set back, time runs a little slow until it agrees. If it stood, no deadline would fire."""
        wall, read_at = self._wall() // 1000, self._monotonic() // 1000
        trusted = self._trusted + read_at
        is_held = wall > trusted + _TOLERANCE
        believed = trusted if is_held else wall
        self._time = max(believed, self._time + (read_at - self._read_at) * 95 // 100)
        self._read_at = read_at
        is_waiting = self._time > believed + _NOTABLE_SKEW
        if is_held and not self._is_held:
            log.warning("this machine's clock is %d s ahead, and is not followed", (wall - trusted) // SECOND)
        if is_waiting and not self._is_waiting:
            log.warning(
                "the history has reached %s, %d s ahead of the clock, and its time cannot go back: it runs 5%% slow "
                "until they agree. To begin anew at the right time, record under another --cluster",
                format_time(self._time),
                (self._time - believed) // SECOND,
            )
        self._is_held, self._is_waiting = is_held, is_waiting
        return self._time
