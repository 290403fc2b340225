"""Says who evicted a pod, from its DisruptionTarget condition, the Events about it and an audit log's caller."""

from contextlib import suppress
from typing import NamedTuple

from pipeline.store.read.history import History
from streams import events
from streams.objects import UNREADABLE, Notice, Pod, read_notice
from streams.timestamps import MINUTE, SECOND
from streams.wording import truncated

BY_KUBELET = "TerminationByKubelet"
_BY_API = "EvictionByEvictionAPI"
_EVICTORS = {
    "DeletionByTaintManager": "by the taint manager, for a NoExecute taint on its node",
    "DeletionByDeviceTaintManager": "by the taint manager, for a NoExecute taint on its device",
    "DeletionByPodGC": "by the pod garbage collector, since its node was gone",
}
# cluster-autoscaler writes its Event first, and then tries for two minutes if a budget is in the way.
_EVENT_BEFORE = 3 * MINUTE
_EVENT_AFTER = 10 * SECOND
_LONGEST_MESSAGE = 200


class Disruption(NamedTuple):
    """A pod's DisruptionTarget condition."""

    time: int
    reason: str
    message: str
    actor: str


def evictor(history: History, cluster: str, pod: Pod, left: int, disruption: Disruption | None) -> str | None:
    """A clause such as "by karpenter", for a pod that began to leave at `left`. None if no eviction is known."""
    if disruption and disruption.reason in _EVICTORS:
        return _EVICTORS[disruption.reason]
    if disruption and disruption.reason == BY_KUBELET:
        return f"by its kubelet{in_brackets(disruption.message)}"
    if notice := _eviction_notice(history, cluster, pod, left):
        return f"by {notice.reporter or 'a controller'}{in_brackets(notice.message)}"
    if disruption is None:
        return None
    if disruption.reason != _BY_API:
        return f"with the reason {disruption.reason}{in_brackets(disruption.message)}"
    return f"through the Eviction API{f' by {disruption.actor}' if disruption.actor else ', as in a drain'}"


def in_brackets(message: str) -> str:
    return f" ({truncated(message, _LONGEST_MESSAGE).rstrip('. ')})" if message else ""


def _eviction_notice(history: History, cluster: str, pod: Pod, left: int) -> Notice | None:
    found, since, until = None, left - _EVENT_BEFORE, left + _EVENT_AFTER
    for event in history.events(
        cluster, since=since, until=until, kinds=["Event"], types=events.OBJECT_TYPES, namespace=pod.namespace
    ):
        with suppress(*UNREADABLE):
            notice = read_notice(event.object) if event.type != events.DELETED else None
            if notice and notice.topic == "evicted" and notice.pod.key == pod.key:
                is_recent = (notice.time or event.time) >= since
                found = notice if is_recent and notice.pod.uid in ("", pod.uid) else found
    return found
