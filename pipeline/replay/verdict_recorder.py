"""Records fit verdicts while a history is folded. Subclasses do so for one pod, or for all rejected pods."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec.structs import replace

from pipeline.replay.entry_log import EntryLog
from pipeline.replay.frames import Frames, VerdictBudget
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Lane
from pipeline.replay.tracks import Track, end_of
from pipeline.wording import counted
from streams.findings import Finding
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.policy import ENGINES
from streams.processor import Processor
from streams.state import Change
from streams.timestamps import format_duration, parse_time
from streams.wording import abridged

MAX_LANES = 5
FEW_NODES = 3  # in a cluster this small, every node matters
_MANY_NODES = 1_000
_ALLOWANCE = 60_000
_COSTLY_ALLOWANCE = 24_000  # loading a large state has already taken most of the time
QUERY_COST = 12  # the fixed cost of a query, counted in nodes


class VerdictRecorder(ABC):
    judged: ClassVar[Literal["nodes", "pods"]]

    def __init__(self, scope: TimelineScope, processor: Processor, log: EntryLog) -> None:
        self.scope = scope
        self.processor = processor
        self.state = processor.state
        self.log = log
        self.frames = Frames()
        self.budget = VerdictBudget(_COSTLY_ALLOWANCE if self.is_costly() else _ALLOWANCE, scope.since, scope.until)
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

    def is_costly(self) -> bool:
        return len(self.state.nodes) > _MANY_NODES

    def add_lane(self, node: str | None) -> None:
        if node and node not in self.nodes and len(self.nodes) < MAX_LANES:
            self.nodes.append(node)

    @abstractmethod
    def evaluate(self, time: int) -> bool:
        """Records the verdicts as they are now, and returns whether they differ in a way that matters."""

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
                f"{counted(self.unchecked, 'change')} came too fast to be judged one by one, so a brief change of "
                "verdict may be missing. A shorter stretch, by --since and --until, is judged more finely."
            )


def node_touched(change: Change) -> str:
    for record in (change.new, change.old):
        if isinstance(record, Pod) and (record.node or record.nominated):
            return record.node or record.nominated
    return change.key if change.kind in ("Node", "CSINode") else ""


def is_only_an_attempt(change: Change) -> bool:
    old, new = change.old, change.new
    if not (isinstance(old, Pod) and isinstance(new, Pod)):
        return False
    return replace(old, rejection=new.rejection, first_rejected=new.first_rejected) == new


def cover_misses(track: Track, findings: list[Finding], pod: str, end: int) -> None:
    for finding in findings:
        if finding.kind == "requeue-miss" and finding.pod == pod:
            since, until = parse_time(finding.since), end_of(finding, end)
            length = format_duration(until - since) + ("" if finding.resolved_at else " so far")
            track.cover(since, until, "missed", f"Fits {finding.node or 'a node'}, but left waiting for {length}")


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
