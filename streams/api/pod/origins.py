"""Where an unbound pod's requests and rules came from. Only a diagnosis reads this, so it is parsed on demand."""

import re
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct

from streams.api.shared import Shared
from streams.quantity import Quantity, parse_amount

LIMIT_RANGER_ANNOTATION: Final = "kubernetes.io/limit-ranger"
_DEFAULTED = re.compile(r"(?:: |; )([^;:]+) request for (?:init )?container ([^;\s]+)")


class _Resources(Struct):
    requests: dict[str, Quantity] | None = None


class _Container(Struct):
    name: str = ""
    resources: _Resources | None = None


class _Written(Struct, array_like=True):
    containers: list[_Container]
    init_containers: list[_Container]
    overhead: dict[str, Quantity] | None
    runtime_class: str | None
    limit_ranger: str | None


class ContainerRequest(NamedTuple):
    container: str
    amount: int
    is_init: bool
    is_default: bool  # a LimitRange gave it


class PodOrigins(Shared):
    """A pod's requests by container, and what admission has added to the pod."""

    __slots__ = ()

    @property
    def _written(self) -> _Written:
        return msgspec.json.decode(self.source, type=_Written)

    @property
    def runtime_class(self) -> str:
        return self._written.runtime_class or ""

    def overhead(self, resource: str) -> int:
        return parse_amount(resource, (self._written.overhead or {}).get(resource, 0))

    def requests(self, resource: str) -> list[ContainerRequest]:
        """Return the containers that request the resource, largest first."""
        written = self._written
        set_by_ranger = _DEFAULTED.findall(written.limit_ranger or "")
        defaulted = {container for resources, container in set_by_ranger if resource in resources.split(", ")}
        found = [
            ContainerRequest(container.name, amount, is_init, container.name in defaulted)
            for containers, is_init in ((written.containers, False), (written.init_containers, True))
            for container in containers
            if container.resources
            and (amount := parse_amount(resource, (container.resources.requests or {}).get(resource, 0)))
        ]
        return sorted(found, key=lambda request: -request.amount)
