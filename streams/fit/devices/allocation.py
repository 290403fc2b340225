"""Gives a pod its devices, and takes them back, as the scheduler and the claim controller would."""

from msgspec.structs import replace

from streams.fit.devices.demand import Demand
from streams.fit.devices.offers import NodeDevices
from streams.fit.devices.search import Pick, find_devices
from streams.fit.devices.undecided import Undecided
from streams.fit.devices.usage import Usage
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.resource_claim import AllocatedDevice, Allocation, ResourceClaim
from streams.selectors import NodeSelector, NodeSelectorTerm, Requirement
from streams.state import ClusterState
from streams.versions import Behaviour


def allocate(pod: Pod, node: Node, state: ClusterState, behaviour: Behaviour) -> list[ResourceClaim] | None:
    """The pod's claims as they would be once it is placed on the node. None if devices cannot surely be found there.

    Put into the state, the records make the pod hold its devices.
    """
    demand = Demand(pod, state, behaviour)
    if not (demand.claims or demand.resources):
        return []
    return _allocate(pod, demand, NodeDevices(node, state.devices, usage_for(pod, state, behaviour), behaviour))


def release(pod: Pod, state: ClusterState) -> dict[str, ResourceClaim | None]:
    """By key, the claims that are reserved for the pod, as they would be without it. None if one would be gone."""
    released: dict[str, ResourceClaim | None] = {}
    for claim in state.devices.claims_of(pod):
        others = tuple(consumer for consumer in claim.consumers if consumer[1] != pod.uid)
        if claim.is_for_extended_resources:
            released[claim.key] = None
        elif others != claim.consumers:
            released[claim.key] = replace(claim, consumers=others, allocation=claim.allocation if others else None)
    return released


def usage_for(pod: Pod, state: ClusterState, behaviour: Behaviour) -> Usage:
    """An assumed pod has its devices at once, though its claims say so only just before its binding."""
    usage = Usage(state.devices)
    for key, assumption in sorted(state.assumptions.items()):
        other, node = state.pending.get(key), state.nodes.get(assumption.node)
        if other and node and key != pod.key and (demand := Demand(other, state, behaviour)).to_allocate(node):
            claims = _allocate(other, demand, NodeDevices(node, state.devices, usage, behaviour)) or ()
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
    terms = [term for each in devices if each.reach.node_selector for term in each.reach.node_selector.terms or ()]
    labels = dict.fromkeys(requirement for term in terms for requirement in term.match_expressions or ())
    fields = dict.fromkeys(requirement for term in terms for requirement in term.match_fields or ())
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None
