"""Keeps the pending pods' verdicts up to date, on the cluster or on one node, by asking only about what changed."""

from collections.abc import Collection

from pipeline.replay.frames import Judgement, VerdictBudget
from pipeline.replay.reach import nodes_touched, reaches_afar
from pipeline.replay.verdict_recorder import QUERY_COST
from streams.fit.shape import Shape
from streams.fit.tracker import FitTracker
from streams.processor import Processor
from streams.queries import plain_verdict
from streams.state import Change
from streams.state.cluster import ASSUMPTION

MAX_PODS = 1_000
_MIN_PODS = 10
_MAX_PAIRS = 100_000  # of a pod and a node, so a large cluster has fewer of its pods judged
_QUICK_VERDICT_NODES = 8  # a verdict without reasons costs one for this many nodes


class PendingPods:
    def __init__(
        self, processor: Processor, node: str | None, foremost: Collection[str], budget: VerdictBudget
    ) -> None:
        """The `foremost` pods are judged even where there are too many to judge all."""
        self._processor = processor
        self._state = state = processor.state
        self._node = node
        self._foremost = foremost
        self._budget = budget
        self._tracker = FitTracker(state, processor.context.setup, processor.context.fail)
        self._followed: set[str] = set()
        self._stale = dict.fromkeys(sorted(state.pending, key=lambda key: state.pending[key].rejection is None))
        self._asked: dict[Shape, None] = {}  # the shapes whose verdicts the tracker alone does not tell
        self.unfollowed: dict[str, None] = {}

    def note(self, change: Change) -> None:
        if change.kind in ("Pod", ASSUMPTION):
            if change.key in self._followed or change.key in self._state.pending:
                self._stale[change.key] = None
            if not self._is_trackable(change.key):
                self._tracker.forget(change.key)
                self.unfollowed.pop(change.key, None)
        self._tracker.update(change)
        for shape in list(self._asked):
            nodes = (self._node,) if self._node else shape.eligible.nodes
            if reaches_afar(change, shape, self._tracker, self._state) or not nodes_touched(change).isdisjoint(nodes):
                self._stale.update(shape.members)
                del self._asked[shape]

    def judge(self) -> dict[str, Judgement | None]:
        """The pods whose verdicts may have changed since the last call. None for one that is no longer pending."""
        stale, self._stale = self._stale, {}
        found: dict[str, Judgement | None] = {key: None for key in stale if key not in self._state.pending}
        self._followed.difference_update(found)
        stale.update(self._admit([key for key in stale if key not in found and key not in self._followed]))
        shapes = {
            self._tracker.track(self._state.pods[key]): None
            for key in stale
            if key in self._followed and self._is_trackable(key)
        }
        if not self._node:
            self._tracker.settle()
            shapes.update(self._tracker.take_touched())
        for shape in shapes:
            found.update(self._judge_shape(shape))
        # An assumed pod is judged as if it were taken off its node, which no tracker follows.
        found.update((key, self._ask(key)) for key in list(self._state.assumptions) if key in self._followed)
        return found

    def _is_trackable(self, key: str) -> bool:
        return key in self._state.pending and key not in self._state.assumptions

    def _admit(self, newcomers: list[str]) -> dict[str, None]:
        admitted = {key: None for key in newcomers if key in self._foremost}
        self.unfollowed.update(dict.fromkeys(newcomers))
        limit = max(_MIN_PODS, min(MAX_PODS, _MAX_PAIRS // max(1, len(self._state.nodes))))
        for key in self.unfollowed:
            if len(self._followed) + len(admitted) >= limit:
                break
            admitted[key] = None
        for key in admitted:
            del self.unfollowed[key]
        self._followed.update(admitted)
        return admitted

    def _judge_shape(self, shape: Shape) -> dict[str, Judgement | None]:
        context = self._processor.context
        self._budget.spend(1)
        self._asked.pop(shape, None)
        if not shape.members:
            return {}
        is_uniform = context.failed.isdisjoint(shape.members)
        if is_uniform and not self._node and (verdict := plain_verdict(context, shape)):
            return dict.fromkeys(shape.members, (verdict, ()))
        self._asked[shape] = None
        if is_uniform and not (self._node and shape.pod.device_claims):  # a reason can name the pod's own claim
            return dict.fromkeys(shape.members, self._ask(shape.pod.key))
        return {key: self._ask(key) for key in shape.members}

    def _ask(self, key: str) -> Judgement | None:
        if self._node is None:
            self._budget.spend(QUERY_COST + len(self._state.nodes) // _QUICK_VERDICT_NODES)
            verdict = self._processor.verdict(key)
            return (verdict, ()) if verdict else None
        self._budget.spend(QUERY_COST)
        explanation = self._processor.explain(key, [self._node])
        verdicts = explanation.nodes if explanation else ()
        return (verdicts[0].verdict, verdicts[0].reasons) if verdicts else None
