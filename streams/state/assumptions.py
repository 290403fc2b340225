"""Works out which unbound pods the scheduler has already given a node, from what it writes on their claims."""

from streams.kinds.persistent_volume import Volume
from streams.kinds.persistent_volume_claim import Claim
from streams.kinds.pod import Pod
from streams.kinds.resource_claim import ResourceClaim
from streams.state.cluster import Assumption, Change, ClusterState


def pods_to_review(state: ClusterState, change: Change) -> list[str]:
    """The pods whose assumption the change may have begun or ended."""
    record = change.new or change.old
    if isinstance(record, Pod):
        has_signs = record.claims or record.nominated or (record.is_pending and state.devices.claims_of(record))
        return [change.key] if has_signs or change.key in state.assumptions else []
    if isinstance(record, ResourceClaim):
        return [key for key in state.devices.users_of(change.old, change.new) if key in state.pending]
    if isinstance(record, Claim):
        claims = {change.key}
    elif isinstance(record, Volume):
        claims = {volume.claim for volume in (change.old, change.new) if isinstance(volume, Volume)}
    else:
        return []
    return sorted({key for claim in claims for key in state.claim_users.get(claim, ()) if key in state.pending})


def assumption_for(state: ClusterState, key: str) -> Assumption | None:
    pod = state.pending.get(key)
    if pod is None or pod.rules.gates:
        return None
    current = state.assumptions.get(key)
    by_nomination = current if current and not current.claim and current.node == pod.nominated else None
    return _by_volumes(state, pod) or by_nomination or _by_devices(state, pod)


def _by_devices(state: ClusterState, pod: Pod) -> Assumption | None:
    """The scheduler reserves a pod's device claims just before it binds the pod, and takes that back if it fails."""
    reserved = [claim for claim in state.devices.claims_of(pod) if claim.allocation and claim.is_reserved_for(pod.uid)]
    if not reserved:
        return None
    selectors = (claim.allocation.nodes for claim in reserved if claim.allocation and claim.allocation.nodes)
    named = next((names for each in selectors if len(names := each.named_nodes() or ()) == 1), (pod.nominated,))
    return Assumption(pod.key, pod.uid, min(named), reserved[0].key, "ResourceClaim")


def _by_volumes(state: ClusterState, pod: Pod) -> Assumption | None:
    key, current = pod.key, state.assumptions.get(pod.key)
    claims = [state.claims[claim] for claim in pod.claims if claim in state.claims]
    # A claim is bound a moment before its pod is, and the pod stays assumed meanwhile.
    waiting = [claim for claim in claims if not claim.is_bound or (current and current.claim == claim.key)]
    for claim in waiting:
        if claim.selected_node:
            return Assumption(key, pod.uid, claim.selected_node, claim.key)
    for claim in waiting:
        if volume := _reserved_by_scheduler(state, claim):
            return current if current and current.claim == claim.key else _near(state, pod, claim, volume)
    return None


def _reserved_by_scheduler(state: ClusterState, claim: Claim) -> Volume | None:
    """For a claim that waits for its consumer, it is the scheduler that reserves an existing volume."""
    storage_class = state.storage_classes.get(claim.storage_class)
    if storage_class and storage_class.waits_for_consumer:
        for name in sorted(state.reserved_volumes.get(claim.key, ())):
            volume = state.volumes[name]
            if volume.reserved_by_controller and volume.claim_uid == claim.uid and not volume.terminating:
                return volume
    return None


def _near(state: ClusterState, pod: Pod, claim: Claim, volume: Volume) -> Assumption:
    affinity = volume.node_affinity
    nodes = [name for name, node in state.nodes.items() if affinity is None or affinity.matches(None, node.labels)]
    return Assumption(pod.key, pod.uid, nodes[0] if len(nodes) == 1 else "", claim.key)
