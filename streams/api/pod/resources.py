"""What a pod takes from its node: resources and host ports."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from streams.api.record import NULL
from streams.api.shared import Shared
from streams.quantity import Quantity, parse_quantity

ANY_ADDRESS = "0.0.0.0"

# In billionths, which is as fine as Kubernetes keeps a quantity. They are rounded only once they are summed.
Amounts = dict[str, int]
_UNIT = 10**9

_ASSUMED_REQUESTS: Amounts = {"cpu": _UNIT // 10, "memory": (200 << 20) * _UNIT}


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
    unknown_field: str = ""
    # Only while the two ways to count a resize differ: which this is, and what the other gives.
    by_pod: bool = True
    alternative: "_Parts | None" = None
    sidecar_excess: dict[str, int] = {}
    pod_level_padding: dict[str, int] = {}


_decode_parts = msgspec.json.Decoder(_Parts).decode


class PodResources(Shared):
    """What a pod requests of its node.

    Padding is what scoring adds to the requests, chiefly for containers that have none.
    """

    __slots__ = (
        "_parts",
        "padding",
        "placed_padding",
        "pod_level_padding",
        "ports",
        "requests",
        "sidecar_excess",
        "sidecar_ports",
        "unknown_field",
    )

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        parts = self._parts = _decode_parts(source)
        self.requests, self.ports, self.sidecar_ports = parts.requests, parts.ports, parts.sidecar_ports
        self.padding, self.placed_padding = parts.padding, parts.placed_padding
        self.pod_level_padding = parts.pod_level_padding  # what 1.38 adds to `placed_padding`
        # How much less the padded requests would be if the sidecars ended with the other init containers.
        self.sidecar_excess = parts.sidecar_excess
        self.unknown_field = parts.unknown_field  # one by which the pod may take more than this

    def counted(self, by_pod: bool) -> "PodResources":
        """Return the resources as a release counts them during a resize: see `Behaviour.resizes_count_by_pod`."""
        parts = self._parts
        if parts.alternative is None or parts.by_pod == by_pod:
            return self
        swapped = replace(parts.alternative, by_pod=by_pod, alternative=replace(parts, alternative=None))
        return PodResources.of(msgspec.json.encode(swapped))


class ContainerOutline(Struct, rename="camel", gc=False):
    """The fields of a container, or of its status, that a resources depends on. Only new ones are parsed."""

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
    pod_actual: _Resources | None
    pod_allocated: dict[str, Quantity] | None
    unknown_field: str

    def status_of(self, container: _Container) -> _Container | None:
        statuses = (*(self.statuses or ()), *(self.init_statuses or ()))
        return next((status for status in statuses if status.name == container.name), None)


@lru_cache(maxsize=4096)
def _billionths(quantity: Quantity) -> int:
    return math.ceil(parse_quantity(quantity) * _UNIT)


def _rounded(resource: str, billionths: int) -> int:
    """Return an amount as the scheduler counts it: cpu in thousandths and all else in whole units, rounding up."""
    return -(-billionths // (_UNIT // 1000 if resource == "cpu" else _UNIT))


def _amounts(written: _Resources | dict[str, Quantity] | None) -> Amounts:
    quantities = written.requests if isinstance(written, _Resources) else written
    return {resource: _billionths(quantity) for resource, quantity in (quantities or {}).items()}


def _sum(*parts: Amounts) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def _largest(*parts: Amounts) -> Amounts:
    largest: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            largest[name] = max(largest.get(name, 0), amount)
    return largest


def _total(outline: _Outline, assumed: Amounts, request_of: Callable[[_Container], Amounts]) -> Amounts:
    """Return the most that the containers need at one time. `assumed` stands in for what one does not request."""
    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in outline.init_containers or ():
        if container.restart_policy == "Always":
            sidecars = _sum(sidecars, assumed | request_of(container))
        else:  # it runs beside the sidecars that come before it
            starting = _largest(starting, _sum(sidecars, assumed | request_of(container)))
    running = _sum(sidecars, *(assumed | request_of(container) for container in outline.containers or ()))
    return _largest(running, starting)


def _held(outline: _Outline, desired: Amounts, allocated: Amounts, actual: Amounts) -> Amounts:
    """Return what a container holds. During a resize the largest counts, but not a desire that can never be met."""
    return _largest({} if outline.resize_is_infeasible else desired, allocated, actual)


def _held_by_container(outline: _Outline, assumed: Amounts) -> Amounts:
    def held(container: _Container) -> Amounts:
        desired, status = _amounts(container.resources), outline.status_of(container)
        has_ended = container.restart_policy != "Always" and container in (outline.init_containers or ())
        if status is None or status.resources is None or has_ended:
            return desired
        return _held(outline, desired, _amounts(status.allocated_resources), _amounts(status.resources))

    return _total(outline, assumed, held)


def _held_by_pod(outline: _Outline, assumed: Amounts) -> Amounts:
    def allocated(container: _Container) -> Amounts:
        status = outline.status_of(container)
        if status and status.allocated_resources:
            return _amounts(status.allocated_resources)
        return {} if outline.resize_is_infeasible else _amounts(container.resources)

    def actual(container: _Container) -> Amounts:
        status = outline.status_of(container)
        return _amounts(status.resources if status else None) or allocated(container)

    desired = _total(outline, assumed, lambda container: _amounts(container.resources))
    if outline.pod_allocated and _amounts(outline.pod_actual):
        return _held(outline, desired, _amounts(outline.pod_allocated), _amounts(outline.pod_actual))
    return _held(outline, desired, _total(outline, assumed, allocated), _total(outline, assumed, actual))


def _pod_level(outline: _Outline, by_pod: bool) -> Amounts:
    """Return the requests of the pod as a whole, which replace its containers'."""

    def supported(amounts: Amounts) -> Amounts:
        return {name: n for name, n in amounts.items() if name in ("cpu", "memory") or name.startswith("hugepages-")}

    desired = supported(_amounts(outline.pod_level))
    if not desired or outline.pod_actual is None:
        return desired
    held = _held(outline, desired, _amounts(outline.pod_allocated), _amounts(outline.pod_actual))
    return supported(held) if by_pod else {name: held.get(name, 0) for name in desired}


