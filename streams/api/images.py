"""The container images that a node has, and those that a pod needs. Only ImageLocality's score reads them."""

from msgspec import Struct
from msgspec.json import Decoder

from streams.api.shared import Shared


class _Entry(Struct, rename="camel"):
    names: tuple[str, ...] | None = None
    size_bytes: int | None = None


_decode_entry = Decoder(_Entry).decode
_decode_names = Decoder(tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]).decode


class NodeImage(Shared):
    """An entry of a node's `status.images`. Nodes have most in common, so each costs a node only a reference."""

    __slots__ = ("names", "size")

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        entry = _decode_entry(source)
        self.names, self.size = entry.names or (), entry.size_bytes or 0


class PodImages(Shared):
    __slots__ = ("of_containers", "of_init_containers", "of_volumes")

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        self.of_containers, self.of_init_containers, self.of_volumes = _decode_names(source)
