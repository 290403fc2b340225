"""Keeps verdicts as frames, and limits how many are computed."""

from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.replay.timeline import Answer, Frame
from streams.timestamps import format_time
from streams.verdicts import Reason, Verdict

Judgement = tuple[Verdict, tuple[Reason, ...]]


class VerdictBudget:
    """How many verdicts of one pod on one node may be computed. It is not a time, so a replay is always the same.

    A third is there from the start, and the rest comes with time, so that an early burst cannot use it all.
    """

    def __init__(self, allowance: int, since: int, until: int) -> None:
        self._allowance = allowance
        self._since = since
        self._length = max(1, until - since)
        self._spent = 0

    def spend(self, cost: int) -> None:
        self._spent += cost

    def left(self, time: int) -> float:
        return self._allowance * (1 + 2 * (time - self._since) / self._length) / 3 - self._spent


@dataclass(frozen=True)
class Evaluation:
    time: int
    headline: str
    verdict: Verdict | None
    notes: tuple[str, ...]
    changed: dict[str, Judgement | None]  # None for a name that is gone


class Frames:
    def __init__(self) -> None:
        self.current: dict[str, Judgement] = {}
        self.evaluations: list[Evaluation] = []

    def record(
        self, time: int, headline: str, verdict: Verdict | None, notes: tuple[str, ...], found: dict[str, Judgement]
    ) -> None:
        changed: dict[str, Judgement | None] = {name: it for name, it in found.items() if self.current.get(name) != it}
        changed |= dict.fromkeys(sorted(self.current.keys() - found.keys()))
        last, self.current = self.evaluations[-1] if self.evaluations else None, found
        if last and not changed and (last.headline, last.verdict, last.notes) == (headline, verdict, notes):
            return
        if last and last.time == time:
            changed = self.evaluations.pop().changed | changed
        self.evaluations.append(Evaluation(time, headline, verdict, notes, changed))

    def published(self) -> Iterator[Frame]:
        for evaluation in self.evaluations:
            names: dict[Judgement | None, list[str]] = {}
            for name, judgement in evaluation.changed.items():
                names.setdefault(judgement, []).append(name)
            gone = tuple(names.pop(None, ()))
            changed = tuple(Answer(*judgement, tuple(group)) for judgement, group in names.items() if judgement)
            yield Frame(
                format_time(evaluation.time), evaluation.headline, evaluation.verdict, evaluation.notes, changed, gone
            )