def _requests(outline: _Outline, assumed: Amounts, by_pod: bool) -> Amounts:
    containers = (_held_by_pod if by_pod else _held_by_container)(outline, assumed)
    return _sum(containers | _pod_level(outline, by_pod), _amounts(outline.overhead))


def _paddings(outline: _Outline, requests: dict[str, int], by_pod: bool) -> tuple[dict[str, int], ...]:
    def padding(counted: _Outline, resources: Iterable[str]) -> dict[str, int]:
        padded = _requests(counted, _ASSUMED_REQUESTS, by_pod)
        extra = {name: _rounded(name, padded.get(name, 0)) - requests.get(name, 0) for name in resources}
        return {name: amount for name, amount in extra.items() if amount}

    # Before 1.38 NodeResourcesFit scores a pod by its containers, overlooking any pod-level requests. Once it is
    # placed they count, and it is padded only in a resource that it does not request at all.
    own = padding(replace(outline, pod_level=None), _ASSUMED_REQUESTS)
    if not _amounts(outline.pod_level):
        return own, own, {}
    absent = [name for name in _ASSUMED_REQUESTS if name not in requests]
    return own, padding(outline, absent), padding(outline, [name for name in _ASSUMED_REQUESTS if name in requests])


def _sidecar_excess(outline: _Outline) -> dict[str, int]:
    sidecars: Amounts = {}
    peaks = [_sum(*(_ASSUMED_REQUESTS | _amounts(container.resources) for container in outline.containers or ()))]
    for container in outline.init_containers or ():
        with_sidecars = _sum(sidecars, _amounts(container.resources))
        sidecars = with_sidecars if container.restart_policy == "Always" else sidecars
        peaks.append(_ASSUMED_REQUESTS | with_sidecars)
    real, less = _total(outline, _ASSUMED_REQUESTS, lambda container: _amounts(container.resources)), _largest(*peaks)
    return {name: _rounded(name, real[name]) - _rounded(name, less[name]) for name in _ASSUMED_REQUESTS}


def _host_ports(containers: list[_Container]) -> list[HostPort]:
    return [port for container in containers for port in container.ports or () if port.port > 0]


def _parts_of(outline: _Outline, by_pod: bool) -> _Parts:
    requests = {name: _rounded(name, amount) for name, amount in sorted(_requests(outline, {}, by_pod).items())}
    sidecars = [container for container in outline.init_containers or () if container.restart_policy == "Always"]
    ports = tuple(_host_ports(outline.containers or [])), tuple(_host_ports(sidecars))
    excess = _sidecar_excess(outline) if sidecars else {}
    own, placed, pod_level = _paddings(outline, requests, by_pod)
    return _Parts(
        requests, *ports, own, placed, outline.unknown_field, sidecar_excess=excess, pod_level_padding=pod_level
    )


def _is_as_desired(outline: _Outline) -> bool:
    """Return whether no resize is under way, so that all releases count alike."""
    if outline.resize_is_infeasible or outline.pod_actual:
        return False
    for container in (*(outline.containers or ()), *(outline.init_containers or ())):
        status, desired = outline.status_of(container), _amounts(container.resources)
        if status and any(
            _amounts(held) not in ({}, desired) for held in (status.resources, status.allocated_resources)
        ):
            return False
    return True


@lru_cache(maxsize=16384)
def resources_of(outline_json: bytes) -> PodResources:
    """Return a pod's resources, counted as the newest release does."""
    outline = msgspec.json.decode(outline_json, type=_Outline)
    older = _parts_of(outline, by_pod=False)
    parts = older if _is_as_desired(outline) else _parts_of(outline, by_pod=True)
    return PodResources.of(
        msgspec.json.encode(parts if older == parts else replace(parts, alternative=replace(older, by_pod=False)))
    )
