"""How far the Pod watch is behind, judged by how old new pods are when they arrive."""

from msgspec import Struct

from streams.timestamps import MINUTE, SECOND, parse_time

# A creation time is cut to the second, and a healthy watch takes a moment too.
_NOISE = 2 * SECOND
# With no new pod to measure it by, a lag is taken to last this long.
_MEMORY = 5 * MINUTE
# The clocks are taken to drift apart by up to one part in this many, so that a step of either is forgotten in time.
_DRIFT = 100


class WatchLag(Struct):
    created: str = ""  # the latest creation time seen
    measured: int = 0
    clock_offset: int | None = None  # the least age at arrival, which is how far the API server's clock is behind
    lag: int = 0

    def note_new_pod(self, now: int, created: str) -> None:
        if created <= self.created:
            return
        try:
            age = now - parse_time(created)
        except ValueError:
            return
        drifted = age if self.clock_offset is None else self.clock_offset + (now - self.measured) // _DRIFT
        self.created, self.measured, self.clock_offset = created, now, min(age, drifted)
        self.lag = age - self.clock_offset if age - self.clock_offset > _NOISE else 0

    def corrected(self, now: int) -> int:
        """Return when a change to a pod that arrives now has happened."""
        return now - self.lag if now - self.measured <= _MEMORY else now
