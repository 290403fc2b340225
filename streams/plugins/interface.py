"""What a filter plugin and a score plugin are. Each is made for one pod, and then asked about any node."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import ClassVar, Final, Generic, TypeVar

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod.spec import PodSpec
from streams.cache.changes import Change
from streams.cache.cluster import ClusterState
from streams.cache.node_info import NodeInfo
from streams.selectors import Selector
from streams.settings import Curve
from streams.verdicts import Reason

Obstacle = TypeVar("Obstacle")


class CycleState:
    """The pod that is being fitted. It must not itself be on a node in `cluster`."""

    __slots__ = ("_respects_nominees", "behaviour", "cluster", "pod", "profile", "setup")

    def __init__(self, pod: Pod, cluster: ClusterState, respects_nominees: bool = True) -> None:
        self.pod = pod
        self.cluster = cluster
        self.setup = setup = cluster.setup
        self.behaviour = setup.behaviour
        self.profile = setup.profile(pod.spec.scheduler)
        self._respects_nominees = respects_nominees

    def nominees(self, node: str) -> Sequence[Pod]:
        """Return the pods of equal or higher priority for which room on the node is being held."""
        keys = self.cluster.nominees.get(node)
        if not keys or not self._respects_nominees:
            return ()
        others = (self.cluster.pods[key] for key in sorted(keys) if key != self.pod.key)
        return [other for other in others if other.spec.priority >= self.pod.spec.priority and self._knows_of(other)]

    def _knows_of(self, nominee: Pod) -> bool:
        """Return whether the pod's scheduler knows of the nominee.

        A scheduler holds room only for the pods of its own profiles.
        """
        setup, mine, theirs = self.setup, self.pod.spec.scheduler, nominee.spec.scheduler
        if mine == theirs or (setup.holds_lease(mine) and setup.holds_lease(theirs)):
            return True
        if setup.scheduler.profiles and (setup.holds_lease(mine) or setup.holds_lease(theirs)):
            return False
        # Its profiles are not known. A pod that was rejected in kube-scheduler's words may belong to one.
        return " nodes are available" in (nominee.rejection or "")

    def node_info(self, node: str) -> NodeInfo:
        """Return the node as the filters see it, with the nominated pods that this pod must leave room for."""
        info = self.cluster.node_info(node)
        return info.with_pods(self.nominees(node)) if node in self.cluster.nominees else info

    def neighbours(self, node: str) -> Iterable[Pod]:
        """Return the pods on the node, with those nominated pods."""
        return self.node_info(node).pods.values()


class Filter(ABC, Generic[Obstacle]):
    """A Filter plugin, made for one pod in one state of the cluster.

    Finding an obstacle is kept apart from describing it, because almost none is ever shown.
    """

    name: str  # the upstream plugin's
    phrases: ClassVar[tuple[str, ...]] = ()  # patterns for its words in the scheduler's message, in any version
    reads: Collection[str] = ("Node",)  # the kinds that its answer depends on
    excusing_kinds: Collection[str] = ()  # kinds that it can pass a node without, and not always refuse one
    static: ClassVar[bool] = False  # its answer follows from the node and the pod's rules alone
    local: ClassVar[bool] = False  # the pods on a node matter for that node
    may_doubt: ClassVar[bool] = False  # some of its obstacles are reasons for not knowing
    yields_to_preemption: ClassVar[bool] = False  # evicting pods from a node can change its answer there
    rejects_every_node = False  # it has an obstacle that no node could be free of

    def __init__(self, state: CycleState) -> None:
        self.state = state
        self.pod = state.pod
        self.cluster = state.cluster

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return True

    @property
    def is_cross_node(self) -> bool:
        """Whether other nodes, or their pods, can alter its answer for a node."""
        return not (self.static or self.local)

    @abstractmethod
    def obstacles(self, node: Node) -> Sequence[Obstacle]:
        """Return what keeps the pod off the node. It is empty only where the filter certainly passes."""

    @abstractmethod
    def describe(self, obstacle: Obstacle, node: Node) -> Reason: ...

    def reasons(self, node: Node) -> list[Reason]:
        return [self.describe(obstacle, node) for obstacle in self.obstacles(node)]

    def minds(self, other: Pod) -> bool:
        """Return whether evicting the other pod could change its answer for that pod's node."""
        return self.yields_to_preemption

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> Sequence[Obstacle]:
        """Return the obstacles with some pods removed from the node, as upstream's RemovePod.

        `gone` are pods that the filter counts.
        """
        return self.obstacles(node)

    def reasons_without(self, node: Node, gone: Sequence[Pod]) -> list[Reason]:
        return [self.describe(obstacle, node) for obstacle in self.obstacles_without(node, gone)]

    def is_resolvable(self, obstacle: Obstacle, node: Node) -> bool:
        """Return whether the scheduler takes it for an obstacle that evictions might remove."""
        return self.yields_to_preemption

    def more_objects_may_lift(self, obstacle: Obstacle) -> bool:
        """Return whether objects that have not been seen could remove the obstacle, rather than only add to it."""
        return False

    def is_excusable(self, obstacle: Obstacle, node: Node) -> bool:
        """Return whether an unseen object of one of `excusing_kinds` could lift the obstacle."""
        return False

    def pod_selectors(self) -> Iterable[Selector | None]:
        """Return the selectors of the pods that matter to the filter, wherever they are."""
        return ()

    def is_affected_by(self, change: Change) -> bool:
        """Return whether a change to a kind that it reads, other than a pod or a node, can alter its answer."""
        return True

    def pre_filter(self, names: set[str]) -> set[str]:
        """Return the nodes that may pass, quickly.

        It may keep a node that has an obstacle, but drops none that has not.
        """
        return names


MAX_SCORE: Final = 100
_CURVE_SCALE: Final = 10  # a configured curve's scores run from 0 to 10


class Scorer(ABC):
    """A Score plugin, made for one pod. It also serves the pod's replicas while they are placed, one after another."""

    name: str  # the upstream plugin's
    weight = 1  # unless the profile gives another
    advantage: str  # what a node with a higher score has, such as "more room left"
    reads: Collection[str] = ()  # the kinds that its answer depends on, besides pods and nodes

    def __init__(self, state: CycleState) -> None:
        self.state = state
        self.pod = state.pod
        self.cluster = state.cluster
        self.settings = state.profile.scoring

    @property
    def added_rules(self) -> PodSpec:
        """The affinity that the profile adds to the pod's own."""
        return _rules_from(self.settings.added_rules)

    @abstractmethod
    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        """Return a score from 0 to MAX_SCORE for each node, or None where the plugin skips the pod."""


@cache
def _rules_from(text: str) -> PodSpec:
    return PodSpec.of(text.encode() or b"{}")


def relative_to_best(points: list[int]) -> list[int]:
    best = max(points) or 1
    return [MAX_SCORE * point // best for point in points]


def on_curve(curve: Curve, used: int, capacity: int) -> int:
    """Return the score that a curve of straight segments gives to a utilization."""
    percent = 100 * used // capacity if 0 < capacity >= used else 100
    for (left, start), (right, end) in pairwise(curve):
        if left < percent <= right:
            # int() and not //, because a falling segment is rounded toward its start.
            return start * _CURVE_SCALE + int((end - start) * _CURVE_SCALE * (percent - left) / (right - left))
    return curve[0 if percent <= curve[0][0] else -1][1] * _CURVE_SCALE


def rounded(value: float) -> int:
    """Round a half up, as Go does. Python's round() takes it to the even number."""
    return int(value + 0.5)
