"""Keeps verdicts as frames, and limits how many are computed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from pipeline.replay.timeline import Answer, Frame
from streams.timestamps import format_time
from streams.verdicts import Reason, Verdict

Judgement = tuple[Verdict, tuple[Reason, ...]]
NOT_JUDGED = "Not judged at this moment"


class VerdictBudget:
    """How many verdicts of one pod on one node may be computed. It is not a time, so a replay is always the same.

    A third is there from the start, and the rest comes with time, so that an early burst cannot use it all.
    """

    def __init__(self, allowance: int, since: int, until: int) -> None:
        self._allowance = allowance
        self._since = since
        self._length = max(1, until - since)
        self._spent = 0
        self._is_used_up = False

    def spend(self, cost: int) -> None:
        self._spent += cost

    def allows(self, time: int) -> bool:
        """Once used up, it first saves a tenth, so that a page has a few unjudged stretches and not hundreds."""
        left = self._allowance * (1 + 2 * (time - self._since) / self._length) / 3 - self._spent
        self._is_used_up = left <= (self._allowance / 10 if self._is_used_up else 0)
        return not self._is_used_up


@dataclass(frozen=True)
class Evaluation:
    time: int
    headline: str
    verdict: Verdict | None = None
    notes: tuple[str, ...] = ()
    changed: dict[str, Judgement | None] = field(default_factory=dict)  # None for a name that is gone

    @property
    def is_unjudged(self) -> bool:
        return self.headline == NOT_JUDGED


class Frames:
    def __init__(self) -> None:
        self.current: dict[str, Judgement] = {}
        self.evaluations: list[Evaluation] = []

    def update(self, found: Mapping[str, Judgement | None]) -> dict[str, Judgement | None]:
        """Returns those that differ from the current ones, for the next `record`."""
        changed = {name: it for name, it in found.items() if self.current.get(name) != it}
        for name, judgement in changed.items():
            if judgement:
                self.current[name] = judgement
            else:
                del self.current[name]
        return changed

    def record(self, evaluation: Evaluation) -> None:
        last = self.evaluations[-1] if self.evaluations else None
        if last and evaluation == replace(last, time=evaluation.time, changed={}):
            return
        if last and last.time == evaluation.time:
            evaluation = replace(evaluation, changed=self.evaluations.pop().changed | evaluation.changed)
        self.evaluations.append(evaluation)

    def published(self, since: int) -> Iterator[Frame]:
        """The first evaluation is from just before `since`, and is moved there."""
        moved = Frames()
        for evaluation in self.evaluations:
            moved.record(replace(evaluation, time=max(evaluation.time, since)))
        for evaluation in moved.evaluations:
            names: dict[Judgement | None, list[str]] = {}
            for name, judgement in sorted(evaluation.changed.items()):
                names.setdefault(judgement, []).append(name)
            gone = tuple(names.pop(None, ()))
            yield Frame(
                format_time(evaluation.time),
                evaluation.headline,
                evaluation.verdict,
                evaluation.notes,
                tuple(Answer(*judgement, tuple(group)) for judgement, group in names.items() if judgement),
                gone,
                evaluation.is_unjudged,
            )
