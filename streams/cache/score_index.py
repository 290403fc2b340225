"""Totals that only scores need. The cluster makes this when it is first asked for, so a plain fold never keeps them."""

from collections.abc import Iterable, Mapping, Set

from streams.api.images import NodeImage
from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod.resources import PodResources
from streams.cache.pod_index import CountsByTerm, bump


class _Images:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        holders: dict[NodeImage, list[str]] = {}
        for node in nodes.values():
            for image in node.images:
                holders.setdefault(image, []).append(node.key)
        # Nodes can disagree on a name's size. The scheduler keeps the first that it heard of.
        self._found: dict[str, tuple[int, Set[str]]] = {}
        self._entries: dict[str, list[tuple[int, list[str]]]] = {}
        for image, names in holders.items():
            for name in image.names:
                self._entries.setdefault(name, []).append((image.size, names))

    def find(self, name: str) -> tuple[int, Set[str]]:
        if name not in self._found and (entries := self._entries.get(name)):
            self._found[name] = entries[0][0], {node for _, nodes in entries for node in nodes}
        return self._found.get(name, (0, frozenset()))


class ScoreIndex:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.padding: dict[str, dict[str, int]] = {"cpu": {}, "memory": {}}  # by resource and node
        self.pod_level_padding: dict[str, dict[str, int]] = {"cpu": {}, "memory": {}}
        self.sidecar_excess: dict[str, dict[str, int]] = {"cpu": {}, "memory": {}}
        self.required_affinity = CountsByTerm()
        self.preferences = CountsByTerm()  # by weight, which is negative for anti-affinity
        self._nodes = nodes
        self._images: _Images | None = None

    def count(self, pods: Iterable[Pod], node: str, by: int) -> None:
        for pod in pods:
            pod_resources, spec = pod.resources, pod.spec
            if pod_resources.placed_padding or pod_resources.pod_level_padding or pod_resources.sidecar_excess:
                self._count_padding(pod_resources, node, by)
            for term in spec.affinity:
                self.required_affinity.add(term, node, by)
            for term, weight in spec.preferred_pods:
                self.preferences.add(term, node, by * weight)

    def _count_padding(self, pod_resources: PodResources, node: str, by: int) -> None:
        for resource, amount in pod_resources.placed_padding.items():
            bump(self.padding[resource], node, by * amount)
        for resource, amount in pod_resources.pod_level_padding.items():
            bump(self.pod_level_padding[resource], node, by * amount)
        for resource, amount in pod_resources.sidecar_excess.items():
            bump(self.sidecar_excess[resource], node, by * amount)

    def node_changed(self) -> None:
        self._images = None

    def image(self, name: str) -> tuple[int, Set[str]]:
        """Return an image's size, and the nodes that have it."""
        if self._images is None:
            self._images = _Images(self._nodes)
        return self._images.find(name)
