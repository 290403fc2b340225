"""Every claim must be bound to a volume that the node can reach, or be able to get one there."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.storage.csi_storage_capacity import Capacity
from streams.api.storage.persistent_volume import Volume
from streams.api.storage.persistent_volume_claim import Claim
from streams.api.storage.storage_class import StorageClass
from streams.cache.changes import Change
from streams.cache.cluster import ClusterState
from streams.plugins.interface import CycleState, Filter, Scorer, on_curve, rounded
from streams.quantity import format_amount
from streams.selectors import matches
from streams.verdicts import Reason

NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_FOR_BOUND_CLAIMS = ("Node", "PersistentVolumeClaim", "PersistentVolume")


def _reaches(volume: Volume, node: Node) -> bool:
    return volume.node_affinity is None or volume.node_affinity.matches(None, node.labels)


def _is_usable(volume: Volume, claim: Claim) -> bool:
    return (
        volume.storage_class == claim.storage_class
        and volume.size >= (claim.size or 0)
        and (volume.volume_mode, volume.attributes_class) == (claim.volume_mode, claim.attributes_class)
        and not volume.terminating
    )


def _is_on_offer(volume: Volume, claim: Claim) -> bool:
    selected = claim.selector is None or matches(claim.selector, volume.labels)
    return volume.is_available and selected and set(claim.access_modes) <= set(volume.access_modes)


def claims_key(pod: Pod, cluster: ClusterState) -> Hashable:
    """Return a key that is equal for pods whose claims differ only in name, as replicas' do until bound."""
    claims = [claim for key in pod.claims if (claim := cluster.claims.get(key)) and _is_fresh(claim, pod, cluster)]
    if len(claims) < len(pod.claims) or len(set(pod.claims)) < len(claims):
        return pod.uid
    return tuple(
        (replace(claim, key="", uid="", owner_uid="", created=""), claim.key in pod.ephemeral_claims)
        for claim in claims
    )


def _is_fresh(claim: Claim, pod: Pod, cluster: ClusterState) -> bool:
    """Return whether nothing has been set aside for the claim, and no other pod has to do with it."""
    is_begun = claim.volume or claim.selected_node or claim.key in cluster.reserved_volumes
    is_own = len(cluster.claim_users.get(claim.key, ())) <= 1
    return not is_begun and is_own and (claim.key not in pod.ephemeral_claims or claim.owner_uid == pod.uid)


