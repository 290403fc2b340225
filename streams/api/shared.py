"""Parts that many pods have alike are parsed once and shared, so they compare and hash by identity."""

from typing import ClassVar, Self
from weakref import WeakValueDictionary

import msgspec


class Shared:
    """A value that replicas share. It is made from JSON, which is all that a snapshot keeps of it."""

    __slots__ = ("__weakref__", "source")
    _instances: ClassVar[WeakValueDictionary[bytes, Self]]

    def __init_subclass__(cls) -> None:
        cls._instances = WeakValueDictionary()

    def __init__(self, source: bytes) -> None:
        self.source = source

    @classmethod
    def of(cls, source: bytes) -> Self:
        instance = cls._instances.get(source)
        if instance is None:
            instance = cls._instances[source] = cls(source)
        return instance


_decode_labels = msgspec.json.Decoder(tuple[str, dict[str, str] | None]).decode


class NamespacedLabels(Shared):
    """A pod's namespace and labels: all that another pod's selector can see of it."""

    __slots__ = ("labels", "namespace")

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        self.namespace, labels = _decode_labels(source)
        self.labels = labels or {}
