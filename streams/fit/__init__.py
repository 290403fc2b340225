"""Where a pod could run: a module for each of kube-scheduler's plugins, under its upstream name."""

from typing import Any, Final

from streams.fit.dynamic_resources import DynamicResources, DynamicResourcesScore
from streams.fit.filter import Filter, Subject
from streams.fit.image_locality import ImageLocalityScore
from streams.fit.inter_pod_affinity import InterPodAffinity, InterPodAffinityScore
from streams.fit.node_affinity import NodeAffinity, NodeAffinityScore
from streams.fit.node_declared_features import NodeDeclaredFeatures
from streams.fit.node_name import NodeName
from streams.fit.node_ports import NodePorts
from streams.fit.node_resources_balanced_allocation import BalancedAllocationScore
from streams.fit.node_resources_fit import NodeResourcesFit, NodeResourcesFitScore
from streams.fit.node_unschedulable import NodeUnschedulable
from streams.fit.node_volume_limits import NodeVolumeLimits
from streams.fit.pod_topology_spread import PodTopologySpread, PodTopologySpreadScore
from streams.fit.policy_extender import PolicyExtender
from streams.fit.scorer import Scorer
from streams.fit.taint_toleration import TaintToleration, TaintTolerationScore
from streams.fit.unmodelled import Unmodelled, UnmodelledNeighbour
from streams.fit.volume_binding import VolumeBinding, VolumeBindingScore
from streams.fit.volume_restrictions import VolumeRestrictions
from streams.fit.volume_zone import VolumeZone
from streams.kinds.node import Node

__all__ = ["FILTERS", "SCORERS", "Filters", "Subject", "filters_for", "first_objector", "kinds_read"]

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

Filters = list[Filter[Any]]


def filters_for(subject: Subject) -> Filters:
    """They hold for the state as it is now."""
    disabled = subject.profile.disabled_filters
    return [plugin(subject) for plugin in FILTERS if plugin.applies(subject) and plugin.name not in disabled]


def first_objector(filters: Filters, node: Node) -> Filter[Any] | None:
    for each in filters:
        if each.obstacles(node):
            return each
    return None


def kinds_read(filters: Filters) -> set[str]:
    return {"Pod", "Node"}.union(*(each.reads for each in filters))
