"""A watch that is dead or behind must show in the ticks before a grace period can run out."""

import asyncio
import signal
import time

import msgspec
import pytest

from streams.events import ADDED, GAP, LIST_END, LISTED, MODIFIED, RESUMED, TICK
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import SECOND
from tests.support import manifests
from tests.support.recorder import QUICK, fold, payload, recording

pytestmark = pytest.mark.control_plane

PODS = "/api/v1/pods"
IDLE = {"schedulerName": "no-one"}
NOTICE_SECONDS = 10  # half of the default grace period


async def test_a_connection_that_goes_silent_is_unhealthy_and_then_resumes(plane, relay):
    async with recording(relay.kubeconfig, Config()) as seen:
        await seen.until(lambda: relay.watches("/api/v1/nodes"))
        await asyncio.sleep(relay.watches("/api/v1/nodes")[0].time + 4.7 - time.monotonic())
        plane.add_node("just-before-the-round-ends")
        await seen.until(lambda: len(relay.watches(PODS)) > 1)
        relay.flow[PODS] = 0
        died_at = time.time()
        plane.create(manifests.pod("unseen", **IDLE))
        await seen.until(seen.unhealthy)
        assert seen.unhealthy() == {"Pod"}, "the other watches are as quiet, but alive"
        assert not [tick for tick in seen.find(TICK) if "Node" in payload(tick).get("unhealthy", ())]
        assert seen.find(TICK)[-1].time / 1e6 - died_at < NOTICE_SECONDS

        del relay.flow[PODS]
        resumed = await seen.next(RESUMED, "Pod")
    assert seen.find(GAP, "Pod")[0].seq < seen.find(ADDED, "Pod", "unseen")[0].seq < resumed.seq
    assert len(relay.lists(PODS)) == 1


async def test_a_binding_that_a_dead_watch_hides_raises_no_alarm(plane, relay):
    plane.wait_rejected(plane.create(manifests.pod("waiter", nodeSelector={"pool": "new"})))
    async with recording(relay.kubeconfig) as seen:
        relay.flow[PODS] = 0
        plane.add_node("new", {"pool": "new"})
        joined = await seen.next(ADDED, "Node", "new")
        await seen.until(lambda: seen.events[-1].time > joined.time + (QUICK.grace_seconds + 2) * SECOND)
    assert plane.get(manifests.pod("waiter"))["spec"]["nodeName"] == "new"
    # The scheduler's Event tells of the binding too. It is left out, so that only the ticks stand in the way.
    without_events = [event for event in seen.events if (event.type, event.kind) != (ADDED, "Event")]
    assert not fold(seen.events).take_findings()
    assert not fold(without_events).take_findings()

    unwarned = [
        msgspec.structs.replace(event, object=msgspec.Raw(b"{}")) if event.type == TICK else event
        for event in without_events
        if (event.type, event.kind) != (GAP, "Pod")
    ]
    assert [finding.kind for finding in fold(unwarned).take_findings()] == ["requeue-miss"]


async def test_bookmarks_from_a_stalled_cache_do_not_hide_a_binding(plane, relay):
    plane.wait_rejected(plane.create(manifests.pod("stalled-waiter", nodeSelector={"pool": "late"})))
    async with recording(relay.kubeconfig, Config()) as seen:
        relay.stalled.add(PODS)
        before = len(relay.watches(PODS))
        await seen.until(lambda: len(relay.watches(PODS)) > before)
        plane.add_node("late", {"pool": "late"})
        await seen.until(lambda: "Pod" in seen.unhealthy())
        assert not fold(seen.events).take_findings()
        assert seen.find(TICK)[-1].time - seen.find(ADDED, "Node", "late")[0].time < 20 * SECOND

        relay.stalled.clear()
        await seen.until(lambda: not seen.unhealthy())
    assert payload(seen.find(MODIFIED, "Pod", "stalled-waiter")[-1])["spec"]["nodeName"] == "late"


async def test_a_watch_that_is_behind_is_unhealthy_though_events_keep_coming(plane, relay):
    async with recording(relay.kubeconfig) as seen:
        relay.flow[PODS] = 8_000
        for number in range(40):
            bulky = manifests.pod(f"bulky-{number}", **IDLE)
            bulky["metadata"]["annotations"] = {"filler": "x" * 4000}
            plane.create(bulky)
        await seen.until(lambda: "Pod" in seen.unhealthy())
        assert 0 < len(seen.find(ADDED, "Pod")) < 40

        del relay.flow[PODS]
        await seen.until(lambda: not seen.unhealthy())
        assert len(seen.find(ADDED, "Pod")) == 40
        assert not seen.find(GAP, "Pod")


@pytest.mark.parametrize("program", ["kube-apiserver", "etcd"])
async def test_a_frozen_server_makes_every_kind_unhealthy(plane, program):
    async with recording(plane.kubeconfig) as seen:
        plane.programs.running[program].send_signal(signal.SIGSTOP)
        frozen_at = time.time()
        try:
            await seen.until(lambda: seen.unhealthy() | seen.source.blind.keys() == set(WATCHED_KINDS))
            assert time.time() - frozen_at < NOTICE_SECONDS
            await seen.until(lambda: {"Pod", "Node", "Lease"} <= seen.unhealthy() or seen.find(GAP, "Pod"))
            assert not seen.source.ready
        finally:
            plane.programs.running[program].send_signal(signal.SIGCONT)
        await seen.sees_all()


async def test_a_restart_of_the_api_server_is_a_gap(plane):
    async with recording(plane.kubeconfig) as seen:
        seen.events.clear()
        await asyncio.to_thread(plane.stop, "kube-apiserver")
        await seen.until(lambda: len(seen.source.blind) == len(WATCHED_KINDS))
        await asyncio.to_thread(plane.start_api_server)
        plane.create(manifests.pod("after", **IDLE))
        await seen.sees_all()
        await seen.until(lambda: seen.find(ADDED, "Pod", "after") or seen.find(LISTED, "Pod", "after"))
    for kind in WATCHED_KINDS:
        gaps = seen.find(GAP, kind)
        assert payload(gaps[0])["reason"] == "disconnected"
        assert gaps[-1].seq < max(event.seq for event in seen.find(LIST_END, kind) + seen.find(RESUMED, kind))
