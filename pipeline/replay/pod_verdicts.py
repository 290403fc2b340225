"""Follows one pod: every node's verdict while it waits, and as they stood when it was bound.

A change is shown if the engine's answer differs after it. Asking about every node each time costs too much in
a large cluster, so there the node that was touched and the few with a lane are asked first.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest

from pipeline.replay.frames import Evaluation, Judgement
from pipeline.replay.timeline import Lane
from pipeline.replay.tracks import Track, end_of
from pipeline.replay.verdict_recorder import (
    FEW_NODES,
    MAX_LANES,
    QUERY_COST,
    VerdictRecorder,
    cover_misses,
    is_only_an_attempt,
    node_touched,
)
from pipeline.replay.wording import headline
from streams.findings import Finding
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import parse_time
from streams.verdicts import FITS, NO_FIT, Explanation

_REFRESHES = 20  # evenly spaced evaluations of every node, which update the reasons of nodes without a lane
_NEW_FITS_WITH_LANES = 3
_BINDING_FAULTS = {
    "bad-placement": ", where it does not fit",
    "policy-bypass": ", which its policy forbids",
    "stale-policy": ", steered by a stale policy",
}
_LABEL_FAULTS = {
    "dropped": "Its label keys were dropped",
    "drift": "Its selector still holds the old label",
    "absent": "It lacks the label that its keys name",
}


def _judgements(explanation: Explanation) -> dict[str, Judgement]:
    return {each.node: (each.verdict, each.reasons) for each in explanation.nodes}


def _describe(judgement: Judgement) -> str:
    return "; ".join(reason.message for reason in judgement[1]) or "fits"


def _keeps_waiting(finding: Finding) -> bool:
    return finding.kind == "stale-policy" and finding.reason in ("kept-pending", "rejected")


class PodVerdicts(VerdictRecorder):
    judged = "nodes"
    _evaluated_at = 0
    _bound: tuple[int, str] | None = None
    _skipped = False  # a change since the last evaluation was not checked

    @cached_property
    def _key(self) -> str:
        assert self.scope.pod
        return self.scope.pod

    def _pod(self) -> Pod | None:
        pod = self.state.pods.get(self._key)
        return pod if pod and self.scope.pod_uid in (None, pod.uid) else None

    def evaluate(self, time: int) -> bool:
        pod, before = self._pod(), self.frames.current
        self.is_behind, self._skipped, self._evaluated_at = False, False, time
        if pod is None:
            self.frames.record(time, "Deleted" if before else "The pod is not there", None, (), {})
            return False
        explanation = None if self._bound else self.processor.explain(self._key, sorted(self.processor.state.nodes))
        if explanation is None or (pod.node and not explanation.nodes):  # the nodes are yet to be listed
            return False
        self.budget.spend(QUERY_COST + len(explanation.nodes))
        found, text, notes = _judgements(explanation), headline(explanation), explanation.notes
        for name in found if len(found) <= FEW_NODES else ():
            self.add_lane(name)
        if pod.node:
            self._bound = time, pod.node
            self.nodes[:] = [pod.node, *(node for node in self.nodes if node != pod.node)][:MAX_LANES]
            verdict = found[pod.node][0] if pod.node in found else None
            text = f"Bound to {pod.node}{self._fault_in_binding()}"
            self.frames.record(time, text, verdict, ("From here on the verdicts are not updated.",), found)
            return False
        self.frames.record(time, text, explanation.verdict, notes, found)
        self._add_notable_lanes(before, found)
        return any(self._differs(name, before.get(name), found.get(name)) for name in before.keys() | found.keys())

    def _add_notable_lanes(self, before: dict[str, Judgement], found: dict[str, Judgement]) -> None:
        """The nodes that came to fit, or else the nearest miss."""
        fitting = [name for name, it in found.items() if it[0] == FITS and before.get(name, (None,))[0] != FITS]
        for name in fitting[: _NEW_FITS_WITH_LANES if before else 1]:
            self.add_lane(name)
        if found and not self.nodes:
            self.add_lane(min(found, key=lambda name: len(found[name][1])))

    def _differs(self, node: str, before: Judgement | None, after: Judgement | None) -> bool:
        if node in self.nodes:
            return (before and (before[0], _describe(before))) != (after and (after[0], _describe(after)))
        return (before[0] if before else NO_FIT) != (after[0] if after else NO_FIT)

    def see_change(self, change: Change) -> bool:
        time, pod, is_own = change.time, self._pod(), (change.kind, change.key) == ("Pod", self._key)
        if is_own and (pod is None or pod.node or change.old is None):
            return self.evaluate(time)
        if pod is None or self._bound or (is_own and is_only_an_attempt(change)):
            return False
        self.is_behind, left = True, self.budget.left(time)
        if left <= 0:
            self.unchecked += 1
            self._skipped = True
            return False
        node, to_blame = node_touched(change), not self._skipped
        if change.kind == "Pod" and not (node or is_own):
            return False  # another pod that waits takes no room
        is_cheap = len(self.state.nodes) <= 2 * MAX_LANES
        is_wide = is_own or change.kind != "Pod"  # it can reach nodes that it does not name
        if is_cheap or (is_wide and left > len(self.state.nodes)):
            return self.evaluate(time) and to_blame
        differing = self._probe({node, *self.nodes} - {""})
        is_due = time - self._evaluated_at > (self.scope.until - self.scope.since) / _REFRESHES
        if differing or (is_due and left > 4 * len(self.state.nodes)):
            self.evaluate(time)
        return node in differing or (bool(differing) and to_blame)

    def _probe(self, nodes: set[str]) -> set[str]:
        explanation = self.processor.explain(self._key, sorted(nodes))
        self.budget.spend(QUERY_COST + len(nodes))
        found = _judgements(explanation) if explanation else {}
        return {node for node in nodes if self._differs(node, self.frames.current.get(node), found.get(node))}

    def write_verdicts(self) -> None:
        last = None
        for evaluation in self.frames.evaluations:
            if evaluation.verdict not in (None, last) and not (self._bound and evaluation.time >= self._bound[0]):
                self.log.write(evaluation.time, "verdict", f"Pod/{self._key}", evaluation.headline)
            last = evaluation.verdict

    def lanes(self) -> Iterator[Lane]:
        scope = self.scope
        yield Lane("pod", self._key, f"Pod/{self._key}", self._pod_track().spans(scope.since, scope.until))
        for node in self.nodes:
            yield Lane("node", node, f"Node/{node}", self._verdict_track(node).spans(scope.since, scope.until))

    def _is_bound_at(self, evaluation: Evaluation) -> bool:
        return self._bound is not None and evaluation.time == self._bound[0]

    def _pod_track(self) -> Track:
        track, scope = Track(), self.scope
        for evaluation in self.frames.evaluations:
            if self._is_bound_at(evaluation):
                track.turn(evaluation.time, "wrong" if self._fault_in_binding() else "bound", evaluation.headline)
            else:
                track.turn(
                    evaluation.time,
                    evaluation.verdict,
                    "Fits no node" if evaluation.verdict == NO_FIT else evaluation.headline,
                )
        for finding in scope.findings:
            until = end_of(finding, scope.until)
            if finding.kind == "label-keys" and finding.severity != "info":
                text = _LABEL_FAULTS.get(finding.reason or "", "Its label keys do not work")
                track.cover(parse_time(finding.since), until, "wrong", text)
            elif _keeps_waiting(finding):
                track.cover(parse_time(finding.detected_at), until, "wrong", "Kept waiting by a stale policy")
        cover_misses(track, scope.findings, self._key, scope.until)
        return track

    def _verdict_track(self, node: str) -> Track:
        track, judgement = self.node_track(node), None
        for evaluation, following in zip_longest(self.frames.evaluations, self.frames.evaluations[1:]):
            judgement = evaluation.changed.get(node, judgement)
            is_bound = self._is_bound_at(evaluation)
            if judgement and (not is_bound or self._fault_in_binding()):
                text = ("at the binding: " if is_bound else "") + _describe(judgement)
                track.cover(evaluation.time, following.time if following else self.scope.until, judgement[0], text)
        return track

    def _fault_in_binding(self) -> str:
        faults = (each for each in self.scope.findings if each.severity != "info" and not _keeps_waiting(each))
        return next((_BINDING_FAULTS[each.kind] for each in faults if each.kind in _BINDING_FAULTS), "")
