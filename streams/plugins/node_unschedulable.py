"""A cordoned node takes only pods that tolerate its being cordoned."""

from streams.api.node import Node, Taint
from streams.plugins.interface import Filter
from streams.verdicts import Reason

CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class NodeUnschedulable(Filter[Taint]):
    name = "NodeUnschedulable"
    phrases = (r"node\(s\) were unschedulable",)
    static = True

    def obstacles(self, node: Node) -> tuple[Taint, ...]:
        return (CORDON_TAINT,) if node.unschedulable and not self.pod.spec.tolerates(CORDON_TAINT) else ()

    def describe(self, obstacle: Taint, node: Node) -> Reason:
        return Reason(self.name, "is cordoned", "uncordon the node")
