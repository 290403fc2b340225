"""What can be seen of each kind, and since when. A verdict is only as good as the watches that it rests on."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from streams.events import EVERY_KIND, METRIC, STARTING, Gap
from streams.registry import REQUIRED_KINDS, WATCHED_KINDS
from streams.timestamps import SECOND

_NOT_LISTED = "it has not been listed"
_UNHEALTHY = "its watch is not known to be alive"


def expand(kind: str) -> tuple[str, ...]:
    """Return the kinds that a list or a PARTIAL vouches for.

    Whoever wrote EVERY_KIND may not have known the optional ones.
    """
    return REQUIRED_KINDS if kind == EVERY_KIND else (kind,)


class WatchStatus(Struct, rename={"broken_lists": "spoilt", "in_general_gap": "blanketed"}):
    gaps: dict[str, Gap] = {}  # by kind, what made it blind
    in_general_gap: set[str] = set()  # kinds whose only trouble is a gap of every kind
    unhealthy: set[str] = set()
    is_live: bool = False  # ticks report the watches' health, though some seconds late
    seen_since: dict[str, int] = {}  # when each kind last came into view
    first_seen: dict[str, int] = {}
    listing: dict[str, set[str]] = {}  # for a list under way, the keys that it has shown
    broken_lists: set[str] = set()  # lists under way of which a part was lost
    unread: set[str] = set()  # kinds with a malformed object since their last list began
    listed_at: dict[str, int] = {}
    partial: set[str] = set()  # older objects may exist unseen
    lossy: set[str] = set()  # some changes were lost
    born_in_view: set[str] = set()  # nodes created while pods were partial, which therefore hold no unseen pod
    diverged: set[str] = set()  # lossy kinds of which the source does not know what was lost
    current_until: dict[str, int] = {}  # by kind or EVERY_KIND, as a live source's last tick proved

    def why_blind(self, kind: str) -> str | None:
        if kind in self.gaps:
            return str(self.gaps[kind])
        if kind in self.unhealthy:
            return _UNHEALTHY
        if kind in self.seen_since:
            return None
        return "it has no sample" if kind.startswith(METRIC) else _NOT_LISTED

    def clear_since(self, kinds: Iterable[str]) -> int | None:
        """Return since when all these kinds have been in view, or None if one is blind."""
        since = 0
        for kind in kinds:
            if kind in self.gaps or kind in self.unhealthy or kind not in self.seen_since:
                return None
            since = max(since, self.seen_since[kind])
        return since

    def is_current(self, kinds: Iterable[str], time: int) -> bool:
        """Return whether every change to these kinds up to that time has arrived. A file's were put in order."""
        proved = self.current_until
        return not proved or all(proved.get(kind, proved[EVERY_KIND]) >= time for kind in kinds)

    def note_proofs(self, behind: Mapping[str, int], now: int) -> None:
        self.current_until = {kind: now - seconds * SECOND for kind, seconds in behind.items()}
        if behind:
            self.current_until.setdefault(EVERY_KIND, now)

    def first_unseen(self, kinds: Iterable[str]) -> str | None:
        """Return a kind of which objects may exist unseen."""
        return next((kind for kind in kinds if self.why_blind(kind) or kind in self.partial), None)

    def clear_throughout(self, kinds: Iterable[str], since: int) -> bool:
        clear = self.clear_since(kinds)
        return clear is not None and clear <= since

    @property
    def is_rebuilding(self) -> bool:
        """Whether pods or nodes are being listed after a time out of view, so that the cluster is only half there."""
        listing = self.listing
        return bool(
            listing and (("Pod" in listing and self.why_blind("Pod")) or ("Node" in listing and self.why_blind("Node")))
        )

    @property
    def unwatched(self) -> list[str]:
        """The optional kinds that the source has not shown at all. They are blind, but that is no fault."""
        return [name for name, kind in WATCHED_KINDS.items() if kind.optional and name not in self.seen_since]

    def affected(self, which: str) -> list[str]:
        """Return the kinds that trouble with `which` puts out of view."""
        if which != EVERY_KIND:
            return [which]
        return [
            kind for kind in WATCHED_KINDS if kind in REQUIRED_KINDS or kind in self.seen_since or kind in self.listing
        ]

    def may_hide_pods(self, node: str) -> bool:
        return "Pod" in self.partial and node not in self.born_in_view

    def lose(self, which: str, gap: Gap) -> None:
        if (which, gap.reason) == (EVERY_KIND, STARTING):  # the new watcher may be an older one, or have an older role
            for kind in WATCHED_KINDS.keys() - REQUIRED_KINDS:
                self.forget(kind)
        for kind in self.affected(which):
            if which != EVERY_KIND:
                self.in_general_gap.discard(kind)
            elif kind not in self.gaps:
                self.in_general_gap.add(kind)
            if which != EVERY_KIND or kind in self.in_general_gap:
                self.gaps[kind] = gap
            if gap.lost:
                self.lossy.add(kind)
                self.broken_lists.add(kind)
                if not gap.at_source:
                    self.diverged.add(kind)

    def note_unreadable(self, kind: str) -> None:
        for kinds in (self.lossy, self.unread, self.diverged):
            kinds.add(kind)

    def is_mended_by_changes(self, kind: str) -> bool:
        """Return whether a list of changes leaves the kind as a whole list would."""
        is_whole = kind in self.listed_at and kind in self.seen_since and kind not in self.partial
        return is_whole and kind in self.listing and kind not in self.diverged and kind not in self.broken_lists

    def resume(self, which: str, time: int) -> None:
        for kind in sorted(self.in_general_gap) if which == EVERY_KIND else (which,):
            if kind in self.seen_since:
                self.regain(kind, time)

    def begin_list(self, kind: str) -> None:
        self.listing[kind] = set()
        self.broken_lists.discard(kind)
        self.unread.discard(kind)

    def regain(self, kind: str, time: int) -> None:
        self.in_general_gap.discard(kind)
        if self.gaps.pop(kind, None) is not None or kind not in self.seen_since:
            self.seen_since[kind] = time
            self.first_seen.setdefault(kind, time)

    def begin_partial(self, which: str, time: int) -> None:
        for kind in expand(which):
            if kind not in self.listed_at or kind in self.gaps or kind not in self.seen_since:
                self.partial.add(kind)
            self.regain(kind, time)

    def end_list(self, kind: str, time: int) -> None:
        del self.listing[kind]
        if kind in self.broken_lists:
            self.begin_partial(kind, time)
            return
        self.listed_at[kind] = time
        if kind in self.unhealthy:
            self.set_unhealthy(self.unhealthy - {kind}, time)
        self.partial.discard(kind)
        if kind not in self.unread:
            self.lossy.discard(kind)
            self.diverged.discard(kind)
        if kind == "Pod":
            self.born_in_view.clear()
        self.regain(kind, time)

    def forget(self, kind: str) -> None:
        self.gaps.pop(kind, None)
        self.seen_since.pop(kind, None)
        self.listing.pop(kind, None)
        self.in_general_gap.discard(kind)

    def set_unhealthy(self, kinds: set[str], time: int) -> None:
        for kind in self.unhealthy - kinds:
            if kind in self.seen_since:
                self.seen_since[kind] = time
        self.unhealthy = kinds
