"""Records fit verdicts while a history is folded. Subclasses do so for one pod, or for all pending pods.

A verdict is never held over a change that could have altered it. Where there is no budget left to judge the change,
the frames say so.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec.structs import replace

from pipeline.replay.entry_log import EntryLog
from pipeline.replay.frames import NOT_JUDGED, Evaluation, Frames, Judgement, VerdictBudget
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Lane
from pipeline.replay.tracks import Track
from streams.model import Change, Processor
from streams.objects import ENGINES, Node, Pod
from streams.wording import abridged, counted

MAX_LANES = 5
FEW_NODES = 3  # in a cluster this small, every node matters
_MANY_NODES = 1_000
_ALLOWANCE = 240_000
_COSTLY_ALLOWANCE = 24_000  # loading a large state has already taken most of the time
QUERY_COST = 12  # the fixed cost of a query, counted in nodes


class VerdictRecorder(ABC):
    judged: ClassVar[Literal["nodes", "pods"]]

    def __init__(self, scope: TimelineScope, processor: Processor, log: EntryLog) -> None:
        self.scope = scope
        self.processor = processor
        self.state = processor.cluster
        self.log = log
        self.frames = Frames()
        allowance = _COSTLY_ALLOWANCE if len(self.state.nodes) > _MANY_NODES else _ALLOWANCE
        self.budget = VerdictBudget(allowance, scope.since, scope.until)
        self.nodes: list[str] = []  # those with a lane
        self.is_behind = True  # the state has changed since the last evaluation
        self.unchecked = 0
        self._first_nodes = dict(self.state.nodes)
        self._node_changes: list[tuple[int, str, Node | None]] = []

    def see_node(self, time: int, name: str) -> None:
        self._node_changes.append((time, name, self.state.nodes.get(name)))

    def node_track(self, name: str) -> Track:
        """The node's own state, such as cordoned or tainted, for the times at which there is no verdict to show."""
        track = Track()
        was_there = name in self._first_nodes
        if was_there:
            track.turn(self.scope.since, "present", _condition(self._first_nodes[name]))
        for time, changed, node in self._node_changes:
            if changed == name and (node or was_there):
                was_there = True
                track.turn(time, "present" if node else "absent", _condition(node) if node else "Deleted")
        return track

    def add_lane(self, node: str | None) -> None:
        if node and node not in self.nodes and len(self.nodes) < MAX_LANES:
            self.nodes.append(node)

    def catch_up(self, time: int, *, is_needed: bool) -> None:
        """Called when time is about to move on from `time`."""
        if not self.is_behind:
            return
        if is_needed or self.budget.allows(time):
            self.evaluate(time)
        else:
            self.unchecked += 1
            self.leave_unjudged(time)

    def leave_unjudged(self, time: int) -> None:
        if self.is_behind:
            self.frames.record(Evaluation(time, NOT_JUDGED))

    def fall_silent(self, time: int) -> None:
        """Drop every verdict, as nothing was recorded after `time`."""
        gone = self.frames.update(dict.fromkeys(self.frames.current))
        self.frames.record(Evaluation(time + 1, "Nothing is known: the recorder was not running", changed=gone))
        self.start_afresh()

    def course_of(self, name: str) -> Iterator[tuple[Evaluation, Judgement | None]]:
        """Each evaluation, with the name's last verdict by then."""
        judgement = None
        for evaluation in self.frames.evaluations:
            yield evaluation, (judgement := evaluation.changed.get(name, judgement))

    @abstractmethod
    def start_afresh(self) -> None:
        """Any verdict may have changed."""

    @abstractmethod
    def note(self, change: Change) -> None:
        """Hears of each change that bears on fit, as the fold makes it."""

    @abstractmethod
    def evaluate(self, time: int) -> object:
        """Records the verdicts as they are now."""

    @abstractmethod
    def see_change(self, change: Change) -> bool:
        """Takes a change that has just been folded, and returns whether the timeline should show it."""

    @abstractmethod
    def lanes(self) -> Iterator[Lane]: ...

    @abstractmethod
    def write_verdicts(self) -> None: ...

    def limits(self) -> Iterator[str]:
        if self.unchecked:
            yield (
                f"{counted(self.unchecked, 'change')} came too fast to be judged one by one, so some moments have no "
                "verdict. A shorter stretch is judged more finely."
            )


def is_only_an_attempt(change: Change) -> bool:
    old, new = change.old, change.new
    if not (isinstance(old, Pod) and isinstance(new, Pod)):
        return False
    return replace(old, rejection=new.rejection, first_rejected=new.first_rejected) == new


def _condition(node: Node) -> str:
    marks = [
        f"{key}={value}" for key, value in node.labels.items() if any(e.policy_behind(key, value) for e in ENGINES)
    ]
    parts = [
        "Cordoned" if node.unschedulable else "",
        f"Tainted {abridged(list(map(str, node.taints)))}" if node.taints else "",
        f"Labelled {abridged(marks)}" if marks else "",
    ]
    return ". ".join(filter(None, parts)) or "Schedulable"
