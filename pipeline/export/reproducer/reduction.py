"""Takes objects, steps and fields out of a scene for as long as folding it still gives the miss."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pipeline.export.reproducer.dry_run import DryRun, gives_miss
from pipeline.export.reproducer.scene import Json, Key, Scene
from streams.fit.messages import blame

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


def reduced(scene: Scene, trim_pod: bool = False) -> Scene | None:
    """None where not even the whole scene gives the miss.

    The waiting pod's own rules may decide what wakes it. So `trim_pod` is for a caller that tries the result for real.
    """
    rejecters = DryRun(scene).rejecters()
    holds = partial(gives_miss, allowed=rejecters | blame(scene.message).filters if rejecters else set())
    while (smaller := _with_fewer_steps(_with_fewer_objects(scene, holds), holds)) != scene:
        scene = smaller
    if not holds(scene):
        return None
    for trim in _trims(scene, trim_pod):
        if holds(trimmed := _trimmed(scene, trim)):
            scene = trimmed
    return _with_fewer_objects(scene, holds)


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


def _with_fewer_objects(scene: Scene, holds: Callable[[Scene], bool]) -> Scene:
    needed = {scene.pod, scene.steps[-1].key}

    def only(keys: list[Key]) -> Scene:
        kept = needed.union(keys)
        objects = {key: written for key, written in scene.objects.items() if key in kept}
        return replace(scene, objects=objects, steps=[step for step in scene.steps if step.key in kept])

    optional = sorted({*scene.objects, *(step.key for step in scene.steps)} - needed, reverse=True)  # pods go first
    return only(_fewest(optional, lambda keys: holds(only(keys))))


def _with_fewer_steps(scene: Scene, holds: Callable[[Scene], bool]) -> Scene:
    """The step before the cause, on the same object, stays: it makes the cause the change that it was."""
    needed = [index for index, step in enumerate(scene.steps) if step.key == scene.steps[-1].key][-2:]

    def only(indexes: list[int]) -> Scene:
        return replace(scene, steps=[scene.steps[index] for index in sorted([*indexes, *needed])])

    optional = [index for index in range(len(scene.steps)) if index not in needed]
    return only(_fewest(optional, lambda indexes: holds(only(indexes))))


Trim = Callable[[Key, Json], object]


def _versions(scene: Scene) -> list[tuple[Key, Json]]:
    return [*scene.objects.items(), *((step.key, step.object) for step in scene.steps if step.object)]


def _trimmed(scene: Scene, trim: Trim) -> Scene:
    copy = deepcopy(scene)
    for key, written in _versions(copy):
        trim(key, written)
    return copy


def _trims(scene: Scene, trim_pod: bool) -> Iterator[Trim]:
    versions = _versions(scene)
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
        if is_bystander or (trim_pod and pod == scene.pod):
            yield from (partial(drop, pod, "spec", field) for field in _BYSTANDERS_FIELDS)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
