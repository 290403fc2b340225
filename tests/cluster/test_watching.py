"""Lists, watches and polls, against a real API server."""

import asyncio
import json
import random

import pytest
import yaml
from aiohttp import web

from pipeline.doctor.kueue import check_kueue
from pipeline.errors import UserError
from pipeline.sources import relists
from pipeline.sources.cluster import ClusterSource, listing, metrics, sequencer
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.resources import resource_of
from streams.events import (
    ADDED,
    CONFIG,
    DELETED,
    GAP,
    LIST_BEGIN,
    LIST_END,
    LISTED,
    METRIC,
    METRICS,
    MODIFIED,
    OBJECT_TYPES,
    RESUMED,
    TICK,
)
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE
from streams.kueue.api.common import KUEUE_LEASE
from streams.registry import WATCHED_KINDS
from streams.settings import Config, SchedulerConfig
from tests.support import kueue_manifests, manifests
from tests.support.command import ROOT, free_port
from tests.support.recorder import QUICK, Recorder, fold, payload, recording

pytestmark = pytest.mark.control_plane

PODS = "/api/v1/pods"
IDLE = {"schedulerName": "no-one"}


def lease(namespace, name):
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": namespace, "name": name}}


def spoil_once(relay, path, marker, response):
    """Answers the next request that has the query parameter `marker`."""

    def answer(request):
        if marker not in request.query:
            return None
        del relay.answers[path]
        return response

    relay.answers[path] = answer


async def test_lists_every_kind_in_pages_then_follows(plane, relay, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    for number in range(5):
        plane.create(manifests.pod(f"paged-{number}", **IDLE))
    plane.create(lease("kube-system", "other-scheduler"))
    spoil_once(relay, PODS, "continue", web.Response(status=503))
    async with recording(relay.kubeconfig) as seen:
        secretive = manifests.pod("secretive")
        secretive["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
        plane.create(secretive)
        await seen.next(ADDED, "Pod", "secretive")
        event = await seen.next(ADDED, "Event")
        await seen.next(TICK)

    assert [(e.type, e.kind) for e in seen.events[:2]] == [(CONFIG, ""), (GAP, "*")]
    assert payload(seen.events[0])["server_version"] == f"v{plane.version}"
    assert seen.source.cluster_uid == plane.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
    assert sorted(e.kind for e in seen.events if e.type == LIST_END) == sorted(WATCHED_KINDS)
    assert [e.name for e in seen.find(LISTED, "Pod") if "paged" in e.name] == [f"paged-{n}" for n in range(5)]
    assert len(seen.find(LIST_BEGIN, "Pod")) == 1, "a failed page is asked for again"
    assert {e.name for e in seen.events if e.kind == "Lease" and e.type in OBJECT_TYPES} == {"kube-scheduler"}
    assert payload(event)["reason"] == "FailedScheduling"
    everything = b"".join(bytes(e.object) for e in seen.events)
    assert b"hunter2" not in everything
    assert b"managedFields" not in everything
    assert [e.seq for e in seen.events] == list(range(1, len(seen.events) + 1))
    assert [e.time for e in seen.events] == sorted(e.time for e in seen.events)
    assert not [request for request in relay.requests if "secrets" in request.path or "configmaps" in request.path]


async def test_watches_the_lease_that_the_scheduler_is_configured_with(plane):
    plane.create(lease("default", "placer"))
    async with recording(plane.kubeconfig, Config(scheduler=SchedulerConfig(lease="default/placer"))) as seen:
        assert [e.name for e in seen.find(LISTED, "Lease")] == ["placer"]


async def test_waits_as_told_and_lists_again_after_a_410_or_a_garbled_line(plane, relay):
    gone = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}
    spoil_once(relay, PODS, "watch", web.Response(status=429, headers={"Retry-After": "2"}))
    spoil_once(relay, "/api/v1/nodes", "watch", web.json_response(gone, dumps=lambda value: json.dumps(value) + "\n"))
    spoil_once(relay, "/api/v1/persistentvolumes", "watch", web.Response(text="<html>\n"))
    spoil_once(relay, "/apis/apps/v1/replicasets", "watch", web.Response(text='{"type": "ADDED", "obj'))
    async with recording(relay.kubeconfig) as seen:
        await seen.until(lambda: len(relay.watches(PODS)) > 1 and seen.find(RESUMED, "ReplicaSet"))
        await seen.sees_all()

    first, second = relay.watches(PODS)[:2]
    assert second.time - first.time >= 2
    assert not seen.find(GAP, "Pod")
    for kind, reason, lists in [
        ("Node", "expired", 2),
        ("PersistentVolume", "unreadable", 2),
        ("ReplicaSet", "disconnected", 1),
    ]:
        assert [payload(gap)["reason"] for gap in seen.find(GAP, kind)] == [reason]
        assert len(seen.find(LIST_END, kind)) == lists


async def test_a_large_list_after_a_gap_has_only_the_changes_and_a_regular_one_is_whole(plane, relay, monkeypatch):
    monkeypatch.setattr(relists, "MANY_OBJECTS", 2)
    for name in ("stays", "goes"):
        plane.create(manifests.pod(name, **IDLE))
    gone = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}

    def expire(request):
        if "watch" not in request.query:
            return None
        del relay.answers[PODS]
        plane.delete("/api/v1/namespaces/default/pods/goes")
        plane.create(manifests.pod("comes", **IDLE))
        return web.json_response(gone, dumps=lambda value: json.dumps(value) + "\n")

    relay.answers[PODS] = expire
    async with recording(relay.kubeconfig, relist_seconds=4) as seen:
        await seen.until(lambda: seen.find(RESUMED, "Pod"))
        assert [len(seen.find(LISTED, "Pod", name)) for name in ("stays", "comes")] == [1, 1]
        context = fold(seen.events).context
        assert context.cluster.pods.keys() & {"default/stays", "default/goes", "default/comes"} == {
            "default/stays",
            "default/comes",
        }
        assert "Pod" not in context.watches.lossy
        await seen.until(lambda: len(seen.find(LIST_END, "Pod")) == 2)
        assert len(seen.find(LISTED, "Pod", "stays")) == 2


