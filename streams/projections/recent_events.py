"""The newest Events about the pods and claims that still wait, which is all that a diagnosis needs of them."""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from streams.api.event import CLUSTER_AUTOSCALER_REASONS, ObjectEvent
from streams.api.pod import Pod
from streams.api.record import Record
from streams.api.storage.persistent_volume_claim import Claim
from streams.cache.cluster import ClusterState
from streams.karpenter.messages import is_only_a_simulation
from streams.timestamps import MINUTE

_SWEEP_EVERY = 5 * MINUTE
_REASONS_KEPT = 6
_SIGN_OF_LIFE_EVERY = 60 * MINUTE


class RecentEvents(Struct):
    by_subject: dict[str, list[ObjectEvent]] = {}  # the newest of each reason, oldest first
    cluster_autoscaler_seen: int = 0  # when it last wrote one, to within an hour
    next_sweep: int = 0

    def note(self, event: ObjectEvent, cluster: ClusterState, now: int) -> bool:
        """Keep the Event unless its object is known to wait no longer, and return whether anything was learned."""
        is_news = (
            event.reason in CLUSTER_AUTOSCALER_REASONS
            and event.last > self.cluster_autoscaler_seen + _SIGN_OF_LIFE_EVERY
        )
        if is_news:
            self.cluster_autoscaler_seen = event.last
        if _still_waits(cluster, event) is False or is_only_a_simulation(event.message):
            return is_news
        if now >= self.next_sweep and not cluster.watches.listing:
            self._sweep(cluster, now)
        known = self.by_subject.get(event.subject, [])
        for earlier in known:
            if (earlier.reason, earlier.uid) == (event.reason, event.uid):
                event = replace(event if event.last >= earlier.last else earlier, first=min(event.first, earlier.first))
        others = [other for other in known if (other.reason, other.uid) != (event.reason, event.uid)]
        self.by_subject[event.subject] = sorted([*others, event], key=attrgetter("last"))[-_REASONS_KEPT:]
        return True

    def about(self, kind: str, record: Record) -> list[ObjectEvent]:
        """Return the Events about an object, newest first."""
        events = self.by_subject.get(f"{kind}/{record.key}", ())
        return [event for event in reversed(events) if event.uid in ("", record.uid)]

    def of_kind(self, kind: str) -> list[ObjectEvent]:
        """Return the newest Event about each object of a kind, which may be gone."""
        return [events[-1] for subject, events in self.by_subject.items() if subject.startswith(f"{kind}/")]

    def _sweep(self, cluster: ClusterState, now: int) -> None:
        self.next_sweep = now + _SWEEP_EVERY
        # An Event may come a little before its object.
        self.by_subject = {
            subject: events
            for subject, events in self.by_subject.items()
            if _still_waits(cluster, events[-1]) or events[-1].last > now - _SWEEP_EVERY
        }


def _still_waits(cluster: ClusterState, event: ObjectEvent) -> bool | None:
    """Return whether the Event's pod has yet to start, or its claim to be bound. None if there is no such object."""
    kind, _, key = event.subject.partition("/")
    record = cluster.tables.get(kind, {}).get(key)
    if record is None or event.uid not in ("", record.uid):
        return None
    if isinstance(record, Pod):
        return record.is_pending or record.is_starting
    return not record.is_bound if isinstance(record, Claim) else None
