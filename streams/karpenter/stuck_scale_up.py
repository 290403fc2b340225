"""Detects a workload whose new node never comes into service, or whose new nodes are too small again and again."""

from collections import defaultdict

from msgspec import Struct

from streams.api.pod import Pod, belongs_to_its_node
from streams.autoscalers.scale_up import ScaleUp, rejected_since
from streams.cache.workloads import workload_of
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.explain.diagnoser import Diagnoser
from streams.findings import STUCK_SCALE_UP
from streams.karpenter.api import NODE_CLAIM, NODE_POOL
from streams.karpenter.new_nodes import STARTUP_LIMIT
from streams.projections.open_findings import Draft
from streams.timestamps import MINUTE
from streams.wording import name_some

_LOOP_NODES = 3
# A node that has been broken for long has room for every new pod, and most of those soon get another.
_LEAST_WAIT = MINUTE
_READS = ("Pod", "Node")


class State(Struct):
    too_small: dict[str, dict[str, int]] = {}  # by workload, the claims that came in vain, with when each was created
    reported: dict[str, list[str]] = {}  # by workload, the pods that were waiting then


class StuckScaleUp(Detector[State]):
    """Its subjects are workloads, and pods that have none."""

    name = STUCK_SCALE_UP
    state_type = State

    def on_departure(self, pod: Pod, ending: str) -> None:
        for subject, keys in list(self.state.reported.items()):
            if pod.key in keys:
                keys.remove(pod.key)
                if not keys:
                    self._end(subject, ending)

    def _end(self, subject: str, ending: str) -> None:
        del self.state.reported[subject]
        self.state.too_small.pop(subject, None)
        self.reporter.resolve(self.name, subject, ending)

    def on_scale_ups(self) -> None:
        state, by_subject = self.state, defaultdict(list)
        for pod, scale_up in self.projections.scale_ups.waiting():
            if not belongs_to_its_node(pod):
                by_subject[self._subject(pod)].append((pod, scale_up))
        pending = (
            {self._subject(self.cluster.pods[key]) for key in self.projections.pending_pods.rejected}
            if state.too_small
            else ()
        )
        state.too_small = {subject: claims for subject, claims in state.too_small.items() if subject in pending}
        for subject, waiting in sorted(by_subject.items()):
            if subject not in state.reported:
                self._judge(subject, sorted(waiting, key=lambda pair: (pair[0].created, pair[0].key)))
            elif all(scale_up.stage == "refused" for _, scale_up in waiting):
                self._end(subject, "No NodePool admits its pods any more.")

    def _subject(self, pod: Pod) -> str:
        return workload_of(self.cluster, pod) or pod.key

    def _judge(self, subject: str, waiting: list[tuple[Pod, ScaleUp]]) -> None:
        now = self.context.now
        for pod, scale_up in waiting:
            if scale_up.stage == "too-small":
                claims = self.state.too_small.setdefault(subject, {})
                claims.update(scale_up.started)
                if len(claims) >= _LOOP_NODES:
                    return self._report(subject, "loop", claims, scale_up, waiting)
            elif scale_up.stage == "starting" and scale_up.started and scale_up.pool:
                ((name, created),) = scale_up.started
                if now - created >= STARTUP_LIMIT and now - rejected_since(pod, now) >= _LEAST_WAIT:
                    claim = self.cluster.table(NODE_CLAIM).get(name)
                    reason = "not-registered" if claim and not claim.node else "not-initialized"
                    return self._report(subject, reason, {name: created}, scale_up, waiting)
        return None

    def _report(
        self, subject: str, reason: str, claims: dict[str, int], scale_up: ScaleUp, waiting: list[tuple[Pod, ScaleUp]]
    ) -> None:
        now, link = self.context.now, scale_up.link
        pods = [pod for pod, other in waiting if (other.stage, other.started) == (scale_up.stage, scale_up.started)]
        first = min(claims, key=claims.__getitem__)
        summary = f"Pod {pods[0].key} {link.text}"
        if reason == "loop":
            summary += f" Karpenter has started {len(claims)} nodes for it in vain, and goes on."
        evidence = [(created, f"NodePool {scale_up.pool} began to start {name}.") for name, created in claims.items()]
        evidence.append((now, f"Pods that wait for this: {len(pods):,} ({name_some(pod.key for pod in pods)})."))
        diagnosis = Diagnoser(self.context, ()).diagnose_pod(pods[0].key)  # it follows the chain to the node's agent
        evidence.append((now, diagnosis.text))
        draft = Draft(
            self.name,
            "warning",
            f"{pods[0].uid} {first}",
            max(claims[first], rejected_since(pods[0], now)),
            summary,
            f"{diagnosis.advice or link.advice}.",
            evidence,
            node=scale_up.node or None,
            reason=reason,
            cause=f"{NODE_POOL.name}/{scale_up.pool}",
            recap=f"Pod {pods[0].key} got no node that it could use from NodePool {scale_up.pool} ({reason}).",
        )
        self.state.reported[subject] = [pod.key for pod in pods]
        kinds = (*_READS, NODE_CLAIM.name) if first not in self.cluster.nodes else _READS
        self.reporter.report(draft, pods[0], Grounds(kinds), subject=subject)
