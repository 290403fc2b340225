"""Folds a scenario with the rejections that a scheduler would write, to see whether it still gives the miss."""

import msgspec

from pipeline.export.reproducer.scenario import Json, Key, Scenario, Step
from streams import events
from streams.events import Event, with_payload
from streams.model import Change, Processor, SchedulingCycle
from streams.objects import WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import MINUTE, SECOND
from streams.verdicts import NO_FIT


class DryRun:
    """A scenario's objects in a fold of their own, to which steps can be applied."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.present = scenario, dict(scenario.objects)
        self.processor = processor = Processor("dry_run")
        config = scenario.config.updated(Config(server_version=scenario.version or None))
        processor.apply(with_payload(SECOND, events.CONFIG, config))
        for kind in WATCHED_KINDS:
            processor.apply(Event(SECOND, events.LIST_BEGIN, kind))
        for key, written in scenario.objects.items():
            processor.apply(self._event(SECOND, events.LISTED, key, written))
        for kind in WATCHED_KINDS:
            processor.apply(Event(SECOND, events.LIST_END, kind))
        # At the instant of its list it would count as a dump, which may be partial.
        processor.apply(with_payload(2 * SECOND, events.CONFIG, Config()))

    def rejecters(self) -> set[str | None]:
        """The filters at which the scheduler would stop, one for each node. None stands for a node that fits."""
        state = self.processor.cluster
        cycle = SchedulingCycle(state.pods[self._scenario.pod.name], state)
        return {plugin.name if plugin else None for plugin in map(cycle.run_filter_plugins, state.nodes.values())}

    def take(self, step: Step) -> Change:
        """Applies the step a second after the last, and returns what it did to the object's record."""
        (kind, name), processor = step.key, self.processor
        before, old = processor.cluster.tables[kind].get(name), self.present.pop(step.key, None)
        if step.object:
            self.present[step.key] = step.object
        if written := step.object or old:
            type = events.DELETED if step.object is None else events.MODIFIED if old else events.ADDED
            processor.apply(self._event(processor.time + SECOND, type, step.key, written))
        return Change(processor.time, kind, name, before, processor.cluster.tables[kind].get(name))

    def _event(self, time: int, type: str, key: Key, written: Json) -> Event:
        if key.kind == "Pod" and "nodeName" not in written["spec"]:
            message = self._scenario.message
            rejected = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
            written = written | {"status": written.get("status", {}) | {"conditions": [rejected]}}
        namespace, _, name = key.name.rpartition("/")
        uid = written["metadata"].get("uid", "")
        return Event(time, type, key.kind, namespace, name, uid, object=msgspec.Raw(msgspec.json.encode(written)))


def gives_miss(scenario: Scenario, allowed: set[str | None]) -> bool:
    """The rejecting filters decide which changes wake a pod, so none may join them, and one must be left."""
    dry_run = DryRun(scenario)
    processor, rejecting = dry_run.processor, dry_run.rejecters()
    if None in rejecting or not rejecting <= allowed or (allowed and not rejecting):
        return False
    for step in scenario.steps:
        waiting = processor.cluster.pending.keys() - processor.cluster.assumed_pods.keys()
        if any(processor.verdict(pod) != NO_FIT for pod in waiting):  # a real scheduler might bind it
            return False
        dry_run.take(step)
    processor.apply(with_payload(processor.time + MINUTE, events.CONFIG, Config()))
    miss = ("requeue-miss", scenario.pod.name, scenario.cause)
    return any((finding.kind, finding.pod, finding.cause) == miss for finding in processor.open_findings())
