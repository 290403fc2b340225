"""What a detector is. The processor calls only the hooks that a detector overrides."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct

from streams.detection.context import Context
from streams.events import LogNote
from streams.findings import Finding
from streams.kinds.event import Notice, Refusal
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import SECOND

Memory = TypeVar("Memory", bound=Struct)
_LOOK_AGAIN = 2 * SECOND


class Decision(NamedTuple):
    """The scheduler gave a pod a node: by binding it, or by naming the node on its claim."""

    pod: Pod  # as it was, without a node
    node: str
    actor: str
    is_assumed: bool


class NoMemory(Struct):
    """For a detector that remembers nothing."""


class Detector(Generic[Memory]):
    name: ClassVar[str]  # names its deadlines, and its memory in a snapshot
    memory_type: type[Memory]  # all that it must remember; anything else must follow from that and the state
    kinds: ClassVar[Collection[str]] = ()  # whose changes it is told of

    def __init__(self, context: Context, memory: Memory | None = None) -> None:
        self.context = context
        self.state = context.state
        self.memory = memory or self.memory_type()

    def connect(self, detectors: Mapping[str, "Detector[Any]"]) -> None:
        """For a detector that reads what another remembers. All of them, by name, have just been made."""

    def on_change(self, change: Change) -> None:
        """The state has the change already."""

    def on_decision(self, decision: Decision) -> None:
        """The state is as it was just before."""

    def on_rejection(self, pod: Pod) -> None:
        """The scheduler has just tried the pod in vain. A rejection found in a list is not told."""

    def on_report(self, pod: Pod, is_bound: bool) -> None:
        """An Event says that the scheduler has just rejected or bound a pod that the Pod watch shows unbound."""

    def on_notice(self, notice: Notice, is_listed: bool) -> None:
        """An Event tells of a preemption, an eviction or a scale-up. The pod may be gone, and a listed Event old."""

    def on_refusal(self, refusal: Refusal) -> None:
        """An Event says that a controller could not create a pod. `context.refusals` has it already."""

    def on_log(self, pod: str, note: LogNote) -> None:
        """A line of the scheduler's log, which the journal has already."""

    def on_visible(self, kinds: Collection[str]) -> None:
        """These kinds have come into view, or into full view."""

    def on_blind(self) -> None:
        """Some kind has gone out of view, or out of full view."""

    def on_finding(self, finding: Finding) -> None:
        """Another detector has opened or resolved it, and is still in the middle of its work."""

    def before_discontinuity(self) -> None:
        """A gap, a list or new settings are about to come, so work that was put off must be done now."""

    def on_setup(self) -> None:
        """The settings or the cluster's version have changed."""

    def on_deadline(self, key: str) -> None:
        """The time given to `wake_at` has come."""

    def wake_at(self, time: int, key: str) -> None:
        self.context.deadlines.set(self.name, key, max(time, self.context.now))

    def next_look(self, since: int) -> int:
        """When to look again at what has been open since then. Ever more rarely, or a long silence would cost much."""
        return self.context.now + max(_LOOK_AGAIN, (self.context.now - since) // 20)

    def cancel(self, key: str) -> None:
        self.context.deadlines.cancel(self.name, key)


def departure(old: Pod, new: Pod | None) -> str | None:
    """How a pod stopped being pending, if it did."""
    if new is None or new.uid != old.uid:
        return "The pod was deleted."
    if new.node:
        return f"The pod was bound to {new.node}."
    return "The pod finished without a node." if new.finished else None
