"""Gives a pod its devices, and takes them back, as the scheduler and the claim controller would."""

from msgspec.structs import replace

from streams.api.devices.resource_claim import AllocatedDevice, Allocation, ResourceClaim
from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.plugins.dynamic_resources.demand import Demand, device_resources
from streams.plugins.dynamic_resources.errors import Undecided
from streams.plugins.dynamic_resources.offers import NodeDevices
from streams.plugins.dynamic_resources.search import Pick, find_devices
from streams.plugins.dynamic_resources.usage import Usage
from streams.selectors import NodeSelector, NodeSelectorTerm, Requirement
from streams.versions import Behaviour


def allocate(pod: Pod, node: Node, cluster: ClusterState, behaviour: Behaviour) -> list[ResourceClaim] | None:
    """Return the pod's claims as they would be once it is placed on the node.

    None if devices cannot surely be found there.

    Put into the cluster, the records make the pod hold its devices.
    """
    if not (cluster.devices.claims_of(pod) or device_resources(pod, cluster, behaviour)):
        return []
    demand = Demand(pod, cluster, behaviour)
    return _allocate(pod, demand, NodeDevices(node, cluster.devices, usage_for(pod, cluster, behaviour), behaviour))


def usage_for(pod: Pod, cluster: ClusterState, behaviour: Behaviour) -> Usage:
    """Return the devices that are in use, as the pod sees them.

    An assumed pod has its devices at once, though its claims say so only just before its binding.
    """
    usage = Usage(cluster.devices)
    for key, assumed in sorted(cluster.assumed_pods.items()):
        other, node = cluster.pending.get(key), cluster.nodes.get(assumed.node)
        if other and node and key != pod.key and (demand := Demand(other, cluster, behaviour)).to_allocate(node):
            claims = _allocate(other, demand, NodeDevices(node, cluster.devices, usage, behaviour)) or ()
            written = {claim.key for claim in demand.claims if claim.allocation}
            usage.add_unwritten(claim for claim in claims if claim.key not in written)
    return usage


def _allocate(pod: Pod, demand: Demand, devices: NodeDevices) -> list[ResourceClaim] | None:
    wanted = demand.to_allocate(devices.node)
    try:
        picks = find_devices([claim.spec for claim in wanted], devices)
    except Undecided:
        return None
    if picks is None:
        return None
    claims = [claim for claim in demand.claims if claim.allocation]
    claims += [
        replace(claim, allocation=_allocation(own, devices.node)) for claim, own in zip(wanted, picks, strict=True)
    ]
    return [
        claim if claim.is_reserved_for(pod.uid) else replace(claim, consumers=(*claim.consumers, (pod.key, pod.uid)))
        for claim in claims
    ]


def _allocation(picks: list[Pick], node: Node) -> Allocation:
    devices = tuple(
        AllocatedDevice(
            request.name,
            offer.device.id,
            request.admin_access,
            {name: f"{round(amount * 10**9)}n" for name, amount in offer.share.items()}
            if offer.device.is_shareable
            else None,
        )
        for request, offer in picks
    )
    return Allocation(devices, _common_nodes(picks, node))


def _common_nodes(picks: list[Pick], node: Node) -> NodeSelector | None:
    devices = [offer.device for _, offer in picks]
    if any(device.reach.node_name or device.binds_to_node for device in devices):
        return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node.key,)),)),))
    # The API allows a slice's node selector one term only.
    terms = [
        term
        for allocated in devices
        if allocated.reach.node_selector
        for term in allocated.reach.node_selector.terms or ()
    ]
    labels = dict.fromkeys(requirement for term in terms for requirement in term.match_expressions or ())
    fields = dict.fromkeys(requirement for term in terms for requirement in term.match_fields or ())
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None
