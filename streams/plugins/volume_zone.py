"""A node must be in the zones and regions that the labels of the pod's volumes name."""

from streams.api.node import Node
from streams.cache.changes import Change
from streams.plugins.interface import CycleState, Filter
from streams.verdicts import Reason

_STABLE_KEYS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_ZONE_KEYS = (*_STABLE_KEYS, *_STABLE_KEYS.values())

Zones = tuple[str, str, list[str]]  # volume, label key, values


class VolumeZone(Filter[Zones]):
    name = "VolumeZone"
    phrases = (r"node\(s\) had no available volume zone",)
    reads = ("Node", "PersistentVolumeClaim", "PersistentVolume")

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.claims)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._keys = _ZONE_KEYS if state.behaviour.volumes_heed_stable_zone_labels else tuple(_STABLE_KEYS)
        named = (key for key in self.pod.claims if key not in self.pod.ephemeral_claims)  # it overlooks the others
        self._names = [self.cluster.claims[key].volume for key in named if key in self.cluster.claims]
        volumes = [self.cluster.volumes[name] for name in self._names if name in self.cluster.volumes]
        zones = [
            (volume.key, key, [zone.strip() for zone in volume.labels[key].split("__")])
            for volume in volumes
            for key in self._keys
            if key in volume.labels
        ]
        self._zones = [zone for zone in zones if all(zone[2])]  # the scheduler skips a label that it cannot parse

    def obstacles(self, node: Node) -> list[Zones]:
        if not self._zones or node.labels.keys().isdisjoint(self._keys):
            return []
        return [zones for zones in self._zones if self._zone_of(node, zones[1]) not in zones[2]]

    def describe(self, obstacle: Zones, node: Node) -> Reason:
        volume, key, values = obstacle
        return Reason(self.name, f"is not in {key}={','.join(values)}, where the volume {volume} is")

    def is_affected_by(self, change: Change) -> bool:
        return change.key in self.pod.claims or change.key in self._names

    def _zone_of(self, node: Node, key: str) -> str | None:
        if key not in node.labels and self.state.behaviour.beta_zone_labels_match_stable:
            key = _STABLE_KEYS.get(key, key)
        return node.labels.get(key)
