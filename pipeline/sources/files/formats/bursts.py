"""Finds where a recording's lists begin and end. No line says so: a list is a burst of ADDED lines.

Lines that follow a listed object are held back until it is known whether the burst goes on. So a list ends at its last
object, and what happened just after it is judged.
"""

from collections import deque
from dataclasses import dataclass, field

import msgspec

from pipeline.sources.files.formats.control_events import Damage
from streams.events import EVERY_KIND, GAP, LIST_BEGIN, LIST_END, LISTED, PARTIAL, RESUMED, Event, Gap, with_payload
from streams.objects import WATCHED_KINDS
from streams.timestamps import SECOND

_PAUSE = 2 * SECOND  # a list that pauses for longer is over
_SLOW_LIST = 10 * SECOND  # how late a busy server may begin one kind's list
_BRAND_NEW = 3 * SECOND


@dataclass
class _Burst:
    start: int
    kinds: set[str]  # whose lists have not been ended
    is_first: bool = False
    last: int = 0  # when the last listed object came
    begun: dict[str, int] = field(default_factory=dict)  # when each kind's last listed object came
    over: set[str] = field(default_factory=set)  # kinds whose watch has begun, so that their list is over


class ListFinder:
    """Adds LIST_BEGIN and LIST_END to a recording's events. It needs every line only while it is `unsettled`."""

    def __init__(self, start: int) -> None:
        self._ready: list[Event | Damage] = [Event(start, LIST_BEGIN, kind) for kind in WATCHED_KINDS]
        self._held: list[Event | Damage] = []
        self._burst: _Burst | None = _Burst(start, set(WATCHED_KINDS), is_first=True, last=start)
        self._blind: dict[str, int] = {}  # since when
        self._all_relist = False
        self._expired: set[str] = set()  # kinds that cannot go on without a list
        self._alive: set[str] = set()  # kinds whose objects changed while they were thought blind
        self._just_listed: dict[str, int] = {}
        self._maybe_listed: deque[Event] = deque()
        self._start = start
        self._added: set[str] | None = set()  # uids, until it is known whether the file has its first lists
        self._is_continuation = False

    @property
    def unsettled(self) -> bool:
        return bool(self._burst or self._blind)

    def hole(self, time: int, gap: Gap) -> None:
        """Note that lines are missing before this time. A kind that was blind anyway loses nothing more."""
        self.other(time, Damage(gap, tuple(kind for kind in WATCHED_KINDS if kind not in self._blind)))

    def take_ready(self) -> list[Event | Damage]:
        if self._added is not None:
            if self._burst:
                return []
            self._decide_beginning()
        ready, self._ready = self._ready, []
        return ready

    def other(self, time: int, item: Event | Damage | None) -> None:
        self._advance(time)
        if item is not None:
            (self._held if self._burst else self._ready).append(item)

    def error(self, time: int, kind: str, gap: Gap) -> None:
        if kind and kind not in WATCHED_KINDS:
            return
        kinds = [kind] if kind else list(WATCHED_KINDS)
        if burst := self._burst:
            if time - burst.last > _PAUSE:
                self._close(burst)
            else:
                # Watches fail one after another, and an early one may have its new list before the last ERROR.
                self._just_listed |= {name: burst.begun[name] for name in kinds if name in burst.begun}
                for name in kinds:
                    burst.kinds.discard(name)
                    burst.begun.pop(name, None)
                if not burst.kinds:
                    self._close(burst)
        self._decide_beginning()
        if any(name not in self._blind for name in kinds):
            self.other(time, with_payload(time, GAP, gap, kind or EVERY_KIND))
        self._blind = dict.fromkeys(kinds, time) | self._blind
        self._alive.difference_update(kinds)
        self._all_relist |= not kind
        if gap.reason == "expired":
            self._expired.update(kinds)

    def added(self, time: int, kind: str, created: int, event: Event | None) -> None:
        """Take an ADDED line. `event` is None for an object that is not kept, which still shows that a list goes on."""
        self._advance(time)
        if event and self._added is not None:
            self._added.add(event.uid)
        if self._starts_relist(time, kind, created, event):
            self._open(time, set(self._blind) if self._all_relist else {kind})
        burst = self._burst
        if burst and self._is_listed(burst, time, kind, created):
            self._extend(burst, time, kind)
            if kind == "Namespace" or time - created > _BRAND_NEW:
                self._added = None
            if event:
                event.type = LISTED
                self._ready.append(event)
        else:
            self.other(time, event)

    def changed(self, time: int, kind: str, is_bookmark: bool, event: Event | None) -> None:
        self._advance(time)
        burst = self._burst
        if burst and event and self._added is not None:
            self._is_continuation |= event.uid not in self._added
        if burst and kind in burst.kinds:
            if burst.is_first or kind in burst.begun or is_bookmark:
                burst.over.add(kind)
            else:
                self._alive.add(kind)
        elif kind in self._blind:
            if self._all_relist:
                if not is_bookmark:
                    self._alive.add(kind)
            else:
                was_empty = is_bookmark and kind in self._expired
                for type in (LIST_BEGIN, LIST_END) if was_empty else (RESUMED,):
                    self.other(time, Event(time, type, kind))
                del self._blind[kind]
                self._expired.discard(kind)
        self.other(time, event)

    def finish(self) -> None:
        if self._burst:
            self._close(self._burst)

    def _decide_beginning(self) -> None:
        """Replace the first lists with PARTIAL if the file is the later part of a recording.

        Such a file lists nothing old, and changes objects that it never added.
        """
        if self._added is not None and self._is_continuation:
            if self._burst:
                self._close(self._burst)
            rest = [item for item in self._ready if isinstance(item, Damage) or item.type not in (LIST_BEGIN, LIST_END)]
            self._ready = [*(Event(self._start, PARTIAL, kind) for kind in WATCHED_KINDS), *rest]
        self._added = None

    def _starts_relist(self, time: int, kind: str, created: int, event: Event | None) -> bool:
        if not self._all_relist:
            return kind in self._blind
        # Creation times are whole seconds.
        if created + SECOND <= max(self._blind.values()) or time - created > _BRAND_NEW:
            return True
        if event:  # from a watch that still runs, or the first object of the list
            self._maybe_listed.append(event)
        while self._maybe_listed and time - self._maybe_listed[0].time > _PAUSE:
            self._maybe_listed.popleft()
        return False

    def _open(self, time: int, kinds: set[str]) -> None:
        if self._burst and time - self._burst.last > _PAUSE:
            self._close(self._burst)
        burst = self._burst = self._burst or _Burst(time, set(), last=time)
        self._release(burst, burst.over & burst.kinds)
        self._ready += (Event(time, LIST_BEGIN, kind) for kind in sorted(kinds))
        burst.start = burst.last = time
        burst.kinds |= kinds
        burst.over -= kinds
        self._blind = {kind: since for kind, since in self._blind.items() if kind not in kinds}
        self._expired -= kinds
        self._all_relist = False
        self._alive |= {kind for kind, at in self._just_listed.items() if time - at <= _PAUSE}
        self._just_listed = {}
        while self._maybe_listed:
            event = self._maybe_listed.popleft()
            if time - event.time <= _PAUSE and event.kind in kinds:
                self._extend(burst, time, event.kind)
                self._ready.append(msgspec.structs.replace(event, time=time, type=LISTED))

    def _is_listed(self, burst: _Burst, time: int, kind: str, created: int) -> bool:
        if created >= burst.start:
            return False
        if kind not in WATCHED_KINDS:
            return time - burst.last <= _PAUSE and created < burst.start - _BRAND_NEW
        if kind not in burst.kinds or kind in burst.over:
            return False
        if kind in burst.begun:
            return time - max(burst.begun[kind], burst.start) <= _PAUSE
        return time - burst.start <= _PAUSE or created > 0

    def _extend(self, burst: _Burst, time: int, kind: str) -> None:
        if self._held or time - burst.last > _PAUSE:
            paused = {name for name, last in burst.begun.items() if time - last > _PAUSE}
            self._release(burst, (burst.over | paused) & burst.kinds)
        burst.last = time
        if kind in burst.kinds:
            burst.begun[kind] = time

    def _advance(self, time: int) -> None:
        if (burst := self._burst) and time - burst.last > _PAUSE:
            awaited = burst.kinds - burst.over - burst.begun.keys()
            if not awaited or time - burst.last > _SLOW_LIST:
                self._close(burst)

    def _close(self, burst: _Burst) -> None:
        self._release(burst, set(burst.kinds))
        self._burst = None

    def _release(self, burst: _Burst, ended: set[str]) -> None:
        for kind in sorted(ended):
            was_not_listed = kind in self._alive and kind not in burst.begun
            self._ready.append(Event(burst.last, RESUMED if was_not_listed else LIST_END, kind))
        burst.kinds -= ended
        self._alive -= ended
        self._ready += self._held
        self._held = []
