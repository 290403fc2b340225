"""Follows a node, or the whole cluster: the verdict of each pending pod."""

from collections.abc import Iterator
from functools import cached_property

from pipeline.replay.frames import Evaluation, Judgement
from pipeline.replay.pending_pods import PendingVerdicts
from pipeline.replay.timeline import Lane
from pipeline.replay.tracks import Track
from pipeline.replay.verdict_recorder import MAX_LANES, VerdictRecorder, is_only_an_attempt
from streams.model import Change
from streams.objects import POLICY_KINDS, Pod
from streams.verdicts import FITS, NO_FIT, UNKNOWN
from streams.wording import counted

_WORDS = {FITS: "fits {}", NO_FIT: "does not fit {}", UNKNOWN: "cannot be judged for {}"}
_NAMES_PER_VERDICT = 4  # putting this many names in a frame costs as much as a verdict


class QueueVerdicts(VerdictRecorder):
    judged = "pods"
    _pods: PendingVerdicts | None = None

    @cached_property
    def _named(self) -> dict[str, str | None]:
        """The pods that have a finding, each with its uid."""
        return {finding.pod: finding.pod_uid for finding in self.scope.findings if finding.pod}

    @cached_property
    def _rejected(self) -> dict[str, str]:
        """The judged pods that the scheduler has rejected, each with its uid."""
        return {}

    def start_afresh(self) -> None:
        self.is_behind, self._pods = True, None

    def note(self, change: Change) -> None:
        if change.listed or self._pods is None:
            self.start_afresh()
        else:
            self.is_behind = True
            self._pods.note(change)

    def evaluate(self, time: int) -> None:
        self.is_behind, pending, current = False, self.state.pending, self.frames.current
        found: dict[str, Judgement | None] = {}
        if self._pods is None:
            self._pods = PendingVerdicts(self.processor, self.scope.node, set(self._named), self.budget)
            found = dict.fromkeys(current)
        found |= self._pods.judge()
        judged = (pending[key] for key, it in found.items() if it)
        self._rejected.update((pod.key, pod.uid) for pod in judged if pod.rejection is not None)
        changed = self.frames.update(found)
        self.budget.spend(len(changed) // _NAMES_PER_VERDICT)
        fitting = [key for key, judgement in current.items() if judgement[0] == FITS]
        notes = [f"Only {len(current):,} of them are judged here."] if self._pods.unfollowed else []
        text = self._headline(len(fitting), is_partial=bool(notes))
        if gated := sum(bool(pending[key].spec.gates) for key in fitting):
            notes.append(f"A scheduling gate holds back {gated:,} of those with room.")
        self.frames.record(Evaluation(time, text, None, tuple(notes), changed))

    def _headline(self, fitting: int, *, is_partial: bool) -> str:
        """Return the count of pending pods and of those with room. What is not known is never counted as none."""
        pending = counted(len(self.state.pending), "pending pod")
        if self.state.watches.why_blind("Pod"):
            return "Pods cannot be seen" + (f"; the last count was {pending}" if self.state.pending else "")
        if not self.state.pending:
            return "No pod is pending"
        unknown = sum(judgement[0] == UNKNOWN for judgement in self.frames.current.values())
        if unknown and unknown == len(self.frames.current):
            return f"{pending}, which cannot be judged"
        room = f"{'at least ' if is_partial else ''}{fitting:,} with room on {self.scope.node or 'some node'}"
        return f"{pending}, {room}" + (f", and {unknown:,} that cannot be judged" if unknown else "")

    def see_change(self, change: Change) -> bool:
        if self.scope.node:
            return self.scope.node in change.nodes and _changes_room(change) and not is_only_an_attempt(change)
        return (change.kind == "Node" or change.kind in POLICY_KINDS) and not change.is_first_sight

    def _followed(self) -> list[str]:
        """Those with a finding, and all other rejected ones where they are few."""
        others = self._rejected if len(self._rejected) <= MAX_LANES else ()
        return list(dict.fromkeys([*self._named, *others]))[:MAX_LANES]

    def _words(self, judgement: Judgement) -> str:
        return _WORDS[judgement[0]].format(self.scope.node or ("a node" if judgement[0] == FITS else "any node"))

    def write_verdicts(self) -> None:
        for pod in self._followed():
            last = None
            for evaluation, judgement in self.course_of(pod):
                if judgement and judgement[0] != last:
                    self.log.write(evaluation.time, "verdict", f"Pod/{pod}", f"{pod} {self._words(judgement)}")
                last = judgement[0] if judgement else None

    def lanes(self) -> Iterator[Lane]:
        scope = self.scope
        if scope.node:
            yield Lane(
                "node", scope.node, f"Node/{scope.node}", self.node_track(scope.node).spans(scope.since, scope.until)
            )
        for pod in self._followed():
            track = Track()
            for evaluation, judgement in self.course_of(pod):
                if judgement is None:
                    track.turn(evaluation.time, None)
                elif evaluation.is_unjudged:
                    track.turn(evaluation.time, "unjudged", "Not judged")
                else:
                    track.turn(evaluation.time, judgement[0], self._words(judgement))
            uid = self._named.get(pod) or self._rejected.get(pod)
            yield Lane("pod", pod, f"Pod/{pod}", track.spans(scope.since, scope.until), uid=uid)


def _changes_room(change: Change) -> bool:
    old = change.old
    if change.kind != "Pod":
        return True
    # A pod that had finished took no room, and one in the first list did not arrive.
    return not (isinstance(old, Pod) and old.finished) and not (change.listed and old is None)
