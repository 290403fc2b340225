"""Seeded properties of the causes of waits, on the same random lives as the findings' properties."""

import random

import pytest

from streams.framework.cycle import SchedulingCycle
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.processor import Processor
from streams.projections.waits.causes import own_cause
from streams.rows import WaitRow
from tests.fold.test_properties import SEEDS, lived, rebuilt
from tests.support.scenario import last_change, passes

seeded = pytest.mark.parametrize("seed", SEEDS[::3])


def rows_of(stream, between=lambda processor: processor):
    processor, rows = Processor("test"), []
    for event in stream:
        processor.apply(event)
        rows += [row for row in processor.rows(event) if isinstance(row, WaitRow)]
        processor = between(processor)
    assert processor.errors == 0
    return rows


def true_causes(pod, state):
    """Each (cause or plugin) that the table allows for a rejected pod, worked out from nothing."""

    def eligible(each):
        filters = SchedulingCycle(each, state).filters
        needs = {name: amount for name, amount in each.resources.requests.items() if "/" not in name} | {"pods": 1}
        allowed = [node for node in state.nodes.values() if passes([f for f in filters if f.static], node)]
        large = [node for node in allowed if all(node.allocatable.get(name, 0) >= needs[name] for name in needs)]
        return filters, needs, {node.key: node for node in large}

    def free(node, name):
        pods = [each for each in state.pods.values() if state.node_of(each) == node.key]
        taken = len(pods) if name == "pods" else sum(each.resources.requests.get(name, 0) for each in pods)
        return max(node.allocatable.get(name, 0) - taken, 0)

    filters, needs, nodes = eligible(pod)
    if any(passes(filters, node) for node in nodes.values()):
        return None
    if not nodes:
        return {"no-node"}
    resources = [each for each in filters if isinstance(each, NodeResourcesFit)]
    if roomy := [node for node in nodes.values() if passes(resources, node)]:
        return {each.name for each in filters for node in roomy if each.obstacles(node)}
    waiting = [each for each in state.pending.values() if each.rejection is not None and not each.terminating]
    others = [eligible(each) for each in waiting if each.key not in state.assumed_pods]
    asks = [asked for _, asked, theirs in others if theirs.keys() & nodes.keys()]
    adds_up = all(
        sum(asked.get(name, 0) for asked in asks) <= sum(free(node, name) for node in nodes.values())
        for name in needs
        if needs[name]
    )
    everywhere = {each.name for each in filters if all(map(each.obstacles, nodes.values()))}
    return {"fragmentation" if adds_up else "capacity", *everywhere}


def test_the_lives_have_many_causes():
    causes = {row.cause for seed in SEEDS for row in rows_of(lived(seed).events)}
    assert causes >= {"capacity", "fragmentation", "constraint", "no-node", "volume", "queue", "scheduler-fault"}


@seeded
def test_a_checkpoint_or_a_question_at_any_point_changes_no_row(seed):
    rng = random.Random(seed)

    def disturb(processor):
        if rng.random() < 0.05:
            processor.coverage()
        return Processor.restore(processor.snapshot()) if rng.random() < 0.05 else processor

    assert rows_of(lived(seed).events, disturb) == rows_of(lived(seed).events)


@seeded
def test_after_a_review_each_cause_agrees_with_a_naive_recomputation(seed):
    processor = Processor("test")
    memory, context, checked_after = processor.subscribers["waits"].state, processor.context, None
    for event in lived(seed).events:
        processor.apply(event)
        if memory.unreviewed_since is not None or last_change(processor.cluster) is checked_after:
            continue
        checked_after, fresh = last_change(processor.cluster), rebuilt(processor.cluster)
        for key, pod in fresh.pending.items():
            cause = memory.waits[key].cause
            if own := own_cause(context, pod):
                assert cause == own
            elif cause.name != "unknown":
                expected = true_causes(pod, fresh) or {"queue", "stale-policy"}
                assert expected & {cause.name, cause.detail}
