"""What a pod takes from its node: resources and host ports."""

from fractions import Fraction
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from streams.kinds.record import NULL
from streams.kinds.shared import Shared
from streams.quantity import Quantity, parse_quantity, to_amount

ANY_ADDRESS = "0.0.0.0"

Amounts = dict[str, Fraction]

_ASSUMED_REQUESTS: Amounts = {"cpu": Fraction(1, 10), "memory": Fraction(200 << 20)}


class HostPort(Struct, frozen=True, rename={"port": "hostPort", "address": "hostIP"}, gc=False):
    port: int = 0
    protocol: str = "TCP"
    address: str = ANY_ADDRESS

    def collides(self, other: "HostPort") -> bool:
        mine, theirs = self.address or ANY_ADDRESS, other.address or ANY_ADDRESS
        same_port = self.port == other.port and (self.protocol or "TCP") == (other.protocol or "TCP")
        return same_port and (mine == theirs or ANY_ADDRESS in (mine, theirs))


class _Parts(Struct, array_like=True):
    requests: dict[str, int]
    ports: tuple[HostPort, ...]
    sidecar_ports: tuple[HostPort, ...]
    padding: dict[str, int] = {}
    placed_padding: dict[str, int] = {}


_decode_footprint = msgspec.json.Decoder(_Parts).decode


class Footprint(Shared):
    """Padding is what scoring adds for containers with no request. It can differ once the pod is placed."""

    __slots__ = ("padding", "placed_padding", "ports", "requests", "sidecar_ports")

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        parts = _decode_footprint(source)
        self.requests, self.ports, self.sidecar_ports = parts.requests, parts.ports, parts.sidecar_ports
        self.padding, self.placed_padding = parts.padding, parts.placed_padding


class ContainerOutline(Struct, rename="camel", gc=False):
    """The fields of a container, or of its status, that a footprint depends on. Only new ones are parsed."""

    name: str = ""
    resources: Raw = NULL
    allocated_resources: Raw = NULL
    ports: Raw = NULL
    restart_policy: str | None = None


class _Resources(Struct):
    requests: dict[str, Quantity] | None = None


class _Container(Struct, rename="camel"):
    name: str
    resources: _Resources | None
    allocated_resources: dict[str, Quantity] | None
    ports: list[HostPort] | None
    restart_policy: str | None


class _Outline(Struct, array_like=True):
    containers: list[_Container] | None
    init_containers: list[_Container] | None
    statuses: list[_Container] | None
    init_statuses: list[_Container] | None
    pod_level: _Resources | None
    overhead: dict[str, Quantity] | None
    resize_is_infeasible: bool


def _amounts(written: _Resources | dict[str, Quantity] | None) -> Amounts:
    quantities = written.requests if isinstance(written, _Resources) else written
    return {resource: parse_quantity(quantity) for resource, quantity in (quantities or {}).items()}


def _sum(*parts: Amounts) -> Amounts:
    return {name: sum((part.get(name, Fraction()) for part in parts), Fraction()) for each in parts for name in each}


def _largest(*parts: Amounts) -> Amounts:
    return {name: max(part.get(name, Fraction()) for part in parts) for each in parts for name in each}


def _held(container: _Container, outline: _Outline) -> Amounts:
    """During an in-place resize the largest of desired, allocated and actual counts."""
    desired = _amounts(container.resources)
    for status in (*(outline.statuses or ()), *(outline.init_statuses or ())):
        if status.name == container.name and status.resources is not None:
            granted = _largest(_amounts(status.resources), _amounts(status.allocated_resources))
            return granted if outline.resize_is_infeasible else _largest(desired, granted)
    return desired


def _requests(outline: _Outline, assumed: Amounts) -> Amounts:
    """`assumed` stands in for what a container does not request."""
    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in outline.init_containers or ():
        if container.restart_policy == "Always":
            sidecars = _sum(sidecars, assumed | _held(container, outline))
        else:  # it runs beside the sidecars that come before it
            starting = _largest(starting, _sum(sidecars, assumed | _amounts(container.resources)))
    running = _sum(sidecars, *(assumed | _held(container, outline) for container in outline.containers or ()))
    pod_level = {
        resource: amount
        for resource, amount in _amounts(outline.pod_level).items()
        if resource in ("cpu", "memory") or resource.startswith("hugepages-")
    }
    return _sum(_largest(running, starting) | pod_level, _amounts(outline.overhead))


def _paddings(outline: _Outline, requests: dict[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    padded = _requests(outline, _ASSUMED_REQUESTS)
    extra = {name: to_amount(name, padded.get(name, Fraction())) - requests.get(name, 0) for name in _ASSUMED_REQUESTS}
    padding = {name: amount for name, amount in extra.items() if amount}
    if not _amounts(outline.pod_level):
        return padding, padding
    # A placed pod with pod-level requests is padded only in a resource that it does not request at all.
    return padding, {name: amount for name, amount in padding.items() if name not in requests}


def _host_ports(containers: list[_Container]) -> list[HostPort]:
    return [port for container in containers for port in container.ports or () if port.port > 0]


@lru_cache(maxsize=16384)
def footprint_of(outline_json: bytes) -> Footprint:
    outline = msgspec.json.decode(outline_json, type=_Outline)
    requests = {resource: to_amount(resource, amount) for resource, amount in sorted(_requests(outline, {}).items())}
    sidecars = [container for container in outline.init_containers or () if container.restart_policy == "Always"]
    ports = _host_ports(outline.containers or []), _host_ports(sidecars)
    return Footprint.of(msgspec.json.encode((requests, *ports, *_paddings(outline, requests))))
