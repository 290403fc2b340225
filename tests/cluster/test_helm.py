"""The chart, installed by real Helm into a real API server, and held against the kustomize bases."""

import base64
import json
import shutil
import subprocess
import tomllib
import urllib.error
import urllib.request

import pytest
import yaml

from tests.support.command import ROOT, TOOLS, free_port, missing
from tests.support.running import SEES_ALL, Running

pytestmark = pytest.mark.control_plane

CHART = ROOT / "deploy/helm/schedaudit"
WATCHER = ("--set", "mode=watcher,watcher.kafka=kafka:9092,cluster=prod-eu")
MONITORING = ("--set", "serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true")


@pytest.fixture(scope="module")
def helm(plane, tmp_path_factory):
    program = shutil.which("helm") or shutil.which("helm", path=TOOLS / "helm/bin")
    if program is None:
        missing("install Helm")
    home = tmp_path_factory.mktemp("helm")

    def run(*arguments, status=0):
        done = subprocess.run(
            [program, *map(str, arguments), "--kubeconfig", plane.kubeconfig],
            env={"HOME": str(home)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def installed(plane, helm):
    """Into a namespace that refuses a pod template below the restricted standard."""
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "audit", "labels": labels}})
    done = helm("install", "prod", CHART, "-n", "audit", "--set", "cluster=prod-eu,serve.externalUrl=https://s.example")
    assert "PodSecurity" not in done.stderr
    return plane.get("/apis/apps/v1/namespaces/audit/statefulsets/prod-schedaudit")["spec"]["template"]["spec"]


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def token_of(plane):
    return base64.b64decode(
        plane.get("/api/v1/namespaces/audit/secrets/prod-schedaudit-token")["data"]["token"]
    ).decode()


def start(container, port, **env):
    """Runs the container's command outside a container, and on loopback."""
    listen = f"--listen=0.0.0.0:{container['ports'][0]['containerPort']}"
    assert listen in container["args"]
    return Running(*(f"--listen=127.0.0.1:{port}" if each == listen else each for each in container["args"]), env=env)


def page(port, token):
    headers = {"Authorization": f"Bearer {token}", "Host": "prod-schedaudit-pages.audit.svc"}
    try:
        with urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/pods", headers=headers)) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None, ""


def test_run_and_serve_work_together_whichever_starts_first(plane, installed, tmp_path):
    run, serve = installed["containers"]
    account = {"token": plane.service_account_token("audit", installed["serviceAccountName"])}
    kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", account)
    settings = plane.get("/api/v1/namespaces/audit/configmaps/prod-schedaudit")["data"]
    store, port = str(tmp_path / "store"), free_port()
    with start(serve, port, SCHEDAUDIT_STORE=store, SCHEDAUDIT_TOKEN=token_of(plane)) as serving:
        serving.says("Waiting for the store")
        with start(run, free_port(), **settings, KUBECONFIG=str(kubeconfig), SCHEDAUDIT_STORE=store) as running:
            running.says(SEES_ALL)
            serving.until(lambda: "prod-eu" in page(port, token_of(plane))[1])
            assert page(port, "another-token-than-that")[0] == 401
    assert "forbidden" not in running.stderr


def test_an_upgrade_keeps_the_token_and_adds_the_monitoring(plane, helm, installed):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "versions": [version]}
        definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        metadata = {"name": f"{plural}.monitoring.coreos.com"}
        plane.create(definition | {"metadata": metadata, "spec": spec | {"names": {"kind": kind, "plural": plural}}})
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    token = token_of(plane)
    helm("upgrade", "prod", CHART, "-n", "audit", "--reuse-values", *MONITORING, "--set", "schedulerConfig=kind: x")
    assert token_of(plane) == token
    rule = plane.get("/apis/monitoring.coreos.com/v1/namespaces/audit/prometheusrules/prod-schedaudit")
    assert rule["spec"] == yaml.safe_load((ROOT / "deploy/monitoring/rules.yaml").read_text())
    dashboard = plane.get("/api/v1/namespaces/audit/configmaps/prod-schedaudit-dashboard")["data"]["schedaudit.json"]
    assert json.loads(dashboard) == json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
    monitor = plane.get("/apis/monitoring.coreos.com/v1/namespaces/audit/servicemonitors/prod-schedaudit")["spec"]
    service = plane.get("/api/v1/namespaces/audit/services/prod-schedaudit")
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()


