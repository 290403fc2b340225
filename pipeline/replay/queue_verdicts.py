"""Follows a node, or the whole cluster: the verdict of each pod that the scheduler has rejected."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from pipeline.replay.frames import Judgement
from pipeline.replay.timeline import Lane
from pipeline.replay.tracks import Track
from pipeline.replay.verdict_recorder import (
    MAX_LANES,
    QUERY_COST,
    VerdictRecorder,
    cover_misses,
    is_only_an_attempt,
    node_touched,
)
from pipeline.wording import counted
from streams.kinds.pod import Pod
from streams.policy import POLICY_KINDS
from streams.state import Change
from streams.verdicts import FITS, NO_FIT, UNKNOWN

MAX_PODS = 100
_EVALUATION_COST = 3_000  # at most, so a large cluster has fewer of its pods judged
_QUICK_VERDICT_NODES = 8  # a verdict without reasons costs one for this many nodes
_WORDS = {FITS: "fits {}", NO_FIT: "does not fit {}", UNKNOWN: "cannot be judged for {}"}


class QueueVerdicts(VerdictRecorder):
    judged = "pods"

    @cached_property
    def _named(self) -> list[str]:
        return list(dict.fromkeys(finding.pod for finding in self.scope.findings if finding.pod))

    def evaluate(self, time: int) -> bool:
        self.is_behind = False
        waiting = [key for key, pod in self.state.pending.items() if pod.rejection is not None]
        waiting.sort(key=lambda key: key not in self._named)
        cost = QUERY_COST + (1 if self.scope.node else len(self.state.nodes) // _QUICK_VERDICT_NODES)
        judged = waiting[: max(MAX_LANES, min(MAX_PODS, _EVALUATION_COST // cost))]
        self.budget.spend(1 + cost * len(judged) + len(waiting) // 20)
        found = {key: judgement for key in judged if (judgement := self._judge(key))}
        fitting = Counter(verdict for verdict, _ in found.values())[FITS]
        text = f"{counted(len(waiting), 'rejected pod')}, {fitting} with room on {self.scope.node or 'some node'}"
        notes = (f"Only {len(judged)} of them are judged here.",) if len(judged) < len(waiting) else ()
        self.frames.record(time, text if waiting else "No rejected pod is waiting", None, notes, found)
        return False

    def _judge(self, key: str) -> Judgement | None:
        if self.scope.node is None:
            verdict = self.processor.verdict(key)
            return (verdict, ()) if verdict else None
        explanation = self.processor.explain(key, [self.scope.node])
        return (
            (explanation.nodes[0].verdict, explanation.nodes[0].reasons) if explanation and explanation.nodes else None
        )

    def see_change(self, change: Change) -> bool:
        self.is_behind = True
        if self.scope.node and change.kind in ("Pod", "Node") and node_touched(change) not in ("", self.scope.node):
            return False
        may_borrow = change.kind != "Pod" or change.key in self._named
        is_lane_end = change.key in self._named[:MAX_LANES] and _is_rejected(change.old) != _is_rejected(change.new)
        if is_lane_end or self.budget.left(change.time) > (-_EVALUATION_COST if may_borrow else 0):
            self.evaluate(change.time)
        self.unchecked += self.is_behind
        if self.scope.node:
            return node_touched(change) == self.scope.node and _changes_room(change) and not is_only_an_attempt(change)
        return (change.kind == "Node" or change.kind in POLICY_KINDS) and not (change.listed and change.old is None)

    def _followed(self) -> list[str]:
        """Those with a finding, and all others where they are few."""
        seen = list(dict.fromkeys(name for evaluation in self.frames.evaluations for name in evaluation.changed))
        return list(dict.fromkeys([*self._named, *(seen if len(seen) <= MAX_LANES else ())]))[:MAX_LANES]

    def _tracks(self) -> Iterator[tuple[str, list[tuple[int, Judgement | None]]]]:
        for pod in self._followed():
            yield (
                pod,
                [
                    (evaluation.time, evaluation.changed[pod])
                    for evaluation in self.frames.evaluations
                    if pod in evaluation.changed
                ],
            )

    def _words(self, judgement: Judgement) -> str:
        return _WORDS[judgement[0]].format(self.scope.node or ("a node" if judgement[0] == FITS else "any node"))

    def write_verdicts(self) -> None:
        for pod, turns in self._tracks():
            last = None
            for time, judgement in turns:
                if judgement and judgement[0] != last:
                    self.log.write(time, "verdict", f"Pod/{pod}", f"{pod} {self._words(judgement)}")
                last = judgement[0] if judgement else None

    def lanes(self) -> Iterator[Lane]:
        scope = self.scope
        if scope.node:
            yield Lane(
                "node", scope.node, f"Node/{scope.node}", self.node_track(scope.node).spans(scope.since, scope.until)
            )
        for pod, turns in self._tracks():
            track = Track()
            for time, judgement in turns:
                track.turn(time, judgement[0] if judgement else None, self._words(judgement) if judgement else "")
            cover_misses(track, scope.findings, pod, scope.until)
            yield Lane("pod", pod, f"Pod/{pod}", track.spans(scope.since, scope.until))


def _is_rejected(pod: object) -> bool:
    return isinstance(pod, Pod) and pod.rejection is not None


def _changes_room(change: Change) -> bool:
    old = change.old
    if change.kind != "Pod":
        return True
    # A pod that had finished took no room, and one in the first list did not arrive.
    return not (isinstance(old, Pod) and old.finished) and not (change.listed and old is None)
