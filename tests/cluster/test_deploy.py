"""The kustomize bases, applied to a real API server."""

import json

import pytest

from pipeline.sources.cluster.resources import watched_resources
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from tests.support import manifests
from tests.support.broker import Broker
from tests.support.command import ROOT, free_port, schedaudit, schedaudit_json
from tests.support.fleet import need_broker
from tests.support.running import SEES_ALL, Running, http_get

pytestmark = pytest.mark.control_plane

ACCOUNT = "system:serviceaccount:schedaudit:schedaudit"
WORKLOADS = {"run": "statefulsets/schedaudit", "watcher": "deployments/schedaudit-watcher"}


@pytest.fixture(scope="module")
def kubeconfig(plane, tmp_path_factory):
    for base in WORKLOADS:
        applied = plane.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", ROOT / "deploy" / base)
        assert not applied.stderr
    plane.install_tas_crd()
    token = plane.service_account_token("schedaudit", "schedaudit")
    return plane.write_kubeconfig(tmp_path_factory.mktemp("account") / "kubeconfig", {"token": token})


def start(plane, base, kubeconfig, **overrides):
    """Runs a base's container command, with its settings and its account, but on loopback."""
    spec = plane.get(f"/apis/apps/v1/namespaces/schedaudit/{WORKLOADS[base]}")["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    settings = plane.get(f"/api/v1/namespaces/schedaudit/configmaps/{container['envFrom'][0]['configMapRef']['name']}")
    assert spec["serviceAccountName"] == "schedaudit"
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    (declared,), port = container["ports"], free_port()
    listen = f"--listen=0.0.0.0:{declared['containerPort']}"
    assert listen in container["args"]
    arguments = [f"--listen=127.0.0.1:{port}" if argument == listen else argument for argument in container["args"]]
    probes = [container[f"{name}Probe"]["httpGet"] for name in ("startup", "liveness", "readiness")]
    assert {probe["port"] for probe in probes} == {declared["name"]}
    running = Running(*arguments, env={**settings["data"], "KUBECONFIG": str(kubeconfig), **overrides})
    return running, lambda: all(http_get(port, probe["path"])[0] == 200 for probe in probes)


def test_the_single_process_sees_everything(plane, kubeconfig, tmp_path):
    running, probes_pass = start(plane, "run", kubeconfig, SCHEDAUDIT_STORE=str(tmp_path))
    with running:
        running.until(probes_pass)
        running.says(SEES_ALL)
        plane.create(manifests.tas_policy("cool", "heat"))
        running.says("cannot see Metric/heat (unserved")  # there is no adapter here, but the request is allowed
        assert running.stop() == 0
    assert "forbidden" not in running.stderr


@pytest.mark.broker
def test_the_watcher_streams_every_kind(plane, kubeconfig, tmp_path):
    need_broker()
    with Broker(tmp_path) as broker:
        unnamed, _ = start(plane, "watcher", kubeconfig, SCHEDAUDIT_KAFKA=broker.address)
        with unnamed:
            assert unnamed.process.wait(60) == 2
        overlay = {"SCHEDAUDIT_KAFKA": broker.address, "SCHEDAUDIT_CLUSTER": "prod"}
        running, probes_pass = start(plane, "watcher", kubeconfig, **overlay)
        with running:
            running.until(probes_pass)
            assert running.stop() == 0
        schedaudit("process", "--kafka", broker.address, "--store", tmp_path / "store", "--until-idle")
    query = "SELECT count(DISTINCT kind) AS kinds FROM events WHERE type = 'LIST_END'"
    assert schedaudit_json("sql", query, "--store", tmp_path / "store") == [{"kinds": len(WATCHED_KINDS)}]


def test_the_account_may_do_no_more_than_watching_needs(plane, kubeconfig):
    def allowed(verb, resource, group="", **more):
        attributes = {"verb": verb, "resource": resource, "group": group, **more}
        spec = {"user": ACCOUNT, "groups": ["system:authenticated"], "resourceAttributes": attributes}
        review = plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    assert allowed("watch", "pods")
    for verb in ("get", "list", "watch"):
        assert not allowed(verb, "secrets")
        assert not allowed(verb, "configmaps")
    assert not allowed("get", "pods", subresource="log")
    assert not allowed("list", "leases", "coordination.k8s.io")
    assert not allowed("get", "pods", "custom.metrics.k8s.io", name="web", subresource="heat")
    role = json.loads(plane.kubectl("get", "clusterrole", "schedaudit", "-o", "json").stdout)
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list", "watch"}
    granted = {(group, name) for rule in role["rules"] for group in rule["apiGroups"] for name in rule["resources"]}
    needed = {(resource.kind.group, resource.kind.plural) for resource in watched_resources(Config())}
    assert granted == needed | {("custom.metrics.k8s.io", "*")}
