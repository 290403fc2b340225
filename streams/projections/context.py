"""What all projections and detectors share, and the base class of both."""

from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.cache.deduplicator import Deduplicator
from streams.cache.setup import Setup
from streams.cache.watch_status import WatchStatus
from streams.projections.failed_creates import FailedCreates
from streams.projections.notifications import Listener, Notifier
from streams.projections.open_findings import OpenFindings
from streams.projections.recent_events import RecentEvents
from streams.projections.scheduler_log import SchedulerLog
from streams.projections.timers import Timers
from streams.rows import Row
from streams.tas.history import PolicyHistory
from streams.timestamps import SECOND

_LOOK_AGAIN = 2 * SECOND


class Context:
    """The cluster, the fold's clock and timers, the open findings, and what the events say beside objects."""

    def __init__(self, name: str) -> None:
        """Make an empty one, for the cluster of that name."""
        self.cluster = ClusterState()
        self.now = 0
        self.errors = 0
        self.timers = Timers()
        self.findings = OpenFindings(name)
        self.deduplicator = Deduplicator()
        self.history = PolicyHistory()
        self.scheduler_log = SchedulerLog()
        self.failed_creates = FailedCreates()
        self.recent_events = RecentEvents()
        self.rows: list[Row] = []  # for SQL, from the event that is being folded
        self.notifier = Notifier(self.fail)
        self.notify = self.notifier.notify

    @property
    def setup(self) -> Setup:
        return self.cluster.setup

    @property
    def watches(self) -> WatchStatus:
        return self.cluster.watches

    def fail(self, pod: str) -> int:
        """Count an error, make the pod's verdict unknown if there is such a pod, and return the count."""
        self.errors += 1
        if pod in self.cluster.pods:
            self.cluster.failed.add(pod)
        return self.errors

    def version_of(self, pod: Pod) -> str:
        """Return the pod's resourceVersion."""
        return self.deduplicator.version_of("Pod", pod.key)


class NoState(Struct):
    """The state of a subscriber that remembers nothing."""


SavedState = TypeVar("SavedState", bound=Struct)


class Subscriber(Listener, Generic[SavedState]):
    """A projection or a detector: a listener with timers, and with a state that snapshots keep."""

    name: ClassVar[str]  # in a snapshot, it names its state and its timers
    state_type: type[SavedState]  # all that it must remember; anything else must follow from that and the cluster

    def __init__(self, context: Context, saved: Mapping[str, Any]) -> None:
        """Resume with the state that is saved under its name, if there is one."""
        self.context = context
        self.cluster = context.cluster
        self.state: SavedState = saved.get(self.name) or self.state_type()

    def on_timer(self, key: str) -> None:
        """Act on a timer: the time that was given to `set_timer` for this key has come."""

    def set_timer(self, time: int, key: str) -> None:
        """Have `on_timer` called at that time, in place of any earlier timer for the key."""
        self.context.timers.set(self.name, key, max(time, self.context.now))

    def cancel_timer(self, key: str) -> None:
        self.context.timers.cancel(self.name, key)

    def next_look(self, since: int) -> int:
        """Return when to look again at what has been open since then: ever more rarely, to keep a long wait cheap."""
        return self.context.now + max(_LOOK_AGAIN, (self.context.now - since) // 20)
