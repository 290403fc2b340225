"""Seeded properties of the fold. SCHEDAUDIT_TEST_SEEDS raises the number of lives."""

import os
import random
from functools import cache

import msgspec
import pytest

from streams import events
from streams.events import Event, Gap, with_payload
from streams.fit import Subject, filters_for, first_objector
from streams.fit.sieve import Sieve
from streams.processor import Effect, Processor
from streams.state import ClusterState
from streams.state.cluster import ASSUMPTION
from tests.support.random_life import RandomLife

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
    assert processor.context.errors == 0
    return findings


def rebuilt(state):
    """The same objects in a state that has no past, so that no index or count of it was ever updated."""
    fresh = ClusterState()
    for kind in sorted(state.tables, key=lambda kind: kind != ASSUMPTION):
        for key, record in state.tables[kind].items():
            fresh.put(kind, key, record)
    return fresh


def reasons_by_node(pod, state, setup):
    filters = filters_for(Subject(pod, state, setup))
    return {name: [reason for each in filters for reason in each.reasons(node)] for name, node in state.nodes.items()}


def test_the_lives_are_eventful():
    kinds = {finding.kind for seed in SEEDS for finding in lived(seed).findings() if finding.severity != "info"}
    assert kinds >= {"requeue-miss", "bad-placement", "stale-policy"}


@seeded
@pytest.mark.parametrize("chance_of_settling", [1, 0.05])
def test_the_incremental_state_agrees_with_a_naive_recomputation(seed, chance_of_settling):
    processor, rng, checked = Processor("test"), random.Random(seed), 0
    misses, state = processor.detector("requeue-miss"), processor.state
    fits_since = {}
    for event in lived(seed).events:
        before = state.last_change
        processor.apply(event)
        if state.last_change is before or event.kind == "Lease":
            continue
        setup, fresh = processor.context.setup, rebuilt(state)
        for key in misses.memory.rejected:
            filters = filters_for(Subject(state.pods[key], fresh, setup))
            fits = any(not first_objector(filters, node) for node in fresh.nodes.values())
            is_waiting = key not in state.assumptions and not state.pods[key].terminating
            fits_since[key] = (fits_since.get(key) or event.time) if fits and is_waiting else None
        if rng.random() < chance_of_settling:
            misses.follower.settle()
            assert {key: wait.fits_since for key, wait in misses.memory.rejected.items()}.items() <= fits_since.items()
            checked += 1
    for pod in state.pending.values():
        if pod.key not in state.assumptions:
            assert reasons_by_node(pod, state, setup) == reasons_by_node(pod, fresh, setup)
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
            for key in list(processor.state.pods):
                assert processor.verdict(key) == processor.explain(key).verdict
        return processor

    assert fold(lived(seed).events, ask) == lived(seed).changes


@seeded
def test_the_sieve_finds_the_nodes_that_no_filter_objects_to(seed):
    def ask(processor):
        state = processor.state
        for pod in state.pending.values():
            subject = Subject(pod, state, processor.context.setup)
            filters = filters_for(subject)
            plain = [node for _, node in sorted(state.nodes.items()) if not first_objector(filters, node)]
            assert list(Sieve(subject, filters).fitting()) == plain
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
    assert skipping.state.tables == whole.state.tables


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