async def test_a_forbidden_kind_is_blind_until_granted_and_an_unserved_one_is_empty(account):
    async with recording(account(but=("csinodes", "taspolicies"))) as seen:
        assert seen.source.blind == {"CSINode": "forbidden"}
        assert "csinodes" in payload(await seen.next(GAP, "CSINode"))["message"]
        assert seen.find(LIST_END, "TASPolicy")
        assert "TASPolicy" in seen.source.unserved
        account()
        await seen.next(LIST_END, "CSINode")
        assert len(seen.find(GAP, "CSINode")) == 1


async def test_notices_a_crd_come_and_go_and_polls_its_policies_metrics(plane, relay, monkeypatch):
    monkeypatch.setattr(metrics, "POLL_SECONDS", 1.0)
    monkeypatch.setattr(metrics, "RETIRED_SECONDS", 2.5)
    values = {"items": [{"describedObject": {"kind": "Node", "name": "n1"}, "value": "72500m"}]}
    relay.answers["/apis/custom.metrics.k8s.io/v1beta1/nodes/*/heat"] = lambda _: web.json_response(values)
    async with recording(relay.kubeconfig) as seen:
        crd = await asyncio.to_thread(plane.install_tas_crd)
        plane.create(manifests.tas_policy("cool", "heat"))
        plane.create(manifests.tas_policy("calm", "noise"))
        assert payload(await seen.next(METRICS, METRIC, "heat")) == {"values": {"n1": "72500m"}}
        assert payload(await seen.next(GAP, METRIC, "noise"))["reason"] == "unserved"
        assert seen.source.blind == {"Metric": "unserved"}

        plane.delete(crd)
        deleted = await seen.next(DELETED, "TASPolicy", "cool")
        retired = await seen.next(GAP, METRIC, "heat")
        assert payload(retired)["reason"] == "retired"
        assert deleted.seq < seen.find(METRICS, METRIC, "heat")[-1].seq < retired.seq
        await seen.until(lambda: "TASPolicy" in seen.source.unserved)
        assert not seen.source.blind


