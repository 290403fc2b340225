"""The node must declare each feature of the kubelet that the pod needs."""

from streams.fit.filter import Filter, Subject
from streams.kinds.node import Node
from streams.verdicts import Reason


class NodeDeclaredFeatures(Filter[str]):
    name = "NodeDeclaredFeatures"
    phrases = (r"node\(s\) didn't match Pod's required features", r"node declared features check failed.*")
    static = True

    @classmethod
    def applies(cls, subject: Subject) -> bool:
        return bool(subject.pod.rules.node_features) and cls.name in subject.behaviour.gates

    def obstacles(self, node: Node) -> list[str]:
        return [feature for feature in self.pod.rules.node_features if feature not in node.declared_features]

    def describe(self, obstacle: str, node: Node) -> Reason:
        return Reason(self.name, f"does not declare the feature {obstacle}", f"run a kubelet with {obstacle} there")
