"""A node can attach only so many volumes of each CSI driver."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.storage.common import Disk
from streams.api.storage.csi_node import CSINode
from streams.plugins.interface import CycleState, Filter
from streams.verdicts import Reason


class _InTree(NamedTuple):
    plugin: str
    driver: str  # the CSI driver that it was migrated to
    resource: str
    lowest_default_limit: int | None


_IN_TREE = {
    "awsElasticBlockStore": _InTree("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "attachable-volumes-aws-ebs", 25),
    "gcePersistentDisk": _InTree("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "attachable-volumes-gce-pd", 16),
    "azureDisk": _InTree("kubernetes.io/azure-disk", "disk.csi.azure.com", "attachable-volumes-azure-disk", 16),
    "cinder": _InTree("kubernetes.io/cinder", "cinder.csi.openstack.org", "attachable-volumes-cinder", 256),
    "portworxVolume": _InTree("kubernetes.io/portworx-volume", "pxd.portworx.com", "", None),
}
_BY_PLUGIN = {plugin.plugin: plugin for plugin in _IN_TREE.values()}

Attached = tuple[str, str]  # a driver or an in-tree plugin, and the volume's id


class NodeVolumeLimits(Filter[Reason]):
    name = "NodeVolumeLimits"
    phrases = (r"node\(s\) exceed max volume count", r"\S+ CSI driver is not installed on the node")
    local = True
    yields_to_preemption = True
    may_doubt = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.claims or state.pod.disks)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        attachments = ("VolumeAttachment",) if state.behaviour.attachments_count_toward_limits else ()
        storage = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode", "CSIDriver")
        self.reads = ("Node", "Pod", *storage, *attachments)
        self._own_claimed = self._claimed(self.pod)

    def obstacles(self, node: Node) -> list[Reason]:
        return self.obstacles_without(node, ())

    def minds(self, other: Pod) -> bool:
        return bool(other.claims or other.disks)

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[Reason]:
        if not (self._own_claimed or self.pod.disks):
            return []
        csi_node = self.cluster.csi_nodes.get(node.key)
        own = self.volumes_of([self.pod], csi_node)
        found = self._missing_drivers(own, csi_node)
        limits = {driver: limit for driver, _ in own if (limit := self._limit(driver, node, csi_node)) is not None}
        if not limits:
            return found
        others = [
            other for other in self.state.neighbours(node.key) if (other.claims or other.disks) and other not in gone
        ]
        most = len(own) + len(self.cluster.node_attachments.get(node.key, ()))
        if most + sum([len(other.claims) + len(other.disks) for other in others]) <= min(limits.values()):
            return found
        over, nominees = self._exceeded(node, own, limits, others), self.state.nominees(node.key)
        if nominees and not over:  # one of them may share a volume with the pod, which must fit without them too
            over = self._exceeded(node, own, limits, [other for other in others if other not in nominees])
        return found + over

    def _exceeded(self, node: Node, own: set[Attached], limits: dict[str, int], others: list[Pod]) -> list[Reason]:
        csi_node, found = self.cluster.csi_nodes.get(node.key), []
        attached = self.volumes_of(others, csi_node)
        used = Counter(driver for driver, _ in attached | self._leftovers(node))
        for driver, new in sorted(Counter(driver for driver, _ in own - attached).items()):
            if driver in limits and used[driver] + new > limits[driver]:
                holders = [other.key for other in others if driver in dict(self.volumes_of([other], csi_node))]
                found.append(self._over_limit(driver, new, used[driver], limits[driver], holders))
        return found

    def more_objects_may_lift(self, obstacle: object) -> bool:
        return True

    def describe(self, obstacle: Reason, node: Node) -> Reason:
        return obstacle

    def _over_limit(self, driver: str, new: int, used: int, limit: int, holders: list[str]) -> Reason:
        if driver in _BY_PLUGIN:
            return Reason(
                self.name, f"may be at its limit for {driver} volumes, which is not modelled", doubt="unmodelled"
            )
        wanted = f"needs {new} more {driver} volumes"
        message = f"{wanted}, with {used} of {limit} attached"
        return Reason(
            self.name, message, f"detach {used + new - limit} of them", holders=tuple(sorted(holders)), summary=wanted
        )

    def _missing_drivers(self, own: set[Attached], csi_node: CSINode | None) -> list[Reason]:
        drivers, behaviour = self.cluster.csi_drivers, self.state.behaviour
        installed = csi_node.limits if csi_node else {}
        missing = sorted({name for name, _ in own if name in drivers and name not in installed})
        if "VolumeLimitScaling" in behaviour.gates:
            return [
                Reason(self.name, f"lacks the CSI driver {name}", f"run {name} on the node")
                for name in missing
                if drivers[name].must_be_installed or not behaviour.missing_drivers_need_opt_in
            ]
        # The API server keeps that field only under the gate, so the scheduler may have it too.
        message = "lacks the CSI driver {}, and --feature-gates does not turn on VolumeLimitScaling"
        return [
            Reason(self.name, message.format(name), doubt="unmodelled")
            for name in missing
            if drivers[name].must_be_installed
        ]

    def _limit(self, driver: str, node: Node, csi_node: CSINode | None) -> int | None:
        limit = csi_node.limits.get(driver) if csi_node else None
        if limit is not None or not self.state.behaviour.in_tree_volume_limits:
            return limit
        if in_tree := _BY_PLUGIN.get(driver):
            return node.allocatable.get(in_tree.resource, in_tree.lowest_default_limit)
        return node.allocatable.get(f"attachable-volumes-csi-{driver}")

    def volumes_of(self, pods: Iterable[Pod], csi_node: CSINode | None) -> set[Attached]:
        counted: set[Attached] = set()
        for pod in pods:
            inline = _inline(pod)
            as_csi = self._migrated(inline, csi_node)
            counted |= as_csi if self.state.behaviour.inline_disks_count_as_csi else as_csi & inline
            counted |= self._migrated(self._own_claimed if pod is self.pod else self._claimed(pod), csi_node)
        return counted

    def _migrated(self, volumes: set[Attached], csi_node: CSINode | None) -> set[Attached]:
        if csi_node is None:
            return volumes
        plugins = (
            _BY_PLUGIN.keys() & csi_node.migrated_plugins
            if self.state.behaviour.migration_needs_annotation
            else _BY_PLUGIN
        )
        return {(_BY_PLUGIN[name].driver if name in plugins else name, id) for name, id in volumes}

    def _claimed(self, pod: Pod) -> set[Attached]:
        cluster = self.cluster
        volumes: set[Attached] = set()
        for claim in filter(None, map(cluster.claims.get, pod.claims)):
            volume = cluster.volumes.get(claim.volume)
            if volume is None:  # an unbound claim counts as a volume of its class's provisioner
                if claim.storage_class in cluster.storage_classes:
                    volumes.add((cluster.storage_classes[claim.storage_class].provisioner, f"claim {claim.key}"))
            elif volume.driver:
                volumes.add((volume.driver, volume.handle))
            elif volume.disk and (attached := _in_tree(volume.disk)):
                volumes.add(attached)
        return volumes

    def _leftovers(self, node: Node) -> set[Attached]:
        if not self.state.behaviour.attachments_count_toward_limits:
            return set()
        cluster = self.cluster
        attachments = (cluster.attachments[key] for key in cluster.node_attachments.get(node.key, ()))
        volumes = ((attachment.driver, cluster.volumes.get(attachment.volume)) for attachment in attachments)
        return {(driver, volume.handle) for driver, volume in volumes if volume and volume.driver}


def _in_tree(disk: Disk) -> Attached | None:
    return (_IN_TREE[disk.type].plugin, disk.id) if disk.type in _IN_TREE else None


def _inline(pod: Pod) -> set[Attached]:
    return {attached for disk in pod.disks if (attached := _in_tree(disk))}
