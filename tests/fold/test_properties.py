"""Seeded properties of the fold. SCHEDAUDIT_TEST_SEEDS raises the number of lives."""

import os
import random
from functools import cache

import msgspec
import pytest

from streams import events, subscribers
from streams.cache.changes import ASSUMED_POD
from streams.cache.cluster import ClusterState
from streams.events import Event, Gap, with_payload
from streams.framework.cycle import SchedulingCycle
from streams.processor import Effect, Processor
from tests.support.random_life import RandomLife
from tests.support.scenario import last_change, passes

STEPS = 120
SEEDS = range(int(os.environ.get("SCHEDAUDIT_TEST_SEEDS", "25")))
seeded = pytest.mark.parametrize("seed", SEEDS)


@cache
def lived(seed):
    life = RandomLife(random.Random(seed))
    for _ in range(STEPS):
        life.step()
    return life.play.wait(25)


def fold(stream, between=lambda processor: processor):
    processor, findings = Processor("test"), []
    for event in stream:
        processor.apply(event)
        findings += processor.take_findings()
        processor = between(processor)
    assert processor.errors == 0
    return findings


def rebuilt(state):
    """The same objects in a state that has no past, so that no index or count of it was ever updated."""
    fresh = ClusterState()
    fresh.setup = state.setup
    for kind in sorted(state.tables, key=lambda kind: kind != ASSUMED_POD):
        for key, record in state.tables[kind].items():
            fresh.put(kind, key, record)
    return fresh


def reasons_by_node(pod, state):
    filters = SchedulingCycle(pod, state).filters
    return {name: [reason for each in filters for reason in each.reasons(node)] for name, node in state.nodes.items()}


def test_the_lives_are_eventful():
    kinds = {finding.kind for seed in SEEDS for finding in lived(seed).findings() if finding.severity != "info"}
    assert kinds >= {"requeue-miss", "bad-placement", "stale-policy"}


@seeded
@pytest.mark.parametrize("chance_of_settling", [1, 0.05])
def test_the_incremental_state_agrees_with_a_naive_recomputation(seed, chance_of_settling):
    processor, rng, checked = Processor("test"), random.Random(seed), 0
    pending, state = processor.projections.pending_pods, processor.cluster
    fits_since = {}
    for event in lived(seed).events:
        before = last_change(state)
        processor.apply(event)
        if last_change(state) is before or event.kind == "Lease":
            continue
        fresh = rebuilt(state)
        for key in pending.rejected:
            filters = SchedulingCycle(state.pods[key], fresh).filters
            fits = any(passes(filters, node) for node in fresh.nodes.values())
            is_waiting = key not in state.assumed_pods and not state.pods[key].terminating
            fits_since[key] = (fits_since.get(key) or event.time) if fits and is_waiting else None
        if rng.random() < chance_of_settling:
            pending.settle()
            assert {key: wait.fits_since for key, wait in pending.rejected.items()}.items() <= fits_since.items()
            checked += 1
    for pod in state.pending.values():
        if pod.key not in state.assumed_pods:
            assert reasons_by_node(pod, state) == reasons_by_node(pod, fresh)
    assert checked or chance_of_settling < 1


@seeded
def test_a_checkpoint_at_any_point_changes_no_finding(seed):
    rng = random.Random(seed)

    def sometimes_restore(processor):
        return Processor.restore(processor.snapshot()) if rng.random() < 0.15 else processor

    assert fold(lived(seed).events, sometimes_restore) == lived(seed).changes


@seeded
def test_asking_questions_changes_no_finding_and_the_answers_agree(seed):
    rng = random.Random(seed)

    def ask(processor):
        if rng.random() < 0.05:
            processor.coverage()
            for key in list(processor.cluster.pods):
                assert processor.verdict(key) == processor.explain(key).verdict
        return processor

    assert fold(lived(seed).events, ask) == lived(seed).changes


@seeded
def test_the_feasible_nodes_are_those_that_no_filter_rejects(seed):
    def ask(processor):
        state = processor.cluster
        for pod in state.pending.values():
            filters = SchedulingCycle(pod, state).filters
            plain = [node for _, node in sorted(state.nodes.items()) if passes(filters, node)]
            assert list(SchedulingCycle(pod, state).feasible_nodes()) == plain
            assert list(SchedulingCycle(pod, state).feasible_nodes(sorted(state.nodes))) == plain
        return processor

    rng = random.Random(seed)
    fold(lived(seed).events, lambda processor: ask(processor) if rng.random() < 0.05 else processor)


