"""Whether a node is coming for a pod, and if not, why not."""

from typing import Final, Literal

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.framework.cycle import SchedulingCycle
from streams.link import Link
from streams.timestamps import SECOND, time_or

# An autoscaler looks at a rejected pod within 10 s, and then takes some more to ask for a node.
DECISION_TIME: Final = 30 * SECOND

Stage = Literal[
    "starting",  # a node is on its way, and has room for the pod
    "expected",  # a pool admits the pod, and the autoscaler has not had time to act
    "undecided",  # it has not had time, and nothing tells what it will do
    "silent",  # it has had time, and has neither started a node nor said why
    "down",
    "limit",  # a pool admits the pod, but is at its limit or backing off
    "too-small",  # nodes came for the pod, and their DaemonSets left too little room
    "declined",  # a pool admits the pod, but the autoscaler says that it has no such node
    "refused",  # no pool admits the pod
]


class ScaleUp(Struct, frozen=True, array_like=True):
    stage: Stage
    pool: str
    link: Link  # its text follows the pod's name
    node: str = ""  # the one that is starting, once it has registered
    # The NodeClaims or nodes that it is about, each with when it was created: the one on its way, or those too small.
    started: tuple[tuple[str, int], ...] = ()


def rejected_since(pod: Pod, now: int) -> int:
    """Return since when an autoscaler could have known that the pod needs a node."""
    return now if pod.rejection is None else min(time_or(pod.first_rejected or pod.created, 0), now)


def is_beyond_help(pod: Pod, cluster: ClusterState) -> bool:
    """Return whether PreFilter rejects the pod, as for a missing claim, so that no new node could take it."""
    return any(plugin.rejects_every_node for plugin in SchedulingCycle(pod, cluster).filters)
