"""What a namespace's LimitRanges make of a pod set's template: the defaults that they add, and their bounds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streams.api.limit_range import Limit, LimitRange
from streams.api.pod import read_pod
from streams.kueue.api.pod_set import Container, Resources, ResourceSpec
from streams.quantity import Quantity, format_amount, parse_amount

Amounts = Mapping[str, int]


class Violation(NamedTuple):
    reason: str
    limit_ranges: tuple[str, ...]


class Defaulted:
    """A template with the defaults of the LimitRanges."""

    def __init__(self, spec: ResourceSpec, ranges: Sequence[LimitRange]) -> None:
        self._ranges = ranges
        self._defaults, self._default_requests = _Defaults(), _Defaults()
        for _, limit in self._limits("Container"):
            self._defaults.add(limit.default)
            self._default_requests.add(limit.default_request)
        self.is_ambiguous = False  # two LimitRanges differ in a default that it needs, and Kueue may take either
        self._spec = replace(
            spec,
            containers=list(map(self._with_defaults, spec.containers)),
            init_containers=list(map(self._with_defaults, spec.init_containers)),
            resources=spec.resources
            and replace(spec.resources, requests=spec.resources.limits | spec.resources.requests),
        )

    def pod_requests(self) -> Amounts:
        pod = msgspec.Raw(msgspec.json.encode({"metadata": {}, "spec": self._spec}))
        return read_pod("", "", pod).resources.requests

    @property
    def has_pod_bounds(self) -> bool:
        return any(self._limits("Pod"))

    def violation(self) -> Violation | None:
        containers = [container.resources for container in (*self._spec.init_containers, *self._spec.containers)]
        for resources in (*containers, *filter(None, [self._spec.resources])):
            for name, request, limit in _above(_amounts(resources.requests), _amounts(resources.limits)):
                defaulting = tuple(key for key, limit in self._limits("Container") if name in limit.default)
                source = f", where LimitRange {defaulting[0]} sets the default" if defaulting else ""
                return Violation(f"its request of {request} {name} is above its limit of {limit}{source}", defaulting)
        sizes = [
            ("Container", _amounts(side)) for container in containers for side in (container.requests, container.limits)
        ]
        if self.has_pod_bounds:
            sizes.append(("Pod", self.pod_requests()))
        found = [violation for type, amounts in sizes for violation in self._out_of_bounds(type, amounts)]
        return Violation(found[0][1], tuple(sorted({key for key, _ in found}))) if found else None

    def _out_of_bounds(self, type: str, amounts: Amounts) -> Iterator[tuple[str, str]]:
        for key, limit in self._limits(type):
            for name, asked, most in _above(amounts, _amounts(limit.max)):
                yield key, f"a {type.lower()} has {asked} {name}, and LimitRange {key} allows at most {most}"
            for name, least, asked in _above(_amounts(limit.min), amounts):
                yield key, f"a {type.lower()} has {asked} {name}, and LimitRange {key} demands at least {least}"

    def _limits(self, type: str) -> Iterable[tuple[str, Limit]]:
        return (
            (limit_range.key, limit)
            for limit_range in self._ranges
            for limit in limit_range.limits
            if limit.type == type
        )

    def _with_defaults(self, container: Container) -> Container:
        own = container.resources
        self.is_ambiguous |= bool(
            self._defaults.disputed - own.limits.keys() or self._default_requests.disputed - own.requests.keys()
        )
        limits = self._defaults.values | own.limits
        return replace(container, resources=Resources(limits | self._default_requests.values | own.requests, limits))


class _Defaults:
    def __init__(self) -> None:
        self.values: dict[str, Quantity] = {}
        self.disputed: set[str] = set()

    def add(self, values: Mapping[str, Quantity]) -> None:
        for name, value in values.items():
            if parse_amount(name, self.values.setdefault(name, value)) != parse_amount(name, value):
                self.disputed.add(name)


def _amounts(quantities: Mapping[str, Quantity]) -> Amounts:
    return {name: parse_amount(name, quantity) for name, quantity in quantities.items()}


def _above(these: Amounts, those: Amounts) -> Iterator[tuple[str, str, str]]:
    """Yield each resource of both that `these` has more of, with the two amounts."""
    for name in sorted(these.keys() & those.keys()):
        if these[name] > those[name]:
            yield name, format_amount(name, these[name]), format_amount(name, those[name])