def test_settings_reach_the_pod_through_a_secret_and_nothing_else(plane, helm):
    settings = {"SCHEDAUDIT_SLACK": "https://slack.example/s3cret", "SCHEDAUDIT_KAFKA_PASSWORD": "s3cret: 'x'"}
    values = ("--set-json", f"settings={json.dumps(settings)}")
    assert "s3cret" not in helm("template", CHART, *values).stdout
    helm("install", "secret", CHART, *values)
    template = plane.get("/apis/apps/v1/namespaces/default/statefulsets/secret-schedaudit")["spec"]["template"]
    name = template["spec"]["containers"][0]["envFrom"][1]["secretRef"]["name"]
    stored = plane.get(f"/api/v1/namespaces/default/secrets/{name}")["data"]
    assert {key: base64.b64decode(value).decode() for key, value in stored.items()} == settings

    helm("upgrade", "secret", CHART, "--reuse-values", "--set", "settings.SCHEDAUDIT_KAFKA_PASSWORD=rotated")
    rotated = plane.get("/apis/apps/v1/namespaces/default/statefulsets/secret-schedaudit")["spec"]["template"]
    assert rotated["metadata"]["annotations"] != template["metadata"]["annotations"]
    helm("uninstall", "secret")


@pytest.mark.parametrize("user", [None, 1000680000])
def test_the_user_id_can_be_chosen_or_left_to_openshift(helm, user):
    rendered = by_name(helm("template", "schedaudit", CHART, "--set-json", f"userId={json.dumps(user)}").stdout)
    context = rendered["StatefulSet", "schedaudit"]["spec"]["template"]["spec"]["securityContext"]
    assert [context.get(field) for field in ("runAsUser", "runAsGroup", "fsGroup")] == [user] * 3
    assert context["runAsNonRoot"] is True


def test_a_watcher_needs_its_brokers_and_its_name(plane, helm):
    assert "needs watcher.kafka" in helm("template", CHART, "--set", "mode=watcher,cluster=a", status=1).stderr
    assert "needs cluster" in helm("template", CHART, "--set", "mode=watcher,watcher.kafka=k:1", status=1).stderr
    helm("install", "fleet", CHART, *WATCHER)
    assert plane.get("/apis/apps/v1/namespaces/default/deployments/fleet-schedaudit-watcher")["spec"]["replicas"] == 1
    helm("uninstall", "fleet")


def without_helms_own(value):
    """Leaves out what only one of the two tools adds: Helm's labels and checksum, and kustomize's hash in a name."""
    if isinstance(value, list):
        return list(map(without_helms_own, value))
    if not isinstance(value, dict):
        return value
    own = {"app.kubernetes.io/instance", "annotations", "imagePullPolicy", "configMapRef"}
    return {key: without_helms_own(each) for key, each in value.items() if key not in own}


@pytest.mark.parametrize(("base", "values"), [("run", ("--set", "serve.enabled=false")), ("watcher", WATCHER)])
def test_the_chart_and_the_kustomize_base_agree(plane, helm, base, values):
    def contents(text):
        return {
            kind: without_helms_own({key: each for key, each in found.items() if key != "metadata"})
            for (kind, _), found in by_name(text).items()
            if kind != "Namespace"
        }

    chart = helm("template", "schedaudit", CHART, "-n", "schedaudit", *values).stdout
    from_chart = contents(chart)
    if base == "watcher":  # the base leaves the name to an overlay
        del from_chart["ConfigMap"]["data"]["SCHEDAUDIT_CLUSTER"]
    assert from_chart == contents(plane.kubectl("kustomize", ROOT / "deploy" / base).stdout)


def test_the_chart_has_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
