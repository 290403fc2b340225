"""Where a pod's bound volumes tie it to."""

from itertools import combinations
from typing import NamedTuple

from streams.api.node import HOSTNAME, ZONE
from streams.api.pod import Pod
from streams.api.storage.persistent_volume import Volume
from streams.cache.cluster import ClusterState
from streams.explain.chain import UnschedulablePod
from streams.link import Link
from streams.selectors import NodeSelector, NodeSelectorTerm, Requirement, describe


class _Tie(NamedTuple):
    volume: Volume
    affinity: NodeSelector
    nodes: set[str]  # that can reach it

    @property
    def is_local(self) -> bool:
        return any(requirement.key == HOSTNAME for requirement in self.affinity.requirements())

    @property
    def place(self) -> str:
        if len(self.nodes) == 1 and self.is_local:
            return f"the node {min(self.nodes)}"
        return " or ".join(describe(term.match_expressions) for term in self.affinity.terms or ())


def _ties(cluster: ClusterState, pod: Pod) -> list[_Tie]:
    """Return the pod's bound volumes that some node cannot reach."""
    claims = filter(None, map(cluster.claims.get, dict.fromkeys(pod.claims)))
    ties = [
        _Tie(volume, affinity, {name for name, node in cluster.nodes.items() if affinity.matches(None, node.labels)})
        for volume in filter(None, (cluster.volumes.get(claim.volume) for claim in claims if claim.is_bound))
        if (affinity := volume.node_affinity or _zones_by_label(volume))
    ]
    return sorted((tie for tie in ties if len(tie.nodes) < len(cluster.nodes)), key=lambda tie: len(tie.nodes))


def _zones_by_label(volume: Volume) -> NodeSelector | None:
    zones = volume.labels.get(ZONE)
    return NodeSelector((NodeSelectorTerm((Requirement(ZONE, "In", tuple(zones.split("__"))),)),)) if zones else None


def out_of_reach(blocked: UnschedulablePod) -> Link | None:
    """Return the link for volumes that no node can reach, or no one node."""
    ties = _ties(blocked.chain.cluster, blocked.pod)
    if ties and not ties[0].nodes:
        text = f"Its volume {ties[0].volume.key} ties it to {ties[0].place}, where there is no node."
        if ties[0].is_local:
            advice = (
                "Bring that node back. If it is gone for good, so is the data: "
                "delete the claim and the pod to start afresh"
            )
            return Link(text, advice)
        return Link(text, keeps_remedies=True)
    for first, second in combinations(ties, 2):
        if first.nodes.isdisjoint(second.nodes):
            text = f"Its volume {first.volume.key} ties it to {first.place}, and {second.volume.key} to {second.place}."
            return Link(f"{text} No node reaches both.", "Copy the data of one to a new volume beside the other")
    return None


def narrowing(blocked: UnschedulablePod) -> Link | None:
    """Return the link for a volume that leaves the pod only some of the nodes, none of which takes it."""
    cluster, pod = blocked.chain.cluster, blocked.pod
    ties = _ties(cluster, pod)
    if not ties:
        return None
    tie = ties[0]
    text = f"Its volume {tie.volume.key} ties it to {tie.place}."
    holders = (key for miss in blocked.pools.nearest for reason in miss.reasons for key in reason.holders)
    for holder in filter(None, map(cluster.pods.get, holders)):
        if holder.owner == pod.owner and any(other.nodes == tie.nodes for other in _ties(cluster, holder)):
            advice = (
                "Give one of the two a new volume elsewhere, once its data is safe, or loosen the rule that parts them"
            )
            return Link(f"{text} So does the volume of {holder.key}, which it may not be beside.", advice)
    return Link(text, keeps_remedies=True)
