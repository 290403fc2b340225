"""Takes from an incident the objects at the pod's last rejection, and the changes from then up to the miss's cause."""

from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

import msgspec

from pipeline.errors import UserError
from pipeline.export.incident import Incident
from streams.events import LIST_END, METRIC, OBJECT_TYPES, Event, object_key
from streams.findings import Finding
from streams.model import Processor
from streams.objects import ENGINES, POLICY_KINDS, WATCHED_KINDS, Pod, project
from streams.settings import Config
from streams.timestamps import SECOND, parse_time

# In the order in which they can be created.
KINDS: Final = tuple(name for name, kind in WATCHED_KINDS.items() if kind.reproduced)

Json = dict[str, Any]


class Key(NamedTuple):
    kind: str
    name: str  # with its namespace, if it has one


class Step(NamedTuple):
    """One change to one object."""

    key: Key
    object: Json | None  # what it becomes; None deletes it
    time: int


@dataclass(frozen=True)
class Scenario:
    """A cluster's objects at a pod's rejection, and the changes that followed."""

    pod: Key
    message: str  # the scheduler's
    cause: str
    version: str
    objects: dict[Key, Json]  # the pod among them
    steps: list[Step]  # the last is the cause
    config: Config = field(default_factory=Config)  # of a scheduler that is not a stock one


def check_reproducible(finding: Finding) -> None:
    cause_kind = (finding.cause or "").partition("/")[0]
    if finding.kind != "requeue-miss":
        why = f"it is a {finding.kind}, and only a requeue-miss can be played again"
    elif not finding.cause:
        why = "the change that made the pod fit was not seen, so there is no step to play"
    elif cause_kind == METRIC or cause_kind in POLICY_KINDS:
        why = f"its cause is {finding.cause}, which acts through an extender that manifests cannot set up"
    else:
        return
    raise no_reproducer(finding, why)


def no_reproducer(finding: Finding, why: str) -> UserError:
    return UserError(f"finding {finding.id} has no reproducer: {why}; `export -f FILE` shares it as it was recorded")


def scenario_of(incident: Incident) -> Scenario:
    finding = incident.finding
    assert finding.pod
    assert finding.cause
    processor, pod, since = Processor(finding.cluster), Key("Pod", finding.pod), parse_time(finding.since)
    held: dict[Key, tuple[object, Json | None]] = {}
    objects: dict[Key, Json] = {}
    steps: list[Step] = []
    message = None
    for event in incident.events:
        if event.time > since:
            break
        was_blind = event.kind in KINDS and processor.cluster.watches.why_blind(event.kind)
        processor.apply(event)
        changes = _changes(processor, event, held, named={finding.pod, finding.cause.partition("/")[2]})
        waiting = processor.cluster.pending.get(pod.name)
        rejection = waiting.rejection if waiting else None
        # What a list shows after a gap is how things stood, and no change that can be played.
        if rejection != message or was_blind:
            message, steps = rejection, []
            objects = {} if message is None else {key: each for key, (_, each) in held.items() if each}
        else:
            steps += changes
    causes = [index for index, step in enumerate(steps) if step.time == since]
    if message is None or not causes:
        raise no_reproducer(finding, "its cause came during the scheduler's attempt, and a script cannot time that")
    last = max(causes, key=lambda index: ("/".join(steps[index].key) == finding.cause, index))
    version = processor.cluster.setup.version_text
    return Scenario(pod, message, finding.cause, version, objects, _without_passing_ends(steps[: last + 1]))


def _changes(
    processor: Processor, event: Event, held: dict[Key, tuple[object, Json | None]], named: set[str]
) -> list[Step]:
    """Brings `held` up to date with the fold's state, and returns the steps that make the same changes."""
    if event.type == LIST_END:
        keys = list(held)
    elif event.type in OBJECT_TYPES and event.kind in KINDS:
        keys = [Key(event.kind, object_key(event.namespace, event.name))]
    else:
        return []
    steps = []
    for key in keys:
        record, (old_record, old) = processor.cluster.tables[key.kind].get(key.name), held.get(key, (None, None))
        if record is old_record:
            continue
        # A pod that only waits takes nothing from another.
        is_idle = isinstance(record, Pod) and not (record.node or record.nominated or record.claims)
        new = (
            None
            if record is None or (is_idle and key.name not in named)
            else staged(event.kind, msgspec.json.decode(event.object))
        )
        held[key] = record, new
        if new != old:
            steps.append(Step(key, new, event.time))
    return steps


def staged(kind: str, stored: Json) -> Json:
    """The object for a stock scheduler: one that has a single profile and no extender."""
    unasked = {engine.resource for engine in ENGINES}

    def rewrite(sort: str, text: str) -> str | None:
        return None if sort in ("image", "scheduler") or (sort == "resource" and text in unasked) else text

    projected: Json = project(stored, WATCHED_KINDS[kind].schema, rewrite)
    # How a node or a container fares is there for diagnoses, and the scheduler does not read it.
    status = projected.get("status", {})
    if kind == "Node":
        status.pop("conditions", None)
    for container in (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())):
        container.pop("state", None)
        container.pop("ready", None)
    return projected


def _without_passing_ends(steps: list[Step]) -> list[Step]:
    """Deleting a pod at once shows as two changes, of which the first marks it as terminating."""
    deleted = {step.key: step.time for step in steps if step.object is None}
    return [
        step
        for step in steps
        if not (
            step.object
            and "deletionTimestamp" in step.object["metadata"]
            and 0 <= deleted.get(step.key, 0) - step.time < SECOND
        )
    ]
