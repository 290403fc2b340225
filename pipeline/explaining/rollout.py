"""Says how long a workload's last rollout waited, and for what."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from pipeline.explaining.wait_profile import WaitProfile
from streams.model import ClusterState, controller_record, revisions_of
from streams.timestamps import SECOND, format_clock, format_duration, time_or
from streams.wording import listed

_WORTH_SAYING = 3 * SECOND
# What follows "waited 5 min". A blank takes the cause's detail.
_WAITED_FOR = {
    "gated": "at the scheduling gate {}",
    "scheduler-fault": "through a fault of the scheduler ({})",
    "autoscaler-fault": "through a fault of the autoscaler ({})",
    "autoscaler-limit": "at the limit of the pool {}",
    "node-startup": "for a new node to start",
    "preemption": "for its victims to terminate",
    "queue": "in the scheduler's queue",
    "no-node": "with no node that it could use",
    "constraint": "on a constraint ({})",
    "volume": "for a volume",
    "devices": "for a device",
    "policy": "on a policy",
    "fragmentation": "for enough {} on one node",
    "capacity": "for more {}",
}


class _Replica(NamedTuple):
    owner: str
    created: int
    waits: list[tuple[str, str, int, int]] | None  # each with its cause, detail, beginning and end


def describe_last_rollout(profile: WaitProfile, cluster: ClusterState, workload: str) -> str:
    """Return the sentence, which is empty where the history does not show the rollout."""
    rolls_out = workload.startswith(("Deployment/", "StatefulSet/", "DaemonSet/"))
    replicas = _first_of_last_revision(profile, cluster, workload) if rolls_out else []
    by_cause: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for cause, detail, began, ended in (wait for replica in replicas for wait in replica.waits or ()):
        if detail == "before-history":
            return ""
        phrase = _WAITED_FOR.get(cause, "for a reason that is not known").format(detail).removesuffix(" of the pool ")
        by_cause[phrase].append((began, ended))
    if not by_cause:
        return ""
    lead = f"Its last rollout began at {format_clock(replicas[0].created)}"
    lengths = sorted(((_covered(intervals), phrase) for phrase, intervals in by_cause.items()), reverse=True)
    parts = [f"{format_duration(length)} {phrase}" for length, phrase in lengths[:3] if length >= _WORTH_SAYING]
    return f"{lead}, and waited {listed(parts)}." if parts else f"{lead}, and hardly waited for a node."


def _first_of_last_revision(profile: WaitProfile, cluster: ClusterState, workload: str) -> list[_Replica]:
    """Return the pods that the last rollout made, without those that replaced them or were added much later."""
    replicas = [_Replica(*row) for row in profile.query("rollout", workload=workload)]
    controller, revisions = controller_record(cluster, workload), revisions_of(cluster, workload)
    # A Deployment that is rolled back uses an old ReplicaSet again, so its pods' owners tell more than that one's age.
    since = time_or(revisions[0].created, 0) if revisions and not workload.startswith("Deployment/") else 0
    newest_first = takewhile(lambda it: it.owner == replicas[-1].owner and it.created >= since, reversed(replicas))
    return list(newest_first)[::-1][: controller.wanted_pods if controller and controller.wanted_pods else None]


def _covered(intervals: Iterable[tuple[int, int]]) -> int:
    """Return for how long at least one of the intervals lasted."""
    total = reached = 0
    for began, ended in sorted(intervals):
        total, reached = total + max(ended - max(began, reached), 0), max(reached, ended)
    return total