@seeded
def test_a_duplicate_changes_no_finding(seed):
    rng, stream, versions = random.Random(seed), [], []
    for event in lived(seed).events:
        stream.append(event)
        if event.type in (events.ADDED, events.MODIFIED, events.DELETED):
            versions.append(event)
            if rng.random() < 0.3:
                stream.append(msgspec.structs.replace(rng.choice(versions[-30:]), time=event.time))
    assert fold(stream) == lived(seed).changes


def relisted(held, time, kind="*"):
    listed = (msgspec.structs.replace(each, type=events.LISTED, time=time) for each in held.values())
    shown = [each for each in listed if kind in ("*", each.kind)]
    return [Event(time, events.LIST_BEGIN, kind), *shown, Event(time, events.LIST_END, kind)]


def with_holdings(stream):
    """Each event, with the latest version of every object after it."""
    held = {}
    for event in stream:
        if event.type == events.DELETED:
            del held[event.uid]
        elif event.type in events.OBJECT_TYPES:
            held[event.uid] = event
        yield event, held


@seeded
def test_a_new_list_changes_no_finding(seed):
    rng, stream = random.Random(seed), []
    for event, held in with_holdings(lived(seed).events):
        stream.append(event)
        if event.type == events.MODIFIED and rng.random() < 0.05:
            stream += relisted(held, event.time)
    assert fold(stream) == lived(seed).changes


@seeded
def test_skipping_inert_events_gives_the_same_state(seed):
    whole, skipping = Processor("test"), Processor("test")
    for event in lived(seed).events:
        if whole.apply(event) == Effect.CHANGED:
            skipping.apply(event)
    assert skipping.cluster.tables == whole.cluster.tables


@seeded
@pytest.mark.parametrize("kind", ["Pod", "Node", "PersistentVolumeClaim", "Namespace", "TASPolicy", "*"])
def test_a_blind_watch_never_adds_a_warning(seed, kind):
    rng, stream, is_blind = random.Random(seed), [], False
    for event, held in with_holdings(lived(seed).events):
        if not (is_blind and event.type in events.OBJECT_TYPES and kind in ("*", event.kind)):
            stream.append(event)
        if event.type == events.MODIFIED and rng.random() < (0.08 if is_blind else 0.02):
            is_blind = not is_blind
            gap = with_payload(event.time, events.GAP, Gap("disconnected"), kind)
            stream += [gap] if is_blind else relisted(held, event.time, kind)

    def warned(findings):
        return {(each.kind, each.pod_uid) for each in findings if each.severity != "info"}

    sighted = warned(lived(seed).changes)
    # A miss is held back for a pod that a stale policy is already blamed for, and the blindness may hide that.
    held_back = {("requeue-miss", uid) for found, uid in sighted if found == "stale-policy"}
    assert warned(fold(stream)) <= sighted | held_back


@seeded
def test_the_order_of_the_detectors_changes_no_finding(seed, monkeypatch):
    expected = sorted(map(repr, lived(seed).changes))
    shuffled = random.Random(seed).sample(subscribers.DETECTORS, len(subscribers.DETECTORS))
    monkeypatch.setattr(subscribers, "DETECTORS", shuffled)
    assert sorted(map(repr, fold(lived(seed).events, lambda processor: processor))) == expected


@seeded
def test_a_change_alters_verdicts_only_on_the_nodes_of_its_queueing_hint(seed):
    processor = Processor("test")
    state = processor.cluster
    for event in lived(seed).events:
        before = last_change(state)
        processor.apply(event)
        if (change := last_change(state)) is before:
            continue
        for pod in [pod for pod in state.pending.values() if not state.node_of(pod)][:3]:
            affected, now = SchedulingCycle(pod, state).affected_nodes(change), reasons_by_node(pod, state)
            if affected is not None:
                with state.fork() as fork:
                    fork.undo(change)
                    then = reasons_by_node(pod, state)
                assert {name for name in now.keys() | then.keys() if now.get(name) != then.get(name)} <= affected
