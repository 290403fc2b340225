"""Requeue misses that `schedaudit hunt` has confirmed, or that upstream has reported. docs/hunt.md shows this table.

A pattern only adds a pointer to the advice: it never decides a finding.
"""

from collections.abc import Callable, Collection
from typing import Final, NamedTuple

from streams.api.pod import Pod
from streams.plugins.inter_pod_affinity import Rule
from streams.selectors import matches
from streams.versions import OLDEST, Version

ANY_PLUGIN: Final = "any plugin"
_OLDEST = OLDEST[1]
_NEWEST_HUNTED = (1, 37)

# InterPodAffinity has three rules, each with bugs of its own. By the name that users see, and the scheduler's words.
AFFINITY_RULES: Final = {
    Rule.AFFINITY: ("affinity", "match pod affinity rules"),
    Rule.ANTI_AFFINITY: ("anti-affinity", "match pod anti-affinity rules"),
    Rule.EXISTING_ANTI_AFFINITY: ("existing anti-affinity", "existing pods anti-affinity rules"),
}


class Pattern(NamedTuple):
    plugin: str  # that rejected the pod
    rule: str | None  # which of InterPodAffinity's
    change: str  # such as "Node/labels"

    def __str__(self) -> str:
        return f"{self.plugin}{f' ({self.rule})' if self.rule else ''} and {self.change}"


class KnownBug(NamedTuple):
    pattern: Pattern
    minors: tuple[int, int]  # the first and the last release of Kubernetes 1 in which it was seen
    about: str  # the change that wakes no pod
    report: str | None = None  # upstream's
    applies: Callable[[Pod], bool] = lambda _pod: True

    @property
    def releases(self) -> str:
        first, last = self.minors
        if first == _OLDEST:
            return f"releases up to 1.{last}"
        return f"1.{first}" if first == last else f"1.{first} to 1.{last}"

    def is_in(self, version: Version) -> bool:
        """Return whether a release has the bug. A bug of the newest release that was tried is taken to last."""
        first, last = self.minors
        return first <= min(version, _NEWEST_HUNTED)[1] <= last


def _is_first_of_its_group(pod: Pod) -> bool:
    return all(matches(term.selector, pod.labels) for term in pod.spec.affinity)


def _selects_namespaces(pod: Pod) -> bool:
    return any(term.namespace_selector is not None for term in (*pod.spec.affinity, *pod.spec.anti_affinity))


def _affinity(change: str) -> Pattern:
    return Pattern("InterPodAffinity", "affinity", change)


def _avoidance(change: str) -> Pattern:
    return Pattern("InterPodAffinity", "anti-affinity", change)


def _existing(change: str) -> Pattern:
    return Pattern("InterPodAffinity", "existing anti-affinity", change)


