"""A cordoned node takes only pods that tolerate its being cordoned."""

from streams.fit.filter import Filter
from streams.kinds.node import Node, Taint
from streams.verdicts import Reason

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class NodeUnschedulable(Filter[Taint]):
    name = "NodeUnschedulable"
    phrases = (r"node\(s\) were unschedulable",)
    static = True

    def obstacles(self, node: Node) -> tuple[Taint, ...]:
        return (_CORDON,) if node.unschedulable and not self.pod.rules.tolerates(_CORDON) else ()

    def describe(self, obstacle: Taint, node: Node) -> Reason:
        return Reason(self.name, "is cordoned", "uncordon the node")
