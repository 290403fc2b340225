"""Follows one pod: every node's verdict while it waits, and as they stood when it was bound.

A change is shown if the engine's answer differs after it. Most changes are to pods that matter to this one only by the
room that they take, and then only their node is asked about.
"""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from pipeline.replay.captions import headline
from pipeline.replay.frames import Evaluation, Judgement
from pipeline.replay.timeline import Lane, State
from pipeline.replay.tracks import Track
from pipeline.replay.verdict_recorder import (
    FEW_NODES,
    MAX_LANES,
    QUERY_COST,
    VerdictRecorder,
    is_only_an_attempt,
)
from streams.model import Change, Processor, SchedulingCycle
from streams.objects import Pod
from streams.timestamps import format_clock
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Explanation, NodeVerdict, Verdict, distance

_NEW_FITS_WITH_LANES = 3
_NODES_PER_VERDICT = 50  # summing up this many costs as much as a verdict
_BINDING_FAULTS = {
    "bad-placement": ", where it does not fit",
    "policy-bypass": ", which its policy forbids",
    "stale-policy": ", steered by a stale policy",
}


def _outline(judgement: Judgement | None) -> object:
    """All that the headline reads of a node's verdict."""
    if judgement and judgement[0] == NO_FIT:
        return judgement[1][0].plugin
    return judgement


def _describe(judgement: Judgement) -> str:
    return "; ".join(reason.message for reason in judgement[1]) or "fits"


