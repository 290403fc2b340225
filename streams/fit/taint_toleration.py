"""The pod must tolerate every NoSchedule and NoExecute taint."""

from collections.abc import Sequence

from streams.fit.filter import Filter
from streams.kinds.node import Node, Taint
from streams.verdicts import Reason


class TaintToleration(Filter[Taint]):
    name = "TaintToleration"
    phrases = (r"node\(s\) had (untolerated )?taint.*",)
    static = True

    def obstacles(self, node: Node) -> Sequence[Taint]:
        return node.taints and [taint for taint in node.taints if not self.pod.rules.tolerates(taint)]

    def describe(self, obstacle: Taint, node: Node) -> Reason:
        return Reason(self.name, f"has the untolerated taint {obstacle}", f"tolerate or remove the taint {obstacle}")
