"""What a filter is. Each is made afresh for one pod in one state, and then asked about any number of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.selectors import Selector
from streams.state import Change, ClusterState
from streams.state.cluster import NO_LOAD
from streams.state.setup import Setup
from streams.verdicts import Reason
from streams.wording import abridged

Obstacle = TypeVar("Obstacle")


class Subject:
    """The pod that is being fitted. It must not itself be on a node in `state`."""

    __slots__ = ("_respects_nominees", "behaviour", "pod", "profile", "setup", "state")

    def __init__(self, pod: Pod, state: ClusterState, setup: Setup, *, respects_nominees: bool = True) -> None:
        self.pod = pod
        self.state = state
        self.setup = setup
        self.behaviour = setup.behaviour
        self.profile = setup.profile(pod.rules.scheduler)
        self._respects_nominees = respects_nominees

    def nominees(self, node: str) -> Sequence[Pod]:
        """Pods of equal or higher priority for which room on the node is being held."""
        keys = self.state.nominees.get(node)
        if not keys or not self._respects_nominees:
            return ()
        others = (self.state.pods[key] for key in sorted(keys) if key != self.pod.key)
        return [other for other in others if other.rules.priority >= self.pod.rules.priority and self._knows_of(other)]

    def _knows_of(self, nominee: Pod) -> bool:
        """A scheduler holds room only for the pods of its own profiles."""
        setup, mine, theirs = self.setup, self.pod.rules.scheduler, nominee.rules.scheduler
        if mine == theirs or (setup.holds_lease(mine) and setup.holds_lease(theirs)):
            return True
        if setup.scheduler.profiles and (setup.holds_lease(mine) or setup.holds_lease(theirs)):
            return False
        # Its profiles are not known. A pod that was rejected in kube-scheduler's words may belong to one.
        return " nodes are available" in (nominee.rejection or "")

    def neighbours(self, node: str) -> Iterable[Pod]:
        return (*self.state.loads.get(node, NO_LOAD).pods.values(), *self.nominees(node))


class Filter(ABC, Generic[Obstacle]):
    """Finding an obstacle is kept apart from describing it, because almost none is ever shown."""

    name: str  # the upstream plugin's
    phrases: ClassVar[tuple[str, ...]] = ()  # patterns for its words in the scheduler's message, in any version
    reads: Collection[str] = ("Node",)  # the kinds that its answer depends on
    excusing_kinds: Collection[str] = ()  # kinds that it can pass a node without, and not always refuse one
    static: ClassVar[bool] = False  # its answer follows from the node and the pod's rules alone
    local: ClassVar[bool] = False  # the pods on a node matter for that node
    may_doubt: ClassVar[bool] = False  # some of its obstacles are reasons for not knowing
    yields_to_preemption: ClassVar[bool] = False  # evicting pods from a node can change its answer there
    objects_everywhere = False  # it has an obstacle that no node could be free of

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.pod = subject.pod
        self.state = subject.state

    @classmethod
    def applies(cls, subject: Subject) -> bool:
        return True

    @abstractmethod
    def obstacles(self, node: Node) -> Sequence[Obstacle]:
        """Empty only where the filter certainly passes."""

    @abstractmethod
    def describe(self, obstacle: Obstacle, node: Node) -> Reason: ...

    def reasons(self, node: Node) -> list[Reason]:
        return [self.describe(obstacle, node) for obstacle in self.obstacles(node)]

    def minds(self, other: Pod) -> bool:
        """Whether evicting the other pod could change its answer for that pod's node."""
        return self.yields_to_preemption

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> Sequence[Obstacle]:
        """As the scheduler reckons when it tries out evictions. `gone` are pods on the node that it minds."""
        return self.obstacles(node)

    def reasons_without(self, node: Node, gone: Sequence[Pod]) -> list[Reason]:
        return [self.describe(obstacle, node) for obstacle in self.obstacles_without(node, gone)]

    def is_resolvable(self, obstacle: Obstacle, node: Node) -> bool:
        """Whether the scheduler takes it for an obstacle that evictions might remove."""
        return self.yields_to_preemption

    def more_objects_may_lift(self, obstacle: Obstacle) -> bool:
        """Whether objects that have not been seen could remove the obstacle, rather than only add to it."""
        return False

    def is_excusable(self, obstacle: Obstacle, node: Node) -> bool:
        """Whether an unseen object of one of `excusing_kinds` could lift the obstacle."""
        return False

    def pod_selectors(self) -> Iterable[Selector | None]:
        """The pods that matter to it, wherever they are."""
        return ()

    def concerns(self, change: Change) -> bool:
        """Whether a change to a kind that it reads, other than a pod or a node, can alter its answer."""
        return True

    def may_pass(self, names: set[str]) -> set[str]:
        """A quick sieve for many nodes. It may keep a node that has an obstacle, but drops none that has not."""
        return names


def name_some(keys: Iterable[str], limit: int = 3) -> str:
    return abridged(sorted(keys), limit)
