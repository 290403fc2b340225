"""Decides whether a finding may be a warning.

What cannot be seen is not taken to be stock Kubernetes, alive and on time. A detector says what its finding rests on,
and the finding is only `info` unless all of that has been seen to hold.
"""

from collections.abc import Collection, Iterator
from typing import Final, NamedTuple

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState

# Every scheduler has to keep to these. Each has its own idea of taints, resources and spread.
_COMMON_PLUGINS: Final = frozenset({"NodeAffinity", "InterPodAffinity", "NodePorts"})


class Inaction(NamedTuple):
    """The claim that a component failed to act. One that was down has not failed in that way."""

    component: str  # such as "the scheduler"
    due: int  # by when it should have acted
    last_active: int  # when it last renewed its Lease or decided anything


class Grounds(NamedTuple):
    """What a finding rests on."""

    kinds: Collection[str] = ()  # whose watches must have been current, with no event lost
    as_of: int | None = None  # up to when they must have been; by default, until half the grace period ago
    complete_kinds: Collection[str] = ()  # of which no older object may exist unseen
    inaction: Inaction | None = None
    broken_plugins: Collection[str] = ()  # the filters that the pod's placement is said to break
    assumes_stock_queue: bool = False  # no plugin holds pods before the queue or at Permit
    doubts: Collection[str | None] = ()  # those that only the detector can tell


def find_doubts(cluster: ClusterState, grounds: Grounds, pod: Pod | None) -> Iterator[str]:
    """Yield each reason why a finding with these grounds is not certain."""
    yield from filter(None, grounds.doubts)
    watches = cluster.watches
    for kind in sorted(grounds.kinds):
        if watches.why_blind(kind):
            yield f"{kind} objects cannot be seen"
        elif kind in watches.lossy:
            yield f"some {kind} events were lost"
    if unseen := watches.first_unseen(grounds.complete_kinds):
        yield f"there may be {unseen} objects from before the log began"
    if grounds.inaction and grounds.inaction.last_active < grounds.inaction.due:
        yield f"nothing shows that {grounds.inaction.component} has been at work since, so it may be down"
    if pod and grounds.broken_plugins and not must_obey(cluster, pod, grounds.broken_plugins):
        yield f"{pod.spec.scheduler} may have rules of its own"
    if pod and grounds.assumes_stock_queue and cluster.setup.may_hold_unseen(pod):
        yield "the pod is marked as one of a gang, so a plugin may hold it until the others are ready"


def must_obey(cluster: ClusterState, pod: Pod, plugins: Collection[str]) -> bool:
    """Return whether the pod's scheduler is known to apply at least one of these filters."""
    return cluster.setup.judges(pod.spec.scheduler) or not _COMMON_PLUGINS.isdisjoint(plugins)
