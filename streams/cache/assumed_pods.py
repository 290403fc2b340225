"""Works out which unbound pods the scheduler has already given a node, from what it writes on their claims."""

from streams.api.devices.resource_claim import ResourceClaim
from streams.api.pod import Pod
from streams.api.storage.persistent_volume import Volume
from streams.api.storage.persistent_volume_claim import Claim
from streams.cache.changes import AssumedPod, Change
from streams.cache.cluster import ClusterState


def pods_to_review(cluster: ClusterState, change: Change) -> list[str]:
    """Return the pods that the change may have made assumed, or no longer assumed."""
    record = change.new or change.old
    if isinstance(record, Pod):
        has_signs = record.claims or record.nominated or (record.is_pending and cluster.devices.claims_of(record))
        return [change.key] if has_signs or change.key in cluster.assumed_pods else []
    if isinstance(record, ResourceClaim):
        return [key for key in cluster.devices.users_of(change.old, change.new) if key in cluster.pending]
    if isinstance(record, Claim):
        claims = {change.key}
    elif isinstance(record, Volume):
        claims = {volume.claim for volume in (change.old, change.new) if isinstance(volume, Volume)}
    else:
        return []
    return sorted({key for claim in claims for key in cluster.claim_users.get(claim, ()) if key in cluster.pending})


def assumed_pod_for(cluster: ClusterState, key: str) -> AssumedPod | None:
    pod = cluster.pending.get(key)
    if pod is None or pod.spec.gates:
        return None
    current = cluster.assumed_pods.get(key)
    by_nomination = current if current and not current.claim and current.node == pod.nominated else None
    return _by_volumes(cluster, pod) or by_nomination or _by_devices(cluster, pod)


def _by_devices(cluster: ClusterState, pod: Pod) -> AssumedPod | None:
    """Return the pod as assumed, if its device claims show that it is.

    The scheduler reserves a pod's device claims just before it binds the pod, and takes that back if it fails.
    """
    reserved = [
        claim for claim in cluster.devices.claims_of(pod) if claim.allocation and claim.is_reserved_for(pod.uid)
    ]
    if not reserved:
        return None
    selectors = (claim.allocation.nodes for claim in reserved if claim.allocation and claim.allocation.nodes)
    named = next((names for selector in selectors if len(names := selector.named_nodes() or ()) == 1), (pod.nominated,))
    return AssumedPod(pod.key, pod.uid, min(named), reserved[0].key, "ResourceClaim")


def _by_volumes(cluster: ClusterState, pod: Pod) -> AssumedPod | None:
    key, current = pod.key, cluster.assumed_pods.get(pod.key)
    claims = [cluster.claims[claim] for claim in pod.claims if claim in cluster.claims]
    # A claim is bound a moment before its pod is, and the pod stays assumed meanwhile.
    waiting = [claim for claim in claims if not claim.is_bound or (current and current.claim == claim.key)]
    for claim in waiting:
        if claim.selected_node:
            return AssumedPod(key, pod.uid, claim.selected_node, claim.key)
    for claim in waiting:
        if volume := _reserved_by_scheduler(cluster, claim):
            return current if current and current.claim == claim.key else _near(cluster, pod, claim, volume)
    return None


def _reserved_by_scheduler(cluster: ClusterState, claim: Claim) -> Volume | None:
    """Return the volume that the scheduler has reserved for a claim that waits for its consumer."""
    storage_class = cluster.storage_classes.get(claim.storage_class)
    if storage_class and storage_class.waits_for_consumer:
        for name in sorted(cluster.reserved_volumes.get(claim.key, ())):
            volume = cluster.volumes[name]
            if volume.reserved_by_controller and volume.claim_uid == claim.uid and not volume.terminating:
                return volume
    return None


def _near(cluster: ClusterState, pod: Pod, claim: Claim, volume: Volume) -> AssumedPod:
    affinity = volume.node_affinity
    nodes = [name for name, node in cluster.nodes.items() if affinity is None or affinity.matches(None, node.labels)]
    return AssumedPod(pod.key, pod.uid, nodes[0] if len(nodes) == 1 else "", claim.key)
