"""The node must declare each feature of the kubelet that the pod needs."""

from streams.api.node import Node
from streams.plugins.interface import CycleState, Filter
from streams.verdicts import Reason


class NodeDeclaredFeatures(Filter[str]):
    name = "NodeDeclaredFeatures"
    phrases = (r"node\(s\) didn't match Pod's required features", r"node declared features check failed.*")
    static = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.spec.node_features) and cls.name in state.behaviour.gates

    def obstacles(self, node: Node) -> list[str]:
        return [feature for feature in self.pod.spec.node_features if feature not in node.declared_features]

    def describe(self, obstacle: str, node: Node) -> Reason:
        return Reason(self.name, f"does not declare the feature {obstacle}", f"run a kubelet with {obstacle} there")
