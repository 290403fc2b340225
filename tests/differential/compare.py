"""Puts the scheduler's questions to the engine, and tallies how hard they were."""

import json
from collections import Counter
from dataclasses import dataclass, field

from pipeline.sources.objects import object_event
from streams.events import CONFIG, LIST_BEGIN, LIST_END, LISTED, Event, with_payload
from streams.framework.messages import parse_message
from streams.plugins.dynamic_resources.search import BY_CHANCE
from streams.processor import Processor
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from streams.verdicts import FITS, NO_FIT, UNKNOWN
from tests.differential.oracle import EXTENDER_REASON

_FAILED_ATTEMPT = 'running "DynamicResources" filter plugin'


@dataclass
class Tally:
    differences: list = field(default_factory=list)
    pods: int = 0
    pods_that_fit_some: int = 0  # and are kept off another by more than a taint or a cordon
    pods_by_chance: int = 0
    sole_objections: Counter = field(default_factory=Counter)  # pairs of a pod and a node, by filter


def event_of(type, item):
    return object_event(1, type, json.dumps(item).encode())


def folded(case):
    processor = Processor("default")
    events = [with_payload(1, CONFIG, Config(server_version=case["version"], scheduler=case.get("scheduler")))]
    events += [Event(1, LIST_BEGIN, kind) for kind in WATCHED_KINDS]
    events += filter(None, (event_of(LISTED, each) for each in case["items"]))
    for event in (*events, *(Event(1, LIST_END, kind) for kind in WATCHED_KINDS)):
        processor.apply(event)
    return processor


def _is_by_chance(node):
    """The scheduler may give either answer here, so its one answer says nothing of the model."""
    return node.verdict == UNKNOWN and [reason.message for reason in node.reasons] == [BY_CHANCE]


def _differences(explanation, answer):
    if answer["message"].startswith(_FAILED_ATTEMPT):  # no node was offered, and the model must know of the error
        if explanation.verdict != UNKNOWN:
            yield f"the attempt failed, and the pod is {explanation.verdict}"
        return
    for node in explanation.nodes:
        expected = FITS if node.node in answer["nodes"] else NO_FIT
        if node.verdict != expected and not _is_by_chance(node):
            reasons = "; ".join(f"{reason.plugin}: {reason.message}" for reason in node.reasons)
            yield f"{node.node} is {node.verdict} and should be {expected} ({reasons or 'no reason'})"
    blamed = parse_message(answer["message"])
    yield from (f"no filter knows the clause {clause!r}" for clause in blamed.unknown if clause != EXTENDER_REASON)
    # The requeue-miss detector sets a pod aside if a blamed filter has no objection.
    objectors = {reason.plugin for node in explanation.nodes for reason in node.reasons}
    yield from (f"{name} is blamed and objects to no node" for name in sorted(blamed.unschedulable_plugins - objectors))


def compare(case, tally):
    processor = folded(case)
    for pod, answer in case["answers"].items():
        explanation = processor.explain(pod)
        if found := list(_differences(explanation, answer)):
            where = f"{case['version']}, seed {case['seed']}, {pod}"
            tally.differences.append(f"{where}: {'; '.join(found)}. The scheduler said: {answer['message']}")
        objectors = [{reason.plugin for reason in node.reasons} for node in explanation.nodes]
        narrowed = any(names and names.isdisjoint(("NodeUnschedulable", "TaintToleration")) for names in objectors)
        tally.pods += 1
        tally.pods_by_chance += any(map(_is_by_chance, explanation.nodes))
        tally.pods_that_fit_some += bool(answer["nodes"]) and narrowed
        tally.sole_objections.update(min(names) for names in objectors if len(names) == 1)
    return tally


def summary(tally):
    if tally.pods_by_chance:
        yield f"For {tally.pods_by_chance} pods a node is unknown, since {BY_CHANCE}."
    yield f"{tally.pods_that_fit_some / tally.pods:.0%} fit some nodes and not others. The only objector to a node was:"
    yield from (f"{times:>8,} times {name}" for name, times in tally.sole_objections.most_common())
