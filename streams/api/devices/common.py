"""What the four kinds of dynamic resource allocation (DRA) have in common."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from msgspec import Struct

from streams.api.fields import Keyed, Schema
from streams.versions import Version

DEVICE_GROUP: Final = "resource.k8s.io"
DEVICE_API_VERSIONS: Final[Mapping[str, Version]] = {"v1": (1, 34), "v1beta2": (1, 33), "v1beta1": (1, 32)}
DEVICES_UNJUDGED: Final = "pods that ask for devices cannot be judged"
# Every class stands behind the extended resource that is its name with this before it.
CLASS_RESOURCE_PREFIX: Final = "deviceclass.resource.kubernetes.io/"
SELECTORS: Final[Schema] = [{"cel": {"expression": "cel"}}]

# Left out of exports, and of no bearing on which devices a claim can have.
_HARMLESS: Final = frozenset({"config", "partitionTypeAttribute", "timeAdded", "tolerationSeconds"})


class PoolId(NamedTuple):
    driver: str
    name: str

    def __str__(self) -> str:
        return f"{self.driver}/{self.name}"


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class _Expression(Struct):
    expression: str = ""


class WrittenSelector(Struct):
    cel: _Expression | None = None


def expressions(selectors: list[WrittenSelector] | None) -> tuple[str, ...]:
    return tuple(selector.cel.expression if selector.cel else "" for selector in selectors or ())


def first_unknown_field(written: Any, schema: Schema) -> str:
    """Return the name of a field that the model does not read and that might decide an allocation, or ""."""
    return min(_unknown_fields(written, schema), default="")


def _unknown_fields(written: Any, schema: Schema) -> Iterator[str]:
    if isinstance(schema, list) and isinstance(written, list):
        for item in written:
            yield from _unknown_fields(item, schema[0])
    elif isinstance(schema, Keyed) and isinstance(written, dict):
        for item in written.values():
            yield from _unknown_fields(item, schema.values)
    elif isinstance(schema, dict) and isinstance(written, dict):
        for name, item in written.items():
            if name in schema:
                yield from _unknown_fields(item, schema[name])
            elif name not in _HARMLESS and item is not None:
                yield name
