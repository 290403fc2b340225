"""The state alone is folded without the superseded versions of pods, and must be that of the plain fold."""

import random

import pytest

from pipeline.store.format import log, segments
from pipeline.store.read.history import History
from pipeline.store.write import policy
from pipeline.store.write.writer import ClusterWriter
from streams.processor import Processor
from streams.timestamps import format_time
from tests.support.builders import node, pod, thing
from tests.support.random_life import RandomLife
from tests.support.scenario import Scenario

WEB, LAST = pod("web").owned_by("ReplicaSet", "web"), pod("last")


@pytest.fixture
def versions_left_out(tmp_path, monkeypatch):
    """Folds both ways, from a snapshot after the last list, and holds the states against each other."""
    monkeypatch.setattr(log, "_SHORTCUT_BYTES", 0)
    monkeypatch.setattr(policy, "_LAST_SNAPSHOT_CHANGES", 0)
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 50_000)
    apply = Processor.apply

    def compare(play):
        events = play.wait(6).put(LAST).delete(LAST).events
        listed = 1 + max(number for number, event in enumerate(events) if event.type == "LIST_END")
        with ClusterWriter.open(tmp_path, "default") as writer:
            for part, last in ((events[:listed], True), (events[listed:], False)):
                writer.append(part)
                writer.begin_commit(last=last)
                writer.finish_commit()
        history, applied = History(tmp_path), set()
        monkeypatch.setattr(Processor, "apply", lambda self, event: applied.add(event.time) or apply(self, event))
        quick, plain = history.processor_at("default", detect=False), play.processor
        assert quick.state.tables == plain.state.tables
        assert (quick.state.recent, quick.context.refusals) == (plain.state.recent, plain.context.refusals)
        assert all(quick.explain(key) == plain.explain(key) for key in list(plain.state.pods))
        changes = history.events("default", since=events[listed].time, skip_inert=True)
        return sum(event.time not in applied for event in changes)

    return compare


@pytest.mark.parametrize("seed", range(6))
def test_a_random_life_ends_in_the_same_state(seed, versions_left_out):
    life = RandomLife(random.Random(seed))
    for _ in range(80):
        life.step()
    assert versions_left_out(life.play.reject(WEB).delete(WEB)) >= 2


def test_only_the_version_with_the_binding_is_folded(versions_left_out):
    assert versions_left_out(Scenario(node("n1")).reject(WEB).bind(WEB, "n1")) == 2


def test_the_version_that_shows_its_namesake_gone_is_folded(versions_left_out):
    play = Scenario(node("n1"), WEB.on("n1")).cut("Pod").delete(WEB).resume("Pod")
    assert versions_left_out(play.put(WEB).delete(WEB)) == 0


def test_nothing_is_left_out_once_a_controller_is_refused_a_pod(versions_left_out):
    play = Scenario(node("n1")).bind(pod("early"), "n1")
    refusal = thing("Event", "e", "default", reason="FailedCreate", lastTimestamp=format_time(play.now))
    refusal |= {"involvedObject": {"kind": "ReplicaSet", "namespace": "default", "name": "web"}, "message": "quota"}
    assert versions_left_out(play.put(refusal).bind(WEB, "n1")) == 0
