"""The API server's address for each watched kind."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from streams.objects import LEASE, WATCHED_KINDS, Kind
from streams.settings import DEFAULT_LEASE, Config, SchedulerConfig


@dataclass(frozen=True)
class Resource:
    """A kind's collection, or one named object of it."""

    kind: Kind[Any]
    namespace: str = ""  # with `name`, the one object to watch; empty for that name in any namespace
    name: str = ""

    def root(self, version: str) -> str:
        return f"/apis/{self.kind.group}/{version}" if self.kind.group else f"/api/{version}"

    def path(self, version: str, namespace: str = "") -> str:
        namespace = self.namespace or (namespace if self.kind.namespaced else "")
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{self.root(version)}{scope}/{self.kind.plural}"

    @property
    def query(self) -> dict[str, str | int]:
        selector = f"metadata.name={self.name}" if self.name else self.kind.field_selector
        return {"fieldSelector": selector} if selector else {}


def scheduler_lease(config: Config) -> Resource:
    """Return the Lease that the configuration names, or else the usual one in any namespace."""
    key = (config.scheduler or SchedulerConfig()).lease
    namespace, _, name = key.partition("/")
    return Resource(LEASE, "" if key == DEFAULT_LEASE else namespace, name)


def resource_of(kind: Kind[Any]) -> Resource:
    return Resource(kind, name=kind.part_of[1] if kind.part_of else "")


def watched_resources(config: Config) -> list[Resource]:
    return [scheduler_lease(config) if kind is LEASE else resource_of(kind) for kind in WATCHED_KINDS.values()]
