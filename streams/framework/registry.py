"""The plugins of the default profile, in the scheduler's order."""

from collections.abc import Container
from typing import Any, Final

from streams.plugins.dynamic_resources.plugin import DynamicResources, DynamicResourcesScore
from streams.plugins.image_locality import ImageLocalityScore
from streams.plugins.inter_pod_affinity import InterPodAffinity, InterPodAffinityScore
from streams.plugins.interface import Filter, Scorer
from streams.plugins.node_affinity import NodeAffinity, NodeAffinityScore
from streams.plugins.node_declared_features import NodeDeclaredFeatures
from streams.plugins.node_name import NodeName
from streams.plugins.node_ports import NodePorts
from streams.plugins.node_resources_balanced_allocation import BalancedAllocationScore
from streams.plugins.node_resources_fit import NodeResourcesFit, NodeResourcesFitScore
from streams.plugins.node_unschedulable import NodeUnschedulable
from streams.plugins.node_volume_limits import NodeVolumeLimits
from streams.plugins.pod_topology_spread import PodTopologySpread, PodTopologySpreadScore
from streams.plugins.taint_toleration import TaintToleration, TaintTolerationScore
from streams.plugins.unmodelled import Unmodelled, UnmodelledNeighbour
from streams.plugins.volume_binding import VolumeBinding, VolumeBindingScore
from streams.plugins.volume_restrictions import VolumeRestrictions
from streams.plugins.volume_zone import VolumeZone
from streams.tas.extender import PolicyExtender

FILTERS: Final[tuple[type[Filter[Any]], ...]] = (
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodeResourcesFit,
    NodePorts,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    NodeDeclaredFeatures,
    PolicyExtender,
    Unmodelled,
    UnmodelledNeighbour,
)

IN_TREE_FILTERS: Final = tuple(plugin for plugin in FILTERS if plugin is not PolicyExtender)
STATIC_FILTERS: Final = tuple(plugin for plugin in FILTERS if plugin.static)
# Without those that may reject a node only because something is not modelled.
CERTAIN_FILTERS: Final = tuple(plugin for plugin in FILTERS if not plugin.may_doubt)

SCORERS: Final[tuple[type[Scorer], ...]] = (
    TaintTolerationScore,
    NodeAffinityScore,
    NodeResourcesFitScore,
    VolumeBindingScore,
    PodTopologySpreadScore,
    InterPodAffinityScore,
    DynamicResourcesScore,
    BalancedAllocationScore,
    ImageLocalityScore,
)


def filters_named(names: Container[str]) -> list[type[Filter[Any]]]:
    return [plugin for plugin in FILTERS if plugin.name in names]
