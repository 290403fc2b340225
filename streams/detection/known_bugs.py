"""Requeue misses that upstream knows of. A pattern only adds a pointer to the advice: it never decides a finding."""

from typing import NamedTuple

from streams.detection.causes import Cause
from streams.kinds.pod import Pod
from streams.policy import POLICY_KINDS
from streams.selectors import matches
from streams.versions import Version


class KnownBug(NamedTuple):
    reference: str
    about: str
    versions: str


def known_bug(pod: Pod, cause: Cause, blamed: frozenset[str], version: Version) -> KnownBug | None:
    kind = cause.name.partition("/")[0]
    if (kind, cause.pattern) == ("Pod", "deleted") and "InterPodAffinity" in blamed and version >= (1, 32):
        if "existing pods anti-affinity" in (pod.rejection or "") and version <= (1, 34):
            about = "the queueing hint ignores the deletion of a pod whose own anti-affinity was the obstacle"
            return KnownBug("kubernetes/kubernetes#134393", about, "seen in 1.32 to 1.34")
        if pod.rules.affinity and all(matches(term.selector, pod.labels) for term in pod.rules.affinity):
            about = "the queueing hint ignores the deletion of the last pod of a group that has affinity to itself"
            return KnownBug("kubernetes/kubernetes#141354", about, "with queueing hints, which are on from 1.32")
    elif kind == "Pod" and cause.pattern.startswith("nomin") and version <= (1, 32):
        about = "room held for a nominated pod is given up without a requeue"
        return KnownBug("kubernetes/kubernetes#126700", about, "seen in 1.32")
    elif (kind, cause.pattern) == ("Node", "ready") and version < (1, 32):
        about = "preCheck drops the Add event of a node that joins not ready"
        if "NodeAffinity" in blamed:
            return KnownBug("kubernetes/kubernetes#122284 and #109437", about, "seen in 1.23, not in 1.34")
        return KnownBug("kubernetes/kubernetes#122306", about, "seen in 1.29")
    elif kind == "Metric" or kind in POLICY_KINDS:
        about = "a metric's recovery or a policy's change is no event to the scheduler"
        return KnownBug("intel/platform-aware-scheduling#149", about, "in every version")
    return None
