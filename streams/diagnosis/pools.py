"""Tells the nodes that a pod was meant for from the pools that it was not."""

from collections.abc import Collection, Iterable
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from streams.fit import Subject, filters_for
from streams.fit.filter import Filter
from streams.fit.node_affinity import NodeAffinity
from streams.fit.node_resources_fit import NodeResourcesFit
from streams.fit.taint_toleration import TaintToleration
from streams.kinds.node import Node, Taint
from streams.simulation.nodes import is_lifecycle_taint
from streams.verdicts import NodeVerdict, Reason

AnyFilter = TypeVar("AnyFilter", bound=Filter[Any])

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
        shortfall = sum([reason.shortfall or 1 for reason in self.reasons])
        return self.suitability, len(self.reasons), shortfall, self.node.key


class Pools:
    """A pod's nodes, nearest miss first."""

    def __init__(self, subject: Subject, verdicts: Iterable[NodeVerdict], lately_closed: Collection[str] = ()) -> None:
        """`lately_closed` are nodes that a recent change took from the pod. It was meant for them all the same."""
        self.subject = subject
        self._filters = {type(each): each for each in filters_for(subject)}
        resources = self.filter(NodeResourcesFit)
        self.needs = dict(resources.needs) if resources else {}
        candidates = []
        for verdict in verdicts:
            node = subject.state.nodes[verdict.node]
            suitability = Suitability.MEANT if node.key in lately_closed else self._suitability(node, verdict.reasons)
            candidates.append(NearMiss(node, suitability, verdict.reasons))
        self.candidates = sorted(candidates, key=lambda each: each.distance)
        self.nearest = [each for each in self.candidates if each.suitability == self.candidates[0].suitability]

    @property
    def others(self) -> frozenset[str]:
        """The nodes in pools that the pod was not meant for."""
        nearest = max(self.nearest[0].suitability, Suitability.TOO_SMALL) if self.nearest else 0
        return frozenset(each.node.key for each in self.candidates if each.suitability > nearest)

    def filter(self, plugin: type[AnyFilter]) -> AnyFilter | None:
        """None where the plugin does not apply to the pod."""
        found = self._filters.get(plugin)
        return found if isinstance(found, plugin) else None

    def walls(self) -> list[Filter[Any]]:
        """The filters that would object to any node that there could be."""
        return [each for each in self._filters.values() if each.objects_everywhere]

    def untolerated(self, node: Node) -> list[Taint]:
        taints = self.filter(TaintToleration)
        return list(taints.obstacles(node)) if taints else []

    def oversized(self, node: Node) -> list[str]:
        """The resources of which the pod needs more than the node has when empty."""
        resources = self.filter(NodeResourcesFit)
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
