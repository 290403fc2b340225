"""Writes the rows of the view `gaps`: the intervals in which a kind could not be seen."""

from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from streams.cache.watch_status import WatchStatus
from streams.events import EVERY_KIND, LONGEST_SILENCE, Gap
from streams.rows import GapRow

_UNHEALTHY = "unhealthy"


class OpenGaps(Struct):
    """The gaps that have not ended. Each method returns the rows to write."""

    by_kind_and_reason: dict[str, GapRow] = {}

    def begin(self, kind: str, gap: Gap, now: int) -> list[GapRow]:
        """Note a gap. One that repeats an open gap's reason continues it."""
        key = f"{kind} {gap.reason}"
        row = self.by_kind_and_reason.get(key) or GapRow(kind, gap.reason, now, message=gap.message)
        self.by_kind_and_reason[key] = row = replace(row, lost=row.lost or gap.lost)
        return [row]

    def end_those_in_view(self, watches: WatchStatus, now: int, *, of_every_kind: bool) -> list[GapRow]:
        """End the gaps whose kinds can be seen again. `of_every_kind` says that the source has vouched for all."""

        def is_over(row: GapRow) -> bool:
            if row.kind == EVERY_KIND:
                return of_every_kind or not watches.in_general_gap
            return row.kind not in watches.gaps

        return self._end(lambda row: row.reason != _UNHEALTHY and is_over(row), now)

    def note_tick(self, unhealthy: Collection[str], now: int, last_tick: int) -> list[GapRow]:
        """Note the watches that a tick calls unhealthy, and the silence before it if that was long."""
        rows = [GapRow(EVERY_KIND, "silence", last_tick, now)] if 0 < last_tick < now - LONGEST_SILENCE else []
        rows += self._end(lambda row: row.reason == _UNHEALTHY and row.kind not in unhealthy, now)
        for kind in unhealthy:
            if f"{kind} {_UNHEALTHY}" not in self.by_kind_and_reason:
                rows += self.begin(kind, Gap(_UNHEALTHY), now)
        return rows

    def _end(self, is_over: Callable[[GapRow], bool], now: int) -> list[GapRow]:
        keys = [key for key, row in self.by_kind_and_reason.items() if is_over(row)]
        return [replace(self.by_kind_and_reason.pop(key), ended=now) for key in keys]
