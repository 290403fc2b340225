"""Plays a scene through the real fold, with the rejections that a scheduler would write."""

import msgspec

from pipeline.export.reproducer.scene import Json, Key, Scene
from streams import events
from streams.events import Event, with_payload
from streams.fit import Subject, filters_for, first_objector
from streams.kinds.registry import WATCHED_KINDS
from streams.processor import Processor
from streams.settings import Config
from streams.timestamps import MINUTE, SECOND
from streams.verdicts import NO_FIT


def _event(scene: Scene, time: int, type: str, key: Key, written: Json) -> Event:
    if key.kind == "Pod" and "nodeName" not in written["spec"]:
        rejected = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": scene.message}
        written = written | {"status": written.get("status", {}) | {"conditions": [rejected]}}
    namespace, _, name = key.name.rpartition("/")
    uid = written["metadata"].get("uid", "")
    return Event(time, type, key.kind, namespace, name, uid, object=msgspec.Raw(msgspec.json.encode(written)))


def _set_stage(scene: Scene) -> Processor:
    processor = Processor("rehearsal")
    processor.apply(with_payload(SECOND, events.CONFIG, Config(server_version=scene.version or None)))
    for kind in WATCHED_KINDS:
        processor.apply(Event(SECOND, events.LIST_BEGIN, kind))
    for key, written in scene.objects.items():
        processor.apply(_event(scene, SECOND, events.LISTED, key, written))
    for kind in WATCHED_KINDS:
        processor.apply(Event(SECOND, events.LIST_END, kind))
    return processor


def _rejecters(processor: Processor, pod: str) -> set[str | None]:
    state = processor.state
    filters = filters_for(Subject(state.pods[pod], state, processor.context.setup))
    objectors = (first_objector(filters, node) for node in state.nodes.values())
    return {objector.name if objector else None for objector in objectors}


def rejecters(scene: Scene) -> set[str | None]:
    """The filters at which the scheduler would stop, one for each node. None stands for a node that fits."""
    return _rejecters(_set_stage(scene), scene.pod.name)


def gives_miss(scene: Scene, allowed: set[str | None]) -> bool:
    """The rejecting filters decide which changes wake a pod, so none may join them, and one must be left."""
    processor = _set_stage(scene)
    rejecting = _rejecters(processor, scene.pod.name)
    if None in rejecting or not rejecting <= allowed or (allowed and not rejecting):
        return False
    present = dict(scene.objects)
    for step in scene.steps:
        waiting = processor.state.pending.keys() - processor.state.assumptions.keys()
        if any(processor.verdict(pod) != NO_FIT for pod in waiting):  # a real scheduler might bind it
            return False
        old = present.pop(step.key, None)
        if step.object:
            present[step.key] = step.object
        if written := step.object or old:
            type = events.DELETED if step.object is None else events.MODIFIED if old else events.ADDED
            processor.apply(_event(scene, processor.time + SECOND, type, step.key, written))
    processor.apply(with_payload(processor.time + MINUTE, events.CONFIG, Config()))
    miss = ("requeue-miss", scene.pod.name, scene.cause)
    return any((finding.kind, finding.pod, finding.cause) == miss for finding in processor.open_findings())
