"""Follows the chain from what keeps a pod waiting to something that a person can change.

The filter that objects is only the first link. Each module here has the rules for one sort of object in the way. A rule
returns a `Link`, or None where it does not apply, and may ask in turn why another object is as it is.
"""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from streams.api.event import ObjectEvent
from streams.api.pod import Pod
from streams.api.record import Record
from streams.explain.pools import Pools, Suitability
from streams.explain.remedy_steps import RemedyStep
from streams.framework.daemon_sets import daemon_pods
from streams.link import Link
from streams.projections.context import Context
from streams.timestamps import time_or

_LONGEST_CHAIN = 3


class Chain:
    """What every rule works with. The cluster must not change while it is in use."""

    def __init__(self, context: Context, explain_pod: Callable[[Pod], Link | None]) -> None:
        self.context = context
        self.cluster = context.cluster
        self.now = context.now
        self._explain_pod = explain_pod
        self._followed: list[str] = []

    def follow(self, pod: Pod) -> Link | None:
        """Return why another pod does not do its work, or None if it does or the chain has come round to it again."""
        if pod.key in self._followed or len(self._followed) >= _LONGEST_CHAIN:
            return None
        self._followed.append(pod.key)
        try:
            return self._explain_pod(pod)
        finally:
            self._followed.pop()

    def events(self, kind: str, record: Record) -> list[ObjectEvent]:
        """Return the Events about an object, newest first."""
        return self.context.recent_events.about(kind, record)

    def newest_warning(self, kind: str, record: Record) -> ObjectEvent | None:
        """Return the object's newest Warning, other than an autoscaler's. It is quoted where no rule applies."""
        events = (event for event in self.events(kind, record) if event.is_warning)
        return next((event for event in events if event.reason not in ("FailedScheduling", "FailedScaleUp")), None)

    def sees(self, *kinds: str) -> bool:
        """Return whether all objects of these kinds can be seen, so that one's absence means something."""
        return self.cluster.watches.first_unseen(kinds) is None

    def age(self, stamp: str) -> int:
        """Return how long ago a time was that an object states. One that it does not state counts as long ago."""
        return self.now - time_or(stamp, 0)

    @cached_property
    def daemons(self) -> list[Pod]:
        return daemon_pods(self.cluster)


class UnschedulablePod(NamedTuple):
    """A pod that fits no node."""

    chain: Chain
    pod: Pod
    pools: Pools
    tried: Callable[[RemedyStep], int]  # how many pending pods a step places on the model; none unless this one is

    @property
    def suitability(self) -> Suitability | None:
        """How near the nearest nodes are to being ones that it was meant for."""
        return self.pools.nearest[0].suitability if self.pools.nearest else None


def nearest_spelling(written: str, known: Iterable[str]) -> str | None:
    """Return the known text that the written one is most likely a slip for."""
    others = sorted(set(known) - {written})
    same_but_for_case = (other for other in others if other.lower() == written.lower())
    return next(chain(same_but_for_case, get_close_matches(written, others, 1, 0.75)), None)


def kubectl(verb: str, key: str) -> str:
    """Return a command about one object, such as `kubectl logs -n shop web-0`."""
    namespace, _, name = key.partition("/")
    return f"kubectl {verb} -n {namespace} {name}"
