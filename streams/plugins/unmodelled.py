"""Whatever might keep the pod off a node and is not modelled. It makes a verdict unknown, and is never guessed."""

from streams.api.node import Node
from streams.api.pod import Pod
from streams.plugins.interface import CycleState, Filter
from streams.selectors import matches
from streams.tas.engine import ENGINES
from streams.verdicts import Reason
from streams.versions import OLDEST, Behaviour

_ENGINE_RESOURCES = frozenset(engine.resource for engine in ENGINES)
_COMPARISONS = "TaintTolerationComparisonOperators"


def unmodelled_in(pod: Pod, behaviour: Behaviour) -> list[str]:
    """Return what the pod uses that may change the meaning of its other fields, so that not even a "no" is certain."""
    spec = pod.spec
    found = [f"the pod uses {what}, which is newer than this release" for what in spec.unmodelled]
    if _COMPARISONS not in behaviour.gates and any(toleration.compares for toleration in spec.tolerations):
        found.append(f"the pod has a toleration with Gt or Lt, and --feature-gates does not turn on {_COMPARISONS}")
    if behaviour.negated_namespace_selectors_match_all is None and any(
        term.namespace_selector and matches(term.namespace_selector, {})
        for term in (*spec.affinity, *spec.anti_affinity)
    ):
        found.append("the pod has a negated namespaceSelector, and it is not known how this patch release reads that")
    return found


def _doubts(state: CycleState) -> list[tuple[str, str]]:
    pod = state.pod
    doubts = [("Unmodelled", message) for message in unmodelled_in(pod, state.behaviour)]
    if pod.device_claims and not state.behaviour.device_claims:
        doubts.append(("DynamicResources", "the pod has device claims, which are modelled from Kubernetes 1.34"))
    for name in state.profile.unknown_filters:
        doubts.append((name, "the scheduler's profile has this plugin, which is not modelled"))
    for extender in state.setup.scheduler.extenders:
        called = extender.is_called_for(pod.resources.requests)
        if extender.filters and called and _ENGINE_RESOURCES.isdisjoint(extender.managed_resources):
            doubts.append(("Extender", "the scheduler asks an extender that is not modelled"))
    if state.behaviour.version < OLDEST:
        doubts.append(("Unmodelled", f"Kubernetes {state.setup.version_text} is older than the model"))
    return doubts


class Unmodelled(Filter[tuple[str, str]]):
    name = "Unmodelled"
    may_doubt = True
    rejects_every_node = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(_doubts(state))

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._doubts = _doubts(state)

    def obstacles(self, node: Node) -> list[tuple[str, str]]:
        return self._doubts

    def describe(self, obstacle: tuple[str, str], node: Node) -> Reason:
        return Reason(obstacle[0], obstacle[1], doubt="unmodelled")


class UnmodelledNeighbour(Filter[str]):
    """A pod on the node has an unknown field, by which it may take more room than the model counts."""

    name = "UnmodelledNeighbour"
    reads = ("Node", "Pod")
    local = True
    may_doubt = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.cluster.undercounted)

    def obstacles(self, node: Node) -> list[str]:
        return sorted(self.cluster.undercounted.get(node.key, ()))[:1]

    def describe(self, obstacle: str, node: Node) -> Reason:
        field = self.cluster.pods[obstacle].resources.unknown_field
        return Reason(
            "Unmodelled", f"holds the pod {obstacle}, whose field {field} is not modelled", doubt="unmodelled"
        )