_K8S = "kubernetes/kubernetes"
KNOWN_BUGS: Final = (
    KnownBug(
        _affinity("Pod/added"),
        (34, 37),
        "a pod that it wants is bound in a namespace that it selects by label",
        f"{_K8S}#141953",
        _selects_namespaces,
    ),
    KnownBug(
        _affinity("Pod/labels"),
        (34, 37),
        "a pod comes to match in a namespace that it selects by label",
        f"{_K8S}#141953",
        _selects_namespaces,
    ),
    KnownBug(
        _affinity("Pod/deleted"),
        (32, 37),
        "the last pod of a group with affinity to itself is deleted",
        f"{_K8S}#141354",
        _is_first_of_its_group,
    ),
    KnownBug(
        _affinity("Node/deleted"), (37, 37), "the node of the last pod of a group with affinity to itself is deleted"
    ),
    KnownBug(
        _affinity("Node/labels"),
        (37, 37),
        "the node of the last pod of a group with affinity to itself loses its topology label",
        applies=_is_first_of_its_group,
    ),
    KnownBug(_affinity("Namespace/labels"), (34, 37), "a namespace comes to match its selector", f"{_K8S}#141953"),
    KnownBug(
        _avoidance("Pod/deleted"),
        (34, 37),
        "a pod that it avoids leaves a namespace that it selects by label",
        f"{_K8S}#141953",
        _selects_namespaces,
    ),
    KnownBug(
        _avoidance("Pod/labels"),
        (37, 37),
        "a pod that it avoids stops matching in a namespace that it selects by label",
        applies=_selects_namespaces,
    ),
    KnownBug(
        _avoidance("Pod/nominee-deleted"),
        (37, 37),
        "a nominated pod that it avoids is deleted in a namespace that it selects by label",
        applies=_selects_namespaces,
    ),
    KnownBug(_avoidance("Pod/nominee-bound"), (37, 37), "a nominated pod that it avoids is bound to another node"),
    KnownBug(_avoidance("Pod/nominee-labels"), (37, 37), "a nominated pod that it avoids is relabelled"),
    KnownBug(_avoidance("Node/deleted"), (34, 37), "the node of a pod that it avoids is deleted"),
    KnownBug(_avoidance("Namespace/labels"), (37, 37), "a namespace stops matching its selector"),
    KnownBug(
        _existing("Pod/deleted"),
        (32, 35),
        "the pod whose own anti-affinity was the obstacle is deleted",
        f"{_K8S}#134393",
    ),
    KnownBug(_existing("Pod/own-labels"), (34, 34), "its own labels stop matching another pod's anti-affinity"),
    KnownBug(_existing("Pod/nominee-deleted"), (34, 37), "a nominated pod that repels it is deleted"),
    KnownBug(_existing("Pod/nominee-bound"), (34, 37), "a nominated pod that repels it is bound to another node"),
    KnownBug(_existing("Node/added"), (37, 37), "a node joins on which no pod repels it"),
    KnownBug(_existing("Node/labels"), (34, 37), "a node leaves the domain of a pod that repels it"),
    KnownBug(_existing("Node/deleted"), (37, 37), "the node of a pod that repels it is deleted"),
    KnownBug(_existing("Namespace/labels"), (34, 37), "its namespace stops matching another pod's anti-affinity"),
    KnownBug(Pattern("PodTopologySpread", None, "Pod/terminating"), (34, 37), "a replica begins to terminate"),
    KnownBug(Pattern("PodTopologySpread", None, "Pod/nominee-labels"), (37, 37), "a nominated replica is relabelled"),
    KnownBug(
        Pattern("PodTopologySpread", None, "Node/labels"),
        (37, 37),
        "a node stops counting for its spread, as it no longer matches its node affinity",
    ),
    KnownBug(
        Pattern("NodeResourcesFit", None, "Pod/nominee-bound"), (35, 37), "a nominated pod is bound to another node"
    ),
    KnownBug(
        Pattern("NodeResourcesFit", None, "Pod/nominee-resized"), (37, 37), "a nominated pod comes to ask for less"
    ),
    KnownBug(Pattern("NodePorts", None, "Pod/nominee-bound"), (37, 37), "a nominated pod is bound to another node"),
    KnownBug(
        Pattern("VolumeRestrictions", None, "Pod/deleted"),
        (34, 37),
        "a pod of another namespace that holds its inline disk ends",
    ),
    KnownBug(
        Pattern("VolumeRestrictions", None, "Pod/nominee-deleted"),
        (37, 37),
        "a nominated pod of another namespace that holds its inline disk is deleted",
    ),
    KnownBug(
        Pattern("VolumeRestrictions", None, "Pod/nominee-bound"), (37, 37), "a nominated pod is bound to another node"
    ),
    KnownBug(
        Pattern("VolumeRestrictions", None, "Node/deleted"),
        (37, 37),
        "the node of the pod that holds its ReadWriteOncePod claim is deleted",
    ),
    KnownBug(
        Pattern("NodeVolumeLimits", None, "Pod/nominee-bound"), (37, 37), "a nominated pod is bound to another node"
    ),
    KnownBug(Pattern("NodeVolumeLimits", None, "Node/added"), (34, 37), "a node joins that has no CSINode yet"),
    KnownBug(
        Pattern("NodeVolumeLimits", None, "CSINode/updated"),
        (34, 37),
        "a driver's limit goes, or a driver with no limit registers",
    ),
    KnownBug(Pattern("NodeVolumeLimits", None, "CSINode/deleted"), (34, 37), "a CSINode is deleted"),
    KnownBug(
        Pattern("NodeVolumeLimits", None, "CSIDriver/updated"),
        (37, 37),
        "a driver stops asking to be installed on the node",
    ),
    KnownBug(
        Pattern("NodeVolumeLimits", None, "CSIDriver/deleted"),
        (37, 37),
        "a driver that asked to be installed on the node is deleted",
    ),
    KnownBug(Pattern("VolumeBinding", None, "CSIDriver/updated"), (34, 37), "a driver stops reporting capacity"),
    KnownBug(
        Pattern("VolumeBinding", None, "CSIDriver/deleted"), (34, 37), "a driver that reported capacity is deleted"
    ),
    KnownBug(
        Pattern("DynamicResources", None, "ResourceSlice/deleted"), (34, 37), "a slice that spoiled a pool is deleted"
    ),
    KnownBug(
        Pattern("DynamicResources", None, "ResourceClaim/deleted"), (34, 34), "a claim that holds devices is deleted"
    ),
    KnownBug(
        Pattern(ANY_PLUGIN, None, "Pod/nominee-deleted"), (_OLDEST, 32), "a nominated pod is deleted", f"{_K8S}#126700"
    ),
    KnownBug(
        Pattern("NodeAffinity", None, "Node/ready"),
        (_OLDEST, 31),
        "a node that joined not ready becomes ready",
        f"{_K8S}#122284 and #109437",
    ),
    KnownBug(
        Pattern(ANY_PLUGIN, None, "Node/ready"),
        (_OLDEST, 31),
        "a node that joined not ready becomes ready",
        f"{_K8S}#122306",
    ),
)


def known_bug(pod: Pod, plugins: Collection[str], change: str, version: Version) -> KnownBug | None:
    """Return the upstream bug that explains a miss, if one is known. `plugins` are those that rejected the pod."""
    spec = {None} | {name for name, words in AFFINITY_RULES.values() if words in (pod.rejection or "")}
    # A node joins with a taint. So a pod that slept through its joining is left behind when it becomes ready.
    changes = (change, "Node/added") if change == "Node/ready" else (change,)
    for bug in KNOWN_BUGS:
        plugin, rule, missed = bug.pattern
        if (
            plugin in (*plugins, ANY_PLUGIN)
            and rule in spec
            and missed in changes
            and bug.is_in(version)
            and bug.applies(pod)
        ):
            return bug
    return None
