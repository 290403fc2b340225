"""The pod must tolerate every NoSchedule and NoExecute taint. Other taints only lower a node's score."""

from collections.abc import Sequence
from operator import attrgetter

from streams.api.node import Node, Taint
from streams.api.node_lifecycle import is_lifecycle_taint
from streams.plugins.interface import MAX_SCORE, Filter, Scorer, relative_to_best
from streams.verdicts import Reason

_soft_taints_of = attrgetter("soft_taints")


class TaintToleration(Filter[Taint]):
    name = "TaintToleration"
    phrases = (r"node\(s\) had (untolerated )?taint.*",)
    static = True

    def obstacles(self, node: Node) -> Sequence[Taint]:
        return node.taints and [taint for taint in node.taints if not self.pod.spec.tolerates(taint)]

    def describe(self, obstacle: Taint, node: Node) -> Reason:
        fix = "wait until the node loses" if is_lifecycle_taint(obstacle) else "tolerate or remove"
        return Reason(self.name, f"has the untolerated taint {obstacle}", f"{fix} the taint {obstacle}")


class TaintTolerationScore(Scorer):
    name = TaintToleration.name
    weight = 3
    advantage = "fewer untolerated PreferNoSchedule taints"

    def scores(self, nodes: Sequence[Node]) -> list[int]:
        if not any(map(_soft_taints_of, nodes)):
            return [MAX_SCORE] * len(nodes)
        tolerates = self.pod.spec.tolerates
        counts = [sum(not tolerates(taint) for taint in node.soft_taints) for node in nodes]
        return [MAX_SCORE - share for share in relative_to_best(counts)]
