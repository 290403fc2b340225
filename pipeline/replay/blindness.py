"""The stretches in which the recorder could not see."""

from pipeline.replay.entry_log import EntryLog
from pipeline.replay.timeline import State
from pipeline.replay.tracks import Track
from streams.events import METRIC
from streams.model import WatchStatus
from streams.objects import REQUIRED_KINDS
from streams.wording import abridged

# Other kinds matter to few pods, and one that is forbidden for good must not hatch every timeline.
_ALWAYS_NEEDED = frozenset({"Pod", "Node"})


class BlindSpans:
    def __init__(self, log: EntryLog) -> None:
        self._log = log
        self._blind: dict[str, str] = {}
        self._state: State | None = None
        self._since = 0
        self._kinds: dict[str, str] = {}  # all that were blind in the present stretch
        self.track = Track()
        self.ever = False

    def see(self, time: int, watches: WatchStatus, needed: set[str]) -> bool:
        """`needed` are the further kinds and metrics that the timeline depends on. Returns whether that changed."""
        troubled = {*watches.gaps, *watches.unhealthy}.difference(watches.unwatched)
        kinds = sorted(kind for kind in troubled if kind in needed or not kind.startswith(METRIC))
        return self._turn(time, {kind: watches.why_blind(kind) or "" for kind in kinds}, needed)

    def fall_silent(self, time: int) -> None:
        self._turn(time, dict.fromkeys(REQUIRED_KINDS, "the recorder was not running"), set())

    def _turn(self, time: int, blind: dict[str, str], needed: set[str]) -> bool:
        """Watches fail and recover one by one, so a span goes on for as long as its state is the same."""
        if blind.keys() == self._blind.keys():
            return False
        state: State | None = None
        if blind:
            state = "absent" if (_ALWAYS_NEEDED | needed).isdisjoint(blind) else "blind"
        if lost := [kind for kind in blind if kind not in self._blind]:
            self._log.write(time, "gap", "recorder", f"Cannot see {_named(lost)}: {blind[lost[0]]}")
        elif state != self._state:
            text = f"Sees all but {_named(list(blind))} again" if blind else "Sees everything again"
            self._log.write(time, "gap", "recorder", text)
        if state != self._state:
            self._state, self._since, self._kinds = state, time, {}
        self._kinds |= blind
        verb = "Blind to" if state == "blind" else "Does not see"
        self.track.turn(self._since, state, f"{verb} {_named(list(self._kinds))}")
        self._blind, self.ever = blind, True
        return True


def _named(kinds: list[str]) -> str:
    return "the cluster" if set(kinds) >= set(REQUIRED_KINDS) else abridged(kinds)
