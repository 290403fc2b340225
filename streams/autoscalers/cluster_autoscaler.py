"""Reads what cluster-autoscaler does for a pod from its Events, since no object describes its node groups."""

import re
from collections.abc import Hashable
from functools import cached_property

from streams.api.event import CLUSTER_AUTOSCALER_REASONS, ObjectEvent
from streams.api.pod import Pod
from streams.autoscalers.scale_up import DECISION_TIME, ScaleUp, rejected_since
from streams.cache.cluster import ClusterState
from streams.framework.signature import pod_signature
from streams.link import Link
from streams.projections.recent_events import RecentEvents
from streams.timestamps import MINUTE, format_clock
from streams.verdicts import RESOLVING, UNKNOWN
from streams.wording import as_quote, listed, truncated

_PROVISION_TIME = 15 * MINUTE  # its default for --max-node-provision-time
_PRESUMED_PRESENT = 24 * 60 * MINUTE
_GROUP = re.compile(r"\{(\S+) \d+->\d+")
_CLAUSE_END = re.compile(r", (?=\d+ )")
_LIMIT = re.compile(r"max node group size|max cluster .*limit|max total nodes|exceeded quota|node count limit")
_BACKOFF = re.compile(r"in backoff|not ready for scale-up")


class ClusterAutoscaler:
    """Its answers for one state of the cluster."""

    def __init__(self, cluster: ClusterState, recent_events: RecentEvents, now: int) -> None:
        self._cluster = cluster
        self._events = recent_events
        self._now = now

    @staticmethod
    def is_present(recent_events: RecentEvents, now: int) -> bool:
        return 0 < recent_events.cluster_autoscaler_seen > now - _PRESUMED_PRESENT

    def scale_up(self, pod: Pod) -> ScaleUp | None:
        event = self._newest(pod) or self._last_scale_up_by_signature.get(pod_signature(pod))
        if event is None:
            if self._now - rejected_since(pod, self._now) >= DECISION_TIME:
                return None
            text = "may get a new node: cluster-autoscaler has not said yet whether it adds one."
            return ScaleUp("undecided", "", Link(text, outlook=UNKNOWN))
        return self._triggered(event) if event.reason == "TriggeredScaleUp" else _not_triggered(event)

    def _newest(self, pod: Pod) -> ObjectEvent | None:
        return next((it for it in self._events.about("Pod", pod) if it.reason in CLUSTER_AUTOSCALER_REASONS), None)

    @cached_property
    def _last_scale_up_by_signature(self) -> dict[Hashable, ObjectEvent]:
        """A replica that will fit a node which is already on its way gets no Event of its own."""
        newest = ((pod, self._newest(pod)) for pod in self._cluster.pending.values())
        triggered = [
            (pod_signature(pod), event) for pod, event in newest if event and event.reason == "TriggeredScaleUp"
        ]
        return dict(sorted(triggered, key=lambda pair: pair[1].last))

    def _triggered(self, event: ObjectEvent) -> ScaleUp:
        # On Google's cloud a group's id is a URL.
        groups = [group.rpartition("/")[2] for group in _GROUP.findall(event.message)]
        groups = [group for group in groups if group.strip("*")]
        pool, where = next(iter(groups), ""), f" in the group {listed(groups)}" if groups else ""
        asked = f"cluster-autoscaler asked for one{where} at {format_clock(event.last)}"
        if self._now - event.last < _PROVISION_TIME:
            return ScaleUp("starting", pool, Link(f"waits for a new node: {asked}.", outlook=RESOLVING))
        advice = "Look in cluster-autoscaler's log, and in the node group, for an instance that did not join"
        return ScaleUp("silent", pool, Link(f"has got no new node, though {asked}.", advice))


def _not_triggered(event: ObjectEvent) -> ScaleUp:
    if event.reason == "FailedScaleUp":
        advice = "Mend what the cloud objects to, or allow the pod another zone or machine type"
        return ScaleUp(
            "limit", "", Link(f"gets no new node. cluster-autoscaler says: {as_quote(event.message)}", advice)
        )
    said = event.message.partition(":")[2].strip()
    clauses = sorted(_CLAUSE_END.split(said))  # they come in no fixed order
    lead = "gets no new node: cluster-autoscaler says"
    # It counts a group that is full or backing off whether or not the pod could use it.
    if backing_off := list(filter(_BACKOFF.search, clauses)):
        advice = "See why the scale-up failed in the ConfigMap kube-system/cluster-autoscaler-status"
        return ScaleUp("limit", "", Link(f'{lead} "{backing_off[0]}" of its node groups.', advice))
    if full := list(filter(_LIMIT.search, clauses)):
        advice = "Raise that limit, if it is on a node group that the pod can use"
        return ScaleUp("limit", "", Link(f'{lead} "{full[0]}".', advice))
    why = f" ({truncated(', '.join(clauses), 200)})" if said else ""
    return ScaleUp("refused", "", Link(f"{lead} that none of its node groups would help{why}."))