async def test_lists_are_complete_and_never_go_back_while_pods_change(plane, relay, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    chance = random.Random(7)
    pods = [plane.create(manifests.pod(f"churn-{number}", **IDLE)) for number in range(30)]
    relay.list_flow[PODS] = 20_000
    async with ClusterSource(relay.kubeconfig, None, QUICK, relist_seconds=4) as source:
        seen, step = Recorder(source), 0
        while len(seen.find(LIST_END, "Pod")) < 2:
            step += 1
            assert step < 1000
            if step % 3:
                plane.patch(chance.choice(pods), {"metadata": {"labels": {"step": str(step)}}})
            else:
                plane.delete(pods.pop(chance.randrange(len(pods))))
                pods.append(plane.create(manifests.pod(f"churn-new-{step}", **IDLE)))
            await asyncio.sleep(0.1)
        seen.task.cancel()

    assert not [e for e in seen.events[2:] if e.type == GAP]
    assert len(seen.find(CONFIG)) >= 2
    assert seen.find(MODIFIED, "Pod")[0].seq < seen.find(LIST_END, "Pod")[0].seq, "a long list is watched beside"
    whole, cut = fold(seen.events), fold(seen.events[seen.events.index(seen.find(CONFIG)[1]) :])
    assert cut.cluster.pods.keys() == whole.cluster.pods.keys()
    assert "Pod" not in cut.coverage().blind
    versions, gone, since_begin = {}, set(), set()
    for event in (e for e in seen.events if e.kind == "Pod"):
        if event.type == LIST_BEGIN:
            since_begin.clear()
        elif event.type == LIST_END:
            assert since_begin >= versions.keys() - gone
        else:
            assert event.uid not in gone
            assert int(event.resource_version) >= versions.get(event.uid, 0)
            versions[event.uid] = int(event.resource_version)
            (gone if event.type == DELETED else since_begin).add(event.uid)


async def test_relist_records_a_gap_before_anything_else(plane):
    async with recording(plane.kubeconfig) as seen:
        seen.events.clear()
        seen.source.relist("overflow", "the broker is away")
        await seen.sees_all()
    assert (seen.events[0].type, seen.events[0].kind) == (GAP, "*")
    assert payload(seen.events[0]) == {
        "reason": "overflow",
        "message": "the broker is away",
        "lost": True,
        "at_source": False,
    }
    assert seen.events[1].type == CONFIG
    assert sorted(e.kind for e in seen.events if e.type == LIST_END) == sorted(WATCHED_KINDS)


async def test_a_slow_taker_holds_the_lists_back_and_loses_nothing(plane, monkeypatch):
    monkeypatch.setattr(sequencer, "MAX_EVENTS", 50)
    names = {plane.create(manifests.pod(f"many-{number}", **IDLE))["metadata"]["name"] for number in range(120)}
    async with ClusterSource(plane.kubeconfig, None, QUICK) as source:
        await asyncio.sleep(1.5)
        first = await source.take()
        seen = Recorder(source)
        await seen.sees_all()
        seen.task.cancel()
    assert sum(event.type in OBJECT_TYPES for event in first) <= 50
    assert names <= {event.name for event in first + seen.events if event.type == LISTED}


async def test_a_first_contact_that_fails_names_the_cause(plane, tmp_path):
    for cause, entries in {
        "refuses the credentials.*pods is forbidden": {"user": {}},
        "connection refused": {"server": f"https://127.0.0.1:{free_port()}"},
        "certificate is not trusted": {"server": f"https://localhost:{plane.port}"},
        "no Kubernetes API server": {"server": plane.etcd_url},
    }.items():
        with pytest.raises(UserError, match=cause):
            await ClusterSource(plane.write_kubeconfig(tmp_path / "k", **entries), None, QUICK).__aenter__()


async def test_stops_when_the_address_leads_to_another_cluster(relay):
    async with recording(relay.kubeconfig) as seen:
        other = {"items": [{"metadata": {"name": "kube-system", "uid": "another"}}]}
        relay.answers["/api/v1/namespaces"] = lambda r: web.json_response(other) if "fieldSelector" in r.query else None
        with pytest.raises(UserError, match="now leads to another cluster"):
            await asyncio.wait_for(seen.task, 30)


async def test_kueue_costs_nothing_until_it_is_installed(plane, account):
    kubeconfig = account()
    shipped = next(yaml.safe_load_all((ROOT / "deploy/rbac/roles.yaml").read_text()))
    roles = plane.items("/apis/rbac.authorization.k8s.io/v1/clusterroles")
    plane.patch(next(each for each in roles if "kueue" in each["metadata"]["name"]), {"rules": shipped["rules"]})
    plane.create(
        kueue_manifests.limit_range("small", {"type": "Pod", "max": {"example.com/gpu": "1"}}, namespace="kube-public")
    )
    lease = {"name": KUEUE_LEASE.part_of[1], "namespace": "kube-public"}
    spec = {"holderIdentity": "gone", "renewTime": "2020-01-01T00:00:00.000000Z"}
    plane.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": lease, "spec": spec})
    async with recording(kubeconfig) as seen:
        await seen.sees_all()
        assert {"KueueLease", "ClusterQueue", "KarpenterLease", "NodePool", "NodeClaim"} <= set(seen.source.unserved)
        assert seen.find(LISTED, "LimitRange")
        definition = plane.create(kueue_manifests.definition(CLUSTER_QUEUE, "v1beta1"))
        try:
            await seen.until(lambda: plane.find("/apis/kueue.x-k8s.io/v1beta1/clusterqueues"))
            queue = kueue_manifests.cluster_queue("main", [], cohort="all") | {"apiVersion": "kueue.x-k8s.io/v1beta1"}
            plane.create(queue)
            await seen.until(lambda: seen.find(LISTED, "KueueLease"))
            await seen.until(lambda: seen.find(LISTED, "ClusterQueue") or seen.find(ADDED, "ClusterQueue"))
            async with Api(kubeconfig, None) as api:
                assert await listing.current_version(api, resource_of(KUEUE_LEASE), "v1", 60)
                checks = {check.check: check.status for check in await check_kueue(api)}
        finally:
            plane.delete(definition)
    assert checks == {"kueue": "warning", "kueue/lease": "failed"}
    state = fold(seen.events).cluster
    assert list(state.leases) == ["kube-system/kube-scheduler"]
    assert list(state.table(KUEUE_LEASE)) == [f"kube-public/{lease['name']}"]
