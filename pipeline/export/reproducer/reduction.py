"""Takes objects, steps and fields out of a scenario for as long as folding it still gives the miss."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pipeline.export.reproducer.dry_run import DryRun, gives_miss
from pipeline.export.reproducer.scenario import Json, Key, Scenario
from streams.model import parse_message

Item = TypeVar("Item")

_BYSTANDERS_FIELDS = (
    "nodeSelector",
    "tolerations",
    "topologySpreadConstraints",
    "affinity",
    "volumes",
    "initContainers",
    "overhead",
    "resourceClaims",
)


def reduced(scenario: Scenario, trim_pod: bool = False) -> Scenario | None:
    """None where not even the whole scenario gives the miss.

    The waiting pod's own rules may decide what wakes it. So `trim_pod` is for a caller that tries the result for real.
    """
    rejecters = DryRun(scenario).rejecters()
    holds = partial(
        gives_miss, allowed=rejecters | parse_message(scenario.message).unschedulable_plugins if rejecters else set()
    )
    while (smaller := _with_fewer_steps(_with_fewer_objects(scenario, holds), holds)) != scenario:
        scenario = smaller
    if not holds(scenario):
        return None
    for trim in _trims(scenario, trim_pod):
        if holds(trimmed := _trimmed(scenario, trim)):
            scenario = trimmed
    return _with_fewer_objects(scenario, holds)


def _fewest(items: list[Item], suffices: Callable[[list[Item]], bool]) -> list[Item]:
    """Delta debugging: drops runs of items, halving their length down to one."""
    length = len(items)
    while length:
        start = 0
        while start < len(items):
            rest = items[:start] + items[start + length :]
            if suffices(rest):
                items = rest
            else:
                start += length
        length //= 2
    return items


def _with_fewer_objects(scenario: Scenario, holds: Callable[[Scenario], bool]) -> Scenario:
    needed = {scenario.pod, scenario.steps[-1].key}

    def only(keys: list[Key]) -> Scenario:
        kept = needed.union(keys)
        objects = {key: written for key, written in scenario.objects.items() if key in kept}
        return replace(scenario, objects=objects, steps=[step for step in scenario.steps if step.key in kept])

    optional = sorted(
        {*scenario.objects, *(step.key for step in scenario.steps)} - needed, reverse=True
    )  # pods go first
    return only(_fewest(optional, lambda keys: holds(only(keys))))


def _with_fewer_steps(scenario: Scenario, holds: Callable[[Scenario], bool]) -> Scenario:
    """The step before the cause, on the same object, stays: it makes the cause the change that it was."""
    needed = [index for index, step in enumerate(scenario.steps) if step.key == scenario.steps[-1].key][-2:]

    def only(indexes: list[int]) -> Scenario:
        return replace(scenario, steps=[scenario.steps[index] for index in sorted([*indexes, *needed])])

    optional = [index for index in range(len(scenario.steps)) if index not in needed]
    return only(_fewest(optional, lambda indexes: holds(only(indexes))))


Trim = Callable[[Key, Json], object]


def _versions(scenario: Scenario) -> list[tuple[Key, Json]]:
    return [*scenario.objects.items(), *((step.key, step.object) for step in scenario.steps if step.object)]


def _trimmed(scenario: Scenario, trim: Trim) -> Scenario:
    copy = deepcopy(scenario)
    for key, written in _versions(copy):
        trim(key, written)
    return copy


def _trims(scenario: Scenario, trim_pod: bool) -> Iterator[Trim]:
    versions = _versions(scenario)
    mentioned = {text for _, written in versions for text in _texts(written | {"metadata": None})}

    def drop_label(label: str, _: Key, written: Json) -> None:
        written["metadata"].get("labels", {}).pop(label, None)

    def drop(pod: Key, part: str, field: str, key: Key, written: Json) -> None:
        if key == pod:
            written.get(part, {}).pop(field, None)

    for label in sorted(
        {label for _, written in versions for label in written["metadata"].get("labels", ())} - mentioned
    ):
        yield partial(drop_label, label)
    # Without priorities nothing is preempted, and no PriorityClass is needed.
    if not any("nominatedNodeName" in written.get("status", ()) for _, written in versions):
        yield lambda _, written: written.get("spec", {}).pop("priority", None)
    for pod in sorted({key for key, _ in versions if key.kind == "Pod"}):
        yield from (partial(drop, pod, "status", field) for field in ("containerStatuses", "initContainerStatuses"))
        is_bystander = all("nodeName" in written["spec"] for key, written in versions if key == pod)
        if is_bystander or (trim_pod and pod == scenario.pod):
            yield from (partial(drop, pod, "spec", field) for field in _BYSTANDERS_FIELDS)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