class PodVerdicts(VerdictRecorder):
    judged = "nodes"
    at_binding: Processor | None = None  # the fold then, if the pod was bound before the stretch
    _bound: tuple[int, str] | None = None
    _stale: set[str] | None = None  # the nodes whose verdicts may have changed. None stands for all.
    _cycle: SchedulingCycle | None = None  # of the last evaluation of all nodes, for its queueing hints
    _summary: Evaluation | None = None

    @cached_property
    def _key(self) -> str:
        assert self.scope.pod
        return self.scope.pod

    def _pod(self) -> Pod | None:
        pod = self.state.pods.get(self._key)
        return pod if pod and self.scope.pod_uid in (None, pod.uid) else None

    def start_afresh(self) -> None:
        if self._pod() and not self._bound:
            self.is_behind, self._stale = True, None

    def catch_up(self, time: int, *, is_needed: bool) -> None:
        pod = self._pod()
        super().catch_up(time, is_needed=is_needed or bool(pod and pod.node))

    def fall_silent(self, time: int) -> None:
        if not self._bound:
            super().fall_silent(time)
            self.is_behind = True

    def note(self, change: Change) -> None:
        pod, is_own = self._pod(), (change.kind, change.key) == ("Pod", self._key)
        if is_own and (pod is None or not (self._bound or is_only_an_attempt(change))):
            self.is_behind, self._stale = True, None
        elif pod and not self._bound and self._stale is not None:
            affected = set(change.nodes) if is_own else self._cycle.affected_nodes(change) if self._cycle else None
            if affected is None:
                self.start_afresh()
            elif is_own or affected:
                self.is_behind = True
                self._stale.update(affected)

    def evaluate(self, time: int) -> bool:
        """Returns whether the verdicts differ in a way that matters."""
        pod, stale, current = self._pod(), self._stale, self.frames.current
        self.is_behind = False
        if pod is None:
            text = "Deleted" if self._summary else "The pod is not there"
            self.frames.record(Evaluation(time, text, changed=self.frames.update(dict.fromkeys(current))))
            return False
        if pod.node:
            self._record_binding(time, pod.node)
            return False
        explanation = self.processor.explain(self._key, sorted(self.state.nodes if stale is None else stale))
        assert explanation
        self.budget.spend(QUERY_COST + len(explanation.nodes))
        found: dict[str, Judgement | None] = dict.fromkeys(current if stale is None else ())
        found |= {each.node: (each.verdict, each.reasons) for each in explanation.nodes}
        before, was_judged = {name: current.get(name) for name in found}, bool(current)
        changed = self._update(found)
        if stale is None:
            self._cycle = SchedulingCycle(pod, self.state)
        if stale is None or any(_outline(before[name]) != _outline(it) for name, it in changed.items()):
            self._summary = self._summarised(time, explanation)
        assert self._summary
        self.frames.record(Evaluation(time, self._summary.headline, self._summary.verdict, explanation.notes, changed))
        fitting = (name for name, it in changed.items() if it and it[0] == FITS)
        self._add_notable_lanes(sorted(fitting)[: _NEW_FITS_WITH_LANES if was_judged else 1])
        return any(self._differs(name, before[name], it) for name, it in changed.items())

    def _summarised(self, time: int, partial: Explanation) -> Evaluation:
        """The verdict on all nodes, given a new explanation on some."""
        nodes = tuple(NodeVerdict(name, *it) for name, it in sorted(self.frames.current.items()))
        verdicts = {partial.verdict, *(each.verdict for each in nodes)}
        verdict: Verdict = FITS if FITS in verdicts else UNKNOWN if UNKNOWN in verdicts else NO_FIT
        self.budget.spend(len(nodes) // _NODES_PER_VERDICT)
        return Evaluation(time, headline(replace(partial, verdict=verdict, nodes=nodes)), verdict)

    def _update(self, found: dict[str, Judgement | None]) -> dict[str, Judgement | None]:
        changed, self._stale = self.frames.update(found), set()
        for name in self.frames.current if len(self.frames.current) <= FEW_NODES else ():
            self.add_lane(name)
        return changed

    def _record_binding(self, time: int, node: str) -> None:
        """Record the verdicts as they stood at the binding, so that they do not depend on where the stretch begins."""
        found: dict[str, Judgement | None] = dict.fromkeys(self.frames.current)
        note = "The binding itself was not seen, so there are no verdicts for it."
        then = self.at_binding or self.processor
        if self.scope.bound is not None and (explanation := then.explain(self._key, sorted(then.cluster.nodes))):
            found |= {each.node: (each.verdict, each.reasons) for each in explanation.nodes}
            note = f"These are the verdicts at its binding, at {format_clock(self.scope.bound)}."
        changed, judgement = self._update(found), found.get(node)
        self._bound = time, node
        self.nodes[:] = [node, *(other for other in self.nodes if other != node)][:MAX_LANES]
        text = f"Bound to {node}{self._fault_in_binding()}"
        self._summary = Evaluation(time, text, judgement[0] if judgement else None, (note,), changed)
        self.frames.record(self._summary)

    def _add_notable_lanes(self, fitting: list[str]) -> None:
        """The nodes that came to fit, or else the nearest miss."""
        current = self.frames.current
        for name in fitting:
            self.add_lane(name)
        if current and not self.nodes:
            self.add_lane(min(current, key=lambda name: distance(current[name][1])))

    def _differs(self, node: str, before: Judgement | None, after: Judgement | None) -> bool:
        if node in self.nodes:
            return (before and (before[0], _describe(before))) != (after and (after[0], _describe(after)))
        return (before[0] if before else NO_FIT) != (after[0] if after else NO_FIT)

    def see_change(self, change: Change) -> bool:
        pod, is_own = self._pod(), (change.kind, change.key) == ("Pod", self._key)
        if pod and pod.node:  # `catch_up` judges a binding, once every event of its moment is in
            return False
        is_turning_point = is_own and (pod is None or change.old is None)
        if not self.is_behind or not (is_turning_point or self.budget.allows(change.time)):
            return False
        # After changes that were not judged, this one cannot be blamed for the difference.
        is_to_blame = not self.frames.evaluations[-1].is_unjudged
        return self.evaluate(change.time) and is_to_blame

    def write_verdicts(self) -> None:
        last = None
        for evaluation in self.frames.evaluations:
            if evaluation.is_unjudged:
                continue
            if evaluation.verdict not in (None, last) and not (self._bound and evaluation.time >= self._bound[0]):
                self.log.write(evaluation.time, "verdict", f"Pod/{self._key}", evaluation.headline)
            last = evaluation.verdict

    def lanes(self) -> Iterator[Lane]:
        scope = self.scope
        spans = self._pod_track().spans(scope.since, scope.until)
        yield Lane("pod", self._key, f"Pod/{self._key}", spans, uid=scope.pod_uid)
        for node in self.nodes:
            yield Lane("node", node, f"Node/{node}", self._verdict_track(node).spans(scope.since, scope.until))

    def _is_bound_at(self, evaluation: Evaluation) -> bool:
        return self._bound is not None and evaluation.time == self._bound[0]

    def _pod_track(self) -> Track:
        track = Track()
        for evaluation in self.frames.evaluations:
            if self._is_bound_at(evaluation):
                track.turn(evaluation.time, "wrong" if self._fault_in_binding() else "bound", evaluation.headline)
            elif evaluation.is_unjudged:
                track.turn(evaluation.time, "unjudged", "Not judged")
            else:
                track.turn(
                    evaluation.time,
                    evaluation.verdict,
                    "Fits no node" if evaluation.verdict == NO_FIT else evaluation.headline,
                )
        return track

    def _verdict_track(self, node: str) -> Track:
        verdicts = Track()
        for evaluation, judgement in self.course_of(node):
            verdicts.turn(evaluation.time, *self._node_state(node, evaluation, judgement))
        track = self.node_track(node)
        track.overlay(verdicts)
        return track

    def _node_state(self, node: str, evaluation: Evaluation, judgement: Judgement | None) -> tuple[State | None, str]:
        if judgement is None:
            return None, ""
        if evaluation.is_unjudged:
            return "unjudged", "Not judged"
        if not self._is_bound_at(evaluation):
            return judgement[0], _describe(judgement)
        if not (fault := self._fault_in_binding()):
            return None, ""
        if self._bound == (evaluation.time, node) and judgement[0] == FITS:
            return "wrong", f"got the pod{fault}"
        return judgement[0], f"at the binding: {_describe(judgement)}"

    def _fault_in_binding(self) -> str:
        return _BINDING_FAULTS.get(self.scope.binding_fault or "", "")
