"""Tells the nodes that a pod was meant for from the pools that it was not."""

from collections.abc import Collection, Iterable
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple

from streams.api.node import Node, Taint
from streams.api.node_lifecycle import is_lifecycle_taint
from streams.framework.cycle import SchedulingCycle
from streams.plugins.interface import Filter
from streams.plugins.node_affinity import NodeAffinity
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.plugins.taint_toleration import TaintToleration
from streams.verdicts import NodeVerdict, Reason, distance

_plugin_of = attrgetter("plugin")
# Where no pod is in the way, these object to what a node is, and not to how it is used.
_ABOUT_EQUIPMENT = frozenset({"VolumeBinding", "VolumeZone", "DynamicResources", "NodeDeclaredFeatures"})


class Suitability(IntEnum):
    """How far a node is from being one that the pod was meant for."""

    MEANT = 0  # it may be full, cordoned or not ready, or a constraint may object
    TOO_SMALL = 1
    TAINTED = 2
    UNEQUIPPED = 3  # it lacks a resource or a device, or cannot reach a volume
    NOT_SELECTED = 4


class NearMiss(NamedTuple):
    node: Node
    suitability: Suitability
    reasons: tuple[Reason, ...]

    @property
    def distance(self) -> tuple[int, int, float, str]:
        return self.suitability, *distance(self.reasons), self.node.key


class Pools:
    """A pod's nodes, nearest miss first."""

    def __init__(
        self, cycle: SchedulingCycle, verdicts: Iterable[NodeVerdict], lately_closed: Collection[str] = ()
    ) -> None:
        """Find the pools that the pod was meant for.

        `lately_closed` are nodes that a recent change took from the pod. It was meant for them all the same.
        """
        self.cycle = cycle
        self.needs = dict(cycle.needs)
        candidates = []
        for verdict in verdicts:
            node = cycle.cluster.nodes[verdict.node]
            suitability = Suitability.MEANT if node.key in lately_closed else self._suitability(node, verdict.reasons)
            candidates.append(NearMiss(node, suitability, verdict.reasons))
        self.candidates = sorted(candidates, key=lambda candidate: candidate.distance)
        self.nearest = [
            candidate for candidate in self.candidates if candidate.suitability == self.candidates[0].suitability
        ]

    @property
    def others(self) -> frozenset[str]:
        """The nodes in pools that the pod was not meant for."""
        nearest = max(self.nearest[0].suitability, Suitability.TOO_SMALL) if self.nearest else 0
        return frozenset(candidate.node.key for candidate in self.candidates if candidate.suitability > nearest)

    def prefilter_rejections(self) -> list[Filter[Any]]:
        """Return the filters that would reject any node that there could be."""
        return [plugin for plugin in self.cycle.filters if plugin.rejects_every_node]

    def untolerated(self, node: Node) -> list[Taint]:
        taints = self.cycle.plugin(TaintToleration)
        return list(taints.obstacles(node)) if taints else []

    def oversized(self, node: Node) -> list[str]:
        """Return the resources of which the pod needs more than the node has when empty."""
        resources = self.cycle.plugin(NodeResourcesFit)
        short = resources.obstacles(node) if resources else []
        return [name for name in short if self.needs.get(name, 0) > node.allocatable.get(name, 0)]

    def _suitability(self, node: Node, reasons: tuple[Reason, ...]) -> Suitability:
        if NodeAffinity.name in map(_plugin_of, reasons):
            return Suitability.NOT_SELECTED
        oversized = self.oversized(node)
        if any(not node.allocatable.get(name) for name in oversized) or any(map(is_about_equipment, reasons)):
            return Suitability.UNEQUIPPED
        if not all(map(is_lifecycle_taint, self.untolerated(node))):
            return Suitability.UNEQUIPPED if oversized else Suitability.TAINTED
        return Suitability.TOO_SMALL if oversized else Suitability.MEANT


def is_about_equipment(reason: Reason) -> bool:
    return reason.plugin in _ABOUT_EQUIPMENT and not reason.holders
