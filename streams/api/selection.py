"""The objects chosen for an export so far, from which each kind tells which of its own belong with them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from streams.api.devices.common import CLASS_RESOURCE_PREFIX, PoolId


class Selection:
    """The chosen records. They are untyped here, since every kind's module depends on this one."""

    def __init__(self, records: Mapping[str, Sequence[Any]], nodes: set[str], followed: set[str]) -> None:
        self.records = records  # by kind, every version of every object in the cluster
        self.nodes = [node for node in records["Node"] if node.key in nodes]
        self.pods = [pod for pod in records["Pod"] if pod.node in nodes or pod.key in followed]
        self.followed = [pod for pod in self.pods if pod.key in followed]  # the others only take room
        self.keys: dict[str, set[str]] = defaultdict(set, Node=set(nodes), Pod={pod.key for pod in self.pods})

    @cached_property
    def namespaces(self) -> set[str]:
        return {pod.namespace for pod in self.pods}

    @cached_property
    def has_rejected_pods(self) -> bool:
        """Whether a followed pod was rejected. If none was, no node that is on its way matters."""
        return any(pod.rejection is not None for pod in self.followed)

    @cached_property
    def has_volumes(self) -> bool:
        """Whether a followed pod has any. If none has, no storage object matters."""
        return any(pod.claims or pod.disks for pod in self.followed)

    @cached_property
    def claims(self) -> set[str]:
        """The keys of the volume claims that matter."""
        return {claim for pod in self.pods for claim in pod.claims} if self.has_volumes else set()

    @cached_property
    def has_devices(self) -> bool:
        """Whether a followed pod may ask for devices. If none does, no object of device allocation matters."""
        mapped = {record.extended_resource for record in self.records["DeviceClass"]}
        mapped |= {CLASS_RESOURCE_PREFIX + record.key for record in self.records["DeviceClass"]}
        return any(pod.device_claims or not mapped.isdisjoint(pod.resources.requests) for pod in self.followed)

    @cached_property
    def device_pools(self) -> set[PoolId]:
        """The pools that matter. Each is needed whole, since its slices are counted."""
        specs = [record.spec for record in self.records["ResourceSlice"]] if self.has_devices else []
        return {spec.pool for spec in specs if any(map(spec.reaches, self.nodes))}

    @cached_property
    def awaited_classes(self) -> set[str]:
        """The storage classes of the followed pods' unbound claims."""
        own = {claim for pod in self.followed for claim in pod.claims}
        claims = self.records["PersistentVolumeClaim"]
        return {claim.storage_class for claim in claims if claim.key in own and not claim.is_bound}
