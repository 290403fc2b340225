"""Keeps the pending pods' verdicts up to date, on the cluster or on one node, by asking only about what changed."""

from collections.abc import Collection

from pipeline.replay.frames import Judgement, VerdictBudget
from pipeline.replay.verdict_recorder import QUERY_COST
from streams.model import ASSUMED_POD, Change, EquivalenceClass, FitTracker, Processor

MAX_PODS = 1_000
_MIN_PODS = 10
_MAX_PAIRS = 100_000  # of a pod and a node, so a large cluster has fewer of its pods judged
_QUICK_VERDICT_NODES = 8  # a verdict without reasons costs one for this many nodes


class PendingVerdicts:
    def __init__(
        self, processor: Processor, node: str | None, foremost: Collection[str], budget: VerdictBudget
    ) -> None:
        """The `foremost` pods are judged even where there are too many to judge all."""
        self._processor = processor
        self._state = state = processor.cluster
        self._node = node
        self._foremost = foremost
        self._budget = budget
        self._tracker = FitTracker(state, state.failed.add)
        self._followed: set[str] = set()
        self._stale = dict.fromkeys(sorted(state.pending, key=lambda key: state.pending[key].rejection is None))
        self._asked: dict[EquivalenceClass, None] = {}  # the shapes whose verdicts the tracker alone does not tell
        self.unfollowed: dict[str, None] = {}

    def note(self, change: Change) -> None:
        if change.kind in ("Pod", ASSUMED_POD):
            if change.key in self._followed or change.key in self._state.pending:
                self._stale[change.key] = None
            if not self._is_trackable(change.key):
                self._tracker.forget(change.key)
                self.unfollowed.pop(change.key, None)
        self._tracker.update(change)
        for pod_class in list(self._asked):
            affected = pod_class.cycle.affected_nodes(change)
            if affected is None or not affected.isdisjoint({self._node} if self._node else pod_class.eligible.names):
                self._stale.update(pod_class.members)
                del self._asked[pod_class]

    def judge(self) -> dict[str, Judgement | None]:
        """The pods whose verdicts may have changed since the last call. None for one that is no longer pending."""
        stale, self._stale = self._stale, {}
        found: dict[str, Judgement | None] = {key: None for key in stale if key not in self._state.pending}
        self._followed.difference_update(found)
        stale.update(self._admit([key for key in stale if key not in found and key not in self._followed]))
        classes = {
            self._tracker.track(self._state.pods[key]): None
            for key in stale
            if key in self._followed and self._is_trackable(key)
        }
        if not self._node:
            self._tracker.settle()
            classes.update(self._tracker.take_touched())
        for pod_class in classes:
            found.update(self._judge_shape(pod_class))
        # An assumed pod is judged as if it were taken off its node, which no tracker follows.
        found.update((key, self._ask(key)) for key in list(self._state.assumed_pods) if key in self._followed)
        return found

    def _is_trackable(self, key: str) -> bool:
        return key in self._state.pending and key not in self._state.assumed_pods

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

    def _judge_shape(self, pod_class: EquivalenceClass) -> dict[str, Judgement | None]:
        self._budget.spend(1)
        self._asked.pop(pod_class, None)
        if not pod_class.members:
            return {}
        is_uniform = self._state.failed.isdisjoint(pod_class.members)
        if is_uniform and not self._node and (verdict := pod_class.certain_verdict()):
            return dict.fromkeys(pod_class.members, (verdict, ()))
        self._asked[pod_class] = None
        if is_uniform and not (self._node and pod_class.pod.device_claims):  # a reason can name the pod's own claim
            return dict.fromkeys(pod_class.members, self._ask(pod_class.pod.key))
        return {key: self._ask(key) for key in pod_class.members}

    def _ask(self, key: str) -> Judgement | None:
        if self._node is None:
            self._budget.spend(QUERY_COST + len(self._state.nodes) // _QUICK_VERDICT_NODES)
            verdict = self._processor.verdict(key)
            return (verdict, ()) if verdict else None
        self._budget.spend(QUERY_COST)
        explanation = self._processor.explain(key, [self._node])
        verdicts = explanation.nodes if explanation else ()
        return (verdicts[0].verdict, verdicts[0].reasons) if verdicts else None
