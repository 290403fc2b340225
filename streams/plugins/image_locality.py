"""Prefers nodes that have the pod's images, by their size. An image that few nodes have counts for less."""

from collections.abc import Sequence, Set

from streams.api.node import Node
from streams.plugins.interface import MAX_SCORE, CycleState, Scorer

_MEBIBYTE = 1 << 20
_NEGLIGIBLE = 23 * _MEBIBYTE
_MOST_PER_IMAGE = 1000 * _MEBIBYTE


def _tagged(name: str) -> str:
    """Return the image's name with a tag.

    Nothing else is filled in, so "nginx:1" does not match a node's "docker.io/library/nginx:1".
    """
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


class ImageLocalityScore(Scorer):
    name = "ImageLocality"
    advantage = "more of the pod's images"

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._held: list[tuple[int, Set[str]]] = []  # what an image is worth, and the nodes that have it
        images, behaviour = self.pod.images, state.behaviour
        if images is None:
            return
        containers = images.of_containers + (images.of_init_containers if behaviour.init_images_are_scored else ())
        names = containers + (images.of_volumes if behaviour.volume_images_are_scored else ())
        for name in names:
            size, holders = self.cluster.score_index.image(_tagged(name))
            if holders and (worth := int(size * (len(holders) / len(self.cluster.nodes)))):
                self._held.append((worth, holders))
        self._most = _MOST_PER_IMAGE * max(len(names if behaviour.volume_images_raise_the_scale else containers), 1)

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        if self.pod.images is None:
            return None
        sizes, most = [0] * len(nodes), self._most
        for worth, holders in self._held:
            sizes = [total + worth * (node.key in holders) for total, node in zip(sizes, nodes, strict=True)]
        if not any(sizes):
            return sizes
        return [MAX_SCORE * max(min(size, most) - _NEGLIGIBLE, 0) // (most - _NEGLIGIBLE) for size in sizes]
