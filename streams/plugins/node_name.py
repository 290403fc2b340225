"""A pod that names a node fits no other."""

from streams.api.node import Node
from streams.plugins.interface import CycleState, Filter
from streams.verdicts import Reason


class NodeName(Filter[str]):
    name = "NodeName"
    phrases = (r"node\(s\) didn't match the requested (hostname|node name)",)
    static = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.node)

    def obstacles(self, node: Node) -> tuple[str, ...]:
        return () if node.key == self.pod.node else (self.pod.node,)

    def describe(self, obstacle: str, node: Node) -> Reason:
        return Reason(self.name, f"is not {obstacle}, which the pod's nodeName names")
