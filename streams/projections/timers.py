"""Timers in event time. The fold reads no clock, so a deadline fires when an event later than it arrives."""

import heapq

NEVER = 1 << 62

Timer = tuple[int, str, str]  # when, whose, and about what


class Timers:
    def __init__(self, timers: list[Timer] | None = None) -> None:
        self._due = {(owner, key): time for time, owner, key in timers or ()}
        self._heap = sorted(timers or ())
        self.next = self._heap[0][0] if self._heap else NEVER

    def set(self, owner: str, key: str, time: int) -> None:
        if self._due.get((owner, key)) != time:
            self._due[owner, key] = time
            heapq.heappush(self._heap, (time, owner, key))
            self.next = self._heap[0][0]

    def cancel(self, owner: str, key: str) -> None:
        self._due.pop((owner, key), None)

    def pop_due(self, until: int) -> Timer | None:
        while self.next <= until:
            time, owner, key = heapq.heappop(self._heap)
            self.next = self._heap[0][0] if self._heap else NEVER
            if self._due.get((owner, key)) == time:
                del self._due[owner, key]
                return time, owner, key
        return None

    def all_set(self) -> list[Timer]:
        return sorted((time, owner, key) for (owner, key), time in self._due.items())
