"""A short diagnosis, for when so many kinds of pod are stranded that a full one for each would take minutes."""

from collections.abc import Hashable

from streams.api.pod import Pod
from streams.explain.diagnoser import Diagnosis
from streams.explain.explanation import verdict_of
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import STATIC_FILTERS
from streams.framework.signature import pod_signature
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.projections.context import Context
from streams.verdicts import FITS, NO_FIT, Verdict


class BriefDiagnoser:
    """A quick diagnoser of many pods, for one state of the cluster, which must not change while it is in use."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._names = sorted(context.cluster.nodes)
        self._by_signature: dict[Hashable, tuple[Verdict, str]] = {}

    def diagnose(self, pod: Pod) -> tuple[Verdict, Diagnosis]:
        alike = (pod_signature(pod), pod.key in self._context.cluster.failed)
        if alike not in self._by_signature:
            self._by_signature[alike] = self._judge(pod)
        verdict, text = self._by_signature[alike]
        return verdict, Diagnosis(f"{pod.key} {text}.", group=text)

    def _judge(self, pod: Pod) -> tuple[Verdict, str]:
        verdict, doubt = verdict_of(self._context, pod)
        if doubt:
            return verdict, f"cannot be judged: {doubt.message}"
        if verdict == FITS:
            return verdict, "fits a node, but is not placed"
        return NO_FIT, f"fits no node: {self._obstacle(pod)}"

    def _obstacle(self, pod: Pod) -> str:
        cluster = self._context.cluster
        cycle = SchedulingCycle(pod, cluster)
        eligible = cycle.eligible_nodes().names
        if not eligible:
            return "selectors, taints or cordons keep it off every node"
        for_room = SchedulingCycle(pod, cluster, (*STATIC_FILTERS, NodeResourcesFit))
        roomy = next(for_room.feasible_nodes(order=self._names), None)
        node = roomy or cluster.nodes[next(filter(eligible.__contains__, self._names))]
        rest = "even those with room are ruled out" if roomy else "none has room"
        reason = cycle.filter(node).reasons[0]
        return f"it may use {len(eligible):,} of {len(cluster.nodes):,}, and {rest} ({node.key}: {reason.message})"