class VolumeBinding(Filter[Reason]):
    name = "VolumeBinding"
    phrases = (
        r".*pod has unbound immediate PersistentVolumeClaims.*",
        r'.*persistentvolumeclaim "[^"]*" (not found|is being deleted|bound to non-existent persistentvolume).*',
        r'.*persistentvolume "[^"]*" not found',
        r'.*could not find v1.PersistentVolume "[^"]*"',
        r".*waiting for ephemeral volume controller to create the persistentvolumeclaim.*",
        r".*PVC \S+ was not created for pod.*",
        r"node\(s\) had volume node affinity conflict",
        r"node\(s\) didn't match PersistentVolume's node affinity",
        r"node\(s\) didn't find available persistent volumes to bind",
        r"node\(s\) did not have enough free storage",
        r".*pvc\(s\) bound to non-existent pv\(s\)",
        r"node\(s\) didn't satisfy plugin\(s\) \[.*VolumeBinding.*\]",
    )

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.claims)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._everywhere: list[Reason] = []
        self._bound: list[Volume] = []
        self._volume_names: set[str] = set()
        self._waiting: list[tuple[Claim, StorageClass]] = []
        self.reads = _FOR_BOUND_CLAIMS
        for key in dict.fromkeys(self.pod.claims):
            if problem := self._sort_claim(key):
                self._everywhere.append(Reason(self.name, f"the claim {key} {problem}"))
        self.rejects_every_node = bool(self._everywhere)
        self._waiting.sort(key=lambda pair: pair[0].size or 0)

    def obstacles(self, node: Node) -> list[Reason]:
        found = self._everywhere + [
            Reason(self.name, f"cannot reach the volume {volume.key}")
            for volume in self._bound
            if not _reaches(volume, node)
        ]
        for claim, storage_class, volume in self.bindings(node):
            if claim.selected_node and claim.selected_node != node.key:
                found.append(Reason(self.name, f"the claim {claim.key} is being provisioned for {claim.selected_node}"))
            elif not volume and (problem := self._provisioning_problem(claim, storage_class, node)):
                fix = f"add a volume of class {storage_class.key} that the node can reach"
                lack = f"has no volume for the claim {claim.key}"
                found.append(Reason(self.name, f"{lack}, and {problem}", fix, summary=lack))
        return found

    def bindings(self, node: Node) -> Iterator[tuple[Claim, StorageClass, Volume | None]]:
        """Yield each unbound claim, with the existing volume that it would get on the node."""
        taken: set[str] = set()
        for claim, storage_class in self._waiting:
            volumes = () if claim.selected_node else self._volumes_for(claim, node)
            volume = next((volume for volume in volumes if volume.key not in taken and _reaches(volume, node)), None)
            if volume:
                taken.add(volume.key)
            yield claim, storage_class, volume

    def capacity_for(self, claim: Claim, storage_class: StorageClass, node: Node) -> Capacity | None:
        """Return the reported capacity from which the claim's volume would be made."""
        for capacity in self.cluster.capacities.values() if self._needs_capacity(claim, storage_class) else ():
            big_enough = capacity.largest_volume is not None and capacity.largest_volume >= (claim.size or 0)
            if big_enough and capacity.storage_class == storage_class.key and matches(capacity.nodes, node.labels):
                return capacity
        return None

    def more_objects_may_lift(self, obstacle: object) -> bool:
        return True

    def describe(self, obstacle: Reason, node: Node) -> Reason:
        return obstacle

    def pre_filter(self, names: set[str]) -> set[str]:
        for volume in self._bound if len(names) > 1 else ():
            if volume.node_affinity:  # the volumes of a zone have the same
                names = names & self.cluster.node_sets.of(volume.node_affinity, partial(_reaches, volume)).names
        return names

    def is_affected_by(self, change: Change) -> bool:
        if change.kind == "PersistentVolumeClaim":
            return change.key in self.pod.claims
        if change.kind != "PersistentVolume" or change.key in self._volume_names:
            return True
        versions = [volume for volume in (change.old, change.new) if isinstance(volume, Volume)]
        return any(
            volume.claim in ("", claim.key) and _is_usable(volume, claim)
            for claim, _ in self._waiting
            for volume in versions
        )

    def _sort_claim(self, key: str) -> str | None:
        """File the claim as bound or waiting, or return why it keeps the pod off every node."""
        claim = self.cluster.claims.get(key)
        if claim is None:
            return "does not exist"
        if claim.terminating or (claim.is_lost and self.state.behaviour.lost_claims_are_refused):
            return "is being deleted" if claim.terminating else "has lost its volume"
        if key in self.pod.ephemeral_claims and claim.owner_uid != self.pod.uid:
            return "was not created for this pod"
        if claim.is_bound:
            self._volume_names.add(claim.volume)
            if claim.volume not in self.cluster.volumes:
                return f"is bound to {claim.volume}, which does not exist"
            self._bound.append(self.cluster.volumes[claim.volume])
            return None
        capacity = ("CSIDriver", "CSIStorageCapacity") if self.state.behaviour.storage_capacity else ()
        self.reads = (*_FOR_BOUND_CLAIMS, "StorageClass", *capacity)
        storage_class = self.cluster.storage_classes.get(claim.storage_class)
        if claim.volume or not (storage_class and storage_class.waits_for_consumer):
            return "is not bound"
        self._waiting.append((claim, storage_class))
        return None

    def _volumes_for(self, claim: Claim, node: Node) -> Iterable[Volume]:
        """Return the volumes that could serve the claim on the node, and perhaps others, the smallest first.

        One that is reserved for it leaves no choice.
        """
        volumes = self.cluster.volumes
        named = map(volumes.__getitem__, self.cluster.reserved_volumes.get(claim.key, ()))
        if reserved := [
            volume for volume in named if volume.claim_uid in ("", claim.uid) and _is_usable(volume, claim)
        ]:
            return [min(reserved, key=lambda volume: (volume.size, volume.key))]
        unclaimed = map(volumes.__getitem__, self.cluster.unclaimed_volumes.candidates(claim, node))
        return (volume for volume in unclaimed if _is_usable(volume, claim) and _is_on_offer(volume, claim))

    def _provisioning_problem(self, claim: Claim, storage_class: StorageClass, node: Node) -> str | None:
        if storage_class.provisioner in NO_PROVISIONER:
            return f"the class {storage_class.key} provisions none"
        topologies = storage_class.allowed_topologies
        if topologies and not any(topology and matches(topology, node.labels) for topology in topologies):
            return f"is outside the allowed topologies of the class {storage_class.key}"
        if not self._needs_capacity(claim, storage_class) or self.capacity_for(claim, storage_class, node):
            return None
        return f"no capacity for {format_amount('storage', claim.size or 0)}"

    def _needs_capacity(self, claim: Claim, storage_class: StorageClass) -> bool:
        driver = self.cluster.csi_drivers.get(storage_class.provisioner)
        is_reported = driver is not None and driver.reports_capacity and self.state.behaviour.storage_capacity
        return is_reported and claim.size is not None


class VolumeBindingScore(Scorer):
    """The score for how much the pod's unbound claims would use of their volumes, or else of the reported capacity."""

    name = VolumeBinding.name
    advantage = "storage of a size that suits its claims better"

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        if not (self.pod.claims and self.state.behaviour.storage_capacity_is_scored):
            return None
        binder = VolumeBinding(self.state)
        return [self._score(binder, node) for node in nodes]

    def _score(self, binder: VolumeBinding, node: Node) -> int:
        bindings = list(binder.bindings(node))
        has_volumes = any(volume for _, _, volume in bindings)
        by_class: dict[str, tuple[int, int]] = {}
        for claim, storage_class, volume in bindings:
            requested, offered = by_class.get(storage_class.key, (0, 0))
            if volume:
                by_class[storage_class.key] = requested + (claim.size or 0), offered + volume.size
            elif not has_volumes and (capacity := binder.capacity_for(claim, storage_class, node)):
                by_class[storage_class.key] = requested + (claim.size or 0), capacity.available or 0
        scores = [on_curve(self.settings.volume_curve, *usage) for usage in by_class.values()]
        return rounded(sum(scores) / (len(scores) or 1))
