"""What a score plugin is. Each is made afresh for one pod in one state, and rates the nodes that passed the filters."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Final

from streams.fit.filter import Subject
from streams.kinds.node import Node
from streams.kinds.pod_rules import Rules
from streams.settings import Curve

MAX_SCORE: Final = 100
_CURVE_SCALE: Final = 10  # a configured curve's scores run from 0 to 10


class Scorer(ABC):
    name: str  # the upstream plugin's
    weight = 1  # unless the profile gives another
    advantage: str  # what a node with a higher score has, such as "more room left"
    reads: Collection[str] = ()  # the kinds that its answer depends on, besides pods and nodes

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.pod = subject.pod
        self.state = subject.state
        self.settings = subject.profile.scoring

    @property
    def added_rules(self) -> Rules:
        """What the profile adds to the pod's own."""
        return Rules.of(self.settings.added_rules.encode() or b"{}")

    @abstractmethod
    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        """From 0 to MAX_SCORE for each node, or None where the plugin has nothing to say about the pod."""


def relative_to_best(points: list[int]) -> list[int]:
    best = max(points) or 1
    return [MAX_SCORE * each // best for each in points]


def on_curve(curve: Curve, used: int, capacity: int) -> int:
    """The score that a curve of straight segments gives to a utilization."""
    percent = 100 * used // capacity if 0 < capacity >= used else 100
    for (left, start), (right, end) in pairwise(curve):
        if left < percent <= right:
            # int() and not //, because a falling segment is rounded toward its start.
            return start * _CURVE_SCALE + int((end - start) * _CURVE_SCALE * (percent - left) / (right - left))
    return curve[0 if percent <= curve[0][0] else -1][1] * _CURVE_SCALE


def rounded(value: float) -> int:
    """A half goes up, as in Go. Python's round() takes it to the even number."""
    return int(value + 0.5)
