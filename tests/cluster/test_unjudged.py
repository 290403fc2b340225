"""`doctor` on pending pods, the role of the first release, and the OpenAPI of a real server."""

import asyncio

import pytest

from pipeline.doctor.cluster import check_cluster
from pipeline.doctor.pods import check_live_pods, check_pods
from pipeline.sources.cluster import ClusterSource
from streams.registry import REQUIRED_KINDS, WATCHED_KINDS
from streams.settings import Config, Extender, SchedulerConfig
from tests.support import manifests
from tests.support.builders import claim, node, pod, volume
from tests.support.openapi import unclassed_fields
from tests.support.scenario import Scenario


def test_each_class_of_unjudged_pods_has_its_cure():
    batch = [pod(name).spec(schedulerName="batch") for name in ("b1", "b2")]
    play = Scenario(node("a"), volume("v"), claim("data", "v"), *batch, pod("new").spec(podNetwork="Isolated")).cut(
        "CSINode"
    )
    play.reject(pod("big").requests(cpu=9)).reject(pod("odd"), "1 node(s) displeased a plugin")
    play.reject(pod("db").claims("data"), "1 node(s) exceed max volume count").wait(10)
    summary, *classes = check_pods(play.processor)
    assert (summary.status, summary.detail) == ("warning", "5 of 6 pending pods cannot be judged")
    expected = {
        "unjudged/blind": ("CSINode", "Grant list and watch"),
        "unjudged/other-scheduler": ("2 pods (default/b1, default/b2)", "--scheduler-name"),
        "unjudged/unexplained-rejection": ("displeased", "--scheduler-config"),
        "unjudged/unmodelled": ("spec.podNetwork", "upgrade schedaudit"),
    }
    assert [check.check for check in classes] == list(expected)
    for check, (cause, cure) in zip(classes, expected.values(), strict=True):
        assert cause in check.detail
        assert cure in check.fix


def test_an_extender_is_said_to_have_no_cure():
    play = Scenario(node("a"), scheduler=SchedulerConfig(extenders=(Extender(filters=True),)))
    play.reject(pod("small").requests(cpu=1))
    assert check_pods(play.processor)[1].fix.startswith("Nothing")


@pytest.mark.control_plane
async def test_the_role_of_the_first_release_is_ready_and_quiet(plane, account):
    optional = [kind for kind in WATCHED_KINDS.values() if kind.name not in REQUIRED_KINDS]
    kubeconfig = account(but=[kind.plural for kind in optional if not kind.part_of])
    async with asyncio.timeout(120), ClusterSource(kubeconfig, None, Config()) as source:
        while not source.ready or source.gaps:  # the role takes a moment to be in force
            await source.take()
        assert {kind.name for kind in optional} == {*source.blind, *source.unserved} - {"TASPolicy"}
    checks, _ = await check_cluster(kubeconfig, None, Config())
    assert {check.status for check in checks} == {"ok", "skipped"}

    plane.create(manifests.pod("foreign", schedulerName="batch"))
    found = await check_live_pods(kubeconfig, None, Config())
    assert [check.check for check in found] == ["pending-pods", "unjudged/other-scheduler"]


@pytest.mark.control_plane
def test_every_field_of_a_real_pod_is_classed(plane):
    document = plane.request("GET", "/openapi/v2")
    assert unclassed_fields(document) == {}
    document["definitions"]["io.k8s.api.core.v1.Probe"]["properties"]["mood"] = {"description": "New."}
    assert unclassed_fields(document)["spec.containers.livenessProbe.mood"] == "New."
