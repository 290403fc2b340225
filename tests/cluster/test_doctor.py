import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pipeline.doctor.cluster import check_cluster, check_version
from pipeline.doctor.store import check_store
from pipeline.store.write.writer import ClusterWriter
from streams.events import LIST_END, Event
from streams.karpenter.api import NODE_POOL
from streams.registry import WATCHED_KINDS
from streams.settings import Config, SchedulerConfig
from tests.support import kueue_manifests, manifests
from tests.support.command import free_port, schedaudit, schedaudit_json


def by_name(checks):
    return {check["check"]: check for check in checks}


@pytest.mark.control_plane
def test_a_healthy_cluster_passes_and_nothing_is_created(plane, tmp_path):
    checks = by_name(schedaudit_json("doctor", "--kubeconfig", plane.kubeconfig, "--store", tmp_path / "store"))
    passed = {name for name, check in checks.items() if check["status"] == "ok"}
    assert passed == {
        "credentials",
        "version",
        "lease",
        "tas",
        "kueue",
        "karpenter",
        "pending-pods",
        "store",
        *(f"access/{kind}" for kind in WATCHED_KINDS),
    }
    assert {checks[name]["status"] for name in checks.keys() - passed} == {"skipped"}
    assert not list(tmp_path.iterdir())


@pytest.mark.control_plane
async def test_karpenter_is_checked_only_where_it_is_installed(plane, account):
    async def statuses(kubeconfig):
        checks, _ = await check_cluster(kubeconfig, None, Config())
        return [check.status for check in checks if check.check in ("access/NodePool", "karpenter", "karpenter/lease")]

    old_role = account(but=("nodepools", "nodeclaims"))
    assert await statuses(old_role) == ["ok", "ok"]
    definition = plane.create(kueue_manifests.definition(NODE_POOL, "v1"))
    try:
        while not plane.find("/apis/karpenter.sh/v1/nodepools"):
            await asyncio.sleep(0.1)
        unready = {"conditions": [{"type": "Ready", "status": "False"}]}
        pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "a"}, "status": unready}
        plane.request("POST", "/apis/karpenter.sh/v1/nodepools", pool)
        assert await statuses(old_role) == ["skipped", "skipped"]
        assert await statuses(plane.kubeconfig) == ["ok", "warning", "skipped"]
        spec = {"holderIdentity": "gone", "renewTime": "2020-01-01T00:00:00.000000Z"}
        metadata = {"name": "karpenter-leader-election", "namespace": "kube-system"}
        plane.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
        assert await statuses(plane.kubeconfig) == ["ok", "warning", "failed"]
    finally:
        plane.delete(definition)


@pytest.mark.control_plane
def test_each_failure_says_what_is_lost_and_the_fix(plane, account, tmp_path):
    plane.install_tas_crd()
    plane.create(manifests.tas_policy("cool", "heat"))
    (tmp_path / "file").touch()
    closed = f"127.0.0.1:{free_port()}"
    flags = ["--kubeconfig", account(but=("csinodes",)), "--store", tmp_path / "file" / "store"]
    flags += ["--kafka", closed, "--kafka-wait", "1s", "--webhook", f"http://{closed}/s3cr3t"]
    text = schedaudit("doctor", *flags, status=1).stdout
    failed = [line.split()[1] for line in text.splitlines() if line.startswith("failed")]
    assert failed == ["access/CSINode", "metric/heat", "broker", "store", "sink/webhook"]
    assert text.count(" so: ") == text.count(" fix: ") == len(failed)
    assert "Grant list and watch on csinodes.storage.k8s.io" in text
    assert "s3cr3t" not in text


@pytest.mark.control_plane
async def test_the_lease_the_watch_verb_and_the_metrics(plane, relay):
    async def look(lease):
        checks, _ = await check_cluster(relay.kubeconfig, None, Config(scheduler=SchedulerConfig(lease=lease)))
        return {check.check: check.status for check in checks}

    spec = {"holderIdentity": "gone", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"}
    plane.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "old"}, "spec": spec})
    if not plane.find(manifests.TAS_CRD):
        plane.install_tas_crd()
    plane.create(manifests.tas_policy("calm", "noise"))
    values = {"items": [{"describedObject": {"name": "n1"}, "value": "1"}]}
    relay.answers["/apis/custom.metrics.k8s.io/v1beta2/nodes/*/noise"] = lambda _: web.json_response(values)
    relay.answers["/api/v1/nodes"] = lambda request: web.Response(status=403) if "watch" in request.query else None
    stale = await look("default/old")
    assert (stale["lease"], stale["access/Node"], stale["metric/noise"]) == ("failed", "failed", "ok")
    assert (await look("default/none"))["lease"] == "warning"


async def test_send_test_reaches_a_webhook(tmp_path):
    received = []

    async def take(request):
        received.append(await request.json())
        return web.Response()

    app = web.Application()
    app.router.add_post("/", take)
    async with TestServer(app, host="127.0.0.1") as server:
        flags = ("--send-test", "--webhook", server.make_url("/"), "--store", tmp_path)
        checks = by_name(await asyncio.to_thread(schedaudit_json, "doctor", *flags))
    assert checks["sink/webhook"]["status"] == "ok"
    assert [(message["status"], message["findings"][0]["kind"]) for message in received] == [("firing", "test")]


def test_with_nothing_to_check(tmp_path):
    checks = by_name(schedaudit_json("doctor", "--store", tmp_path, status=1))
    assert "no kubeconfig" in checks["credentials"]["detail"]
    assert "needs a sink" in schedaudit("doctor", "--send-test", status=2).stderr


@pytest.mark.parametrize(
    ("version", "status"),
    [("v1.17.9", "failed"), ("v1.30.4-eks-a737599", "ok"), ("v1.99.0", "warning"), (None, "warning")],
)
def test_versions(version, status):
    assert check_version(version).status == status


def test_a_store_of_another_cluster_or_version_or_with_a_lost_file(tmp_path):
    with ClusterWriter.open(tmp_path, "default") as writer:
        writer.pin("uid-1")
        writer.append([Event(1, LIST_END, "Pod")])
        writer.commit()
    assert check_store(tmp_path, "default", "uid-1").status != "failed"
    assert "another cluster" in check_store(tmp_path, "default", "uid-2").detail
    folder = tmp_path / "clusters" / "default"
    next(folder.glob("*.parquet")).unlink()
    assert "missing" in check_store(tmp_path, "default", None).detail
    (folder / "manifest.json").write_text(json.dumps({"format": 99}))
    assert "newer" in check_store(tmp_path, "default", None).detail
