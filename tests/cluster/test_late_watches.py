"""A watch that looks healthy may be behind, or may follow a history that a restore of etcd has replaced."""

import asyncio
import time

import msgspec
import pytest

from streams.events import ADDED, LIST_END, MODIFIED, RESUMED, TICK
from streams.settings import Config
from streams.timestamps import SECOND
from tests.support import manifests
from tests.support.control_plane import ControlPlane
from tests.support.recorder import fold, payload, recording
from tests.support.relay import Relay

pytestmark = pytest.mark.control_plane

NODES = "/api/v1/nodes"
IDLE = {"schedulerName": "no-one"}


def warnings_in(events):
    return [finding.kind for finding in fold(events).take_findings() if finding.severity != "info"]


async def test_a_binding_is_not_judged_by_a_node_cache_that_is_behind(plane, relay):
    node = plane.add_node("repaired", {"pool": "repaired"}, taints=[{"key": "broken", "effect": "NoSchedule"}])
    relay.lag[NODES] = 0
    async with recording(relay.kubeconfig, Config()) as seen:
        await asyncio.sleep(6)
        assert max(payload(seen.find(TICK)[-1])["behind"].values()) <= 13, "a healthy watch is soon proved current"
        relay.lag[NODES] = 20
        plane.patch(node, {"spec": {"taints": None}})
        plane.wait_bound(plane.create(manifests.pod("web", nodeSelector={"pool": "repaired"})))
        late = await seen.next(MODIFIED, "Node", "repaired")
        await seen.until(lambda: "Node" in seen.unhealthy())
    assert late.time - seen.find(ADDED, "Pod", "web")[0].time > 15 * SECOND
    assert not fold(seen.events).take_findings()

    unproved = [msgspec.structs.replace(e, object=msgspec.Raw(b"{}")) if e.type == TICK else e for e in seen.events]
    assert warnings_in(unproved) == ["bad-placement"]


async def test_a_watch_resumes_after_an_outage_if_the_history_is_the_same(plane, relay):
    async with recording(relay.kubeconfig) as seen:
        plane.create(manifests.pod("before", **IDLE))
        await seen.next(ADDED, "Pod", "before")
        relay.is_down = True
        await seen.until(lambda: "Pod" in seen.source.gaps)
        plane.create(manifests.pod("meanwhile", **IDLE))
        await asyncio.sleep(1)
        relay.is_down = False
        await seen.next(RESUMED, "Pod")
    assert seen.find(ADDED, "Pod", "meanwhile")
    assert len(seen.find(LIST_END, "Pod")) == 1


async def test_a_restore_of_etcd_is_noticed_though_its_versions_have_passed_the_watchers(tmp_path):
    with ControlPlane(scheduler=False) as plane:
        plane.add_node("kept")
        unbound = plane.create(manifests.pod("unbound", **IDLE))
        time.sleep(0.5)
        plane.back_up_etcd()
        async with Relay(plane, tmp_path) as relay, recording(relay.kubeconfig) as seen:
            plane.add_node("lost")
            binding = {
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": "unbound"},
                "target": {"name": "lost"},
            }
            plane.request("POST", "/api/v1/namespaces/default/pods/unbound/binding", binding)
            await seen.next(MODIFIED, "Pod", "unbound")
            watched = int(plane.get(NODES)["metadata"]["resourceVersion"])
            relay.is_down = True
            await seen.until(lambda: {"Pod", "Node"} <= seen.source.gaps.keys())

            await asyncio.to_thread(plane.restore_etcd)
            writes = 0
            while int(plane.get(NODES)["metadata"]["resourceVersion"]) < watched + 20:
                plane.patch(unbound, {"metadata": {"labels": {"write": str(writes := writes + 1)}}})
            relay.is_down = False
            await seen.sees_all()
    state = fold(seen.events).cluster
    assert (sorted(state.nodes), sorted(state.pending)) == (["kept"], ["default/unbound"])
