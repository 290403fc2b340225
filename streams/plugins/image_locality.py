"""Prefers nodes that have the pod's images, by their size. An image that few nodes have counts for less."""

from collections.abc import Sequence

from streams.api.node import Node
from streams.plugins.interface import MAX_SCORE, Scorer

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

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        images, behaviour = self.pod.images, self.state.behaviour
        if images is None:
            return None
        containers = images.of_containers + (images.of_init_containers if behaviour.init_images_are_scored else ())
        names = containers + (images.of_volumes if behaviour.volume_images_are_scored else ())
        sizes = [0] * len(nodes)
        for name in names:
            size, holders = self.cluster.score_index.image(_tagged(name))
            if worth := int(size * (len(holders) / len(self.cluster.nodes))):
                sizes = [total + worth * (node.key in holders) for total, node in zip(sizes, nodes, strict=True)]
        if not any(sizes):
            return sizes
        most = _MOST_PER_IMAGE * max(len(names if behaviour.volume_images_raise_the_scale else containers), 1)
        return [MAX_SCORE * max(min(size, most) - _NEGLIGIBLE, 0) // (most - _NEGLIGIBLE) for size in sizes]
