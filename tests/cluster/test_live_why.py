"""`why` and `what-if` with no history, against a real control plane."""

import asyncio
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
from aiohttp import web

from pipeline.lab.manifests import manifest
from tests.support import manifests
from tests.support.command import COMMAND, environment, schedaudit, schedaudit_json

pytestmark = pytest.mark.control_plane

RBAC = "rbac.authorization.k8s.io"
SECRET = "hunter2-in-a-message"


def owned_by(kind, name, pod):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def in_namespace(kubeconfig, namespace):
    config = json.loads(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    kubeconfig.write_text(json.dumps(config))
    return kubeconfig


@pytest.fixture(scope="module", autouse=True)
def scene(plane):
    """The one node is nearly full. Pods wait for room in `shop`, and for a claim in `data`."""
    plane.add_node("n1")
    for name in ("shop", "data", "other"):
        plane.create(manifests.namespace(name))
    hog = manifests.pod("hog", namespace="other", requests={"cpu": "3"})
    plane.wait_bound(plane.create(owned_by("StatefulSet", "hog", hog)))
    plane.patch(hog, {"status": {"phase": "Running"}}, "status")
    for name in ("web-0", "web-1"):
        pod = manifests.pod(name, namespace="shop", requests={"cpu": "2"})
        plane.wait_rejected(plane.create(owned_by("StatefulSet", "web", pod)))


@pytest.fixture
def claimant(plane):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]
    plane.wait_rejected(pod := plane.create(manifests.pod("db", namespace="data", volumes=volumes)))
    yield
    plane.delete(pod)


@pytest.fixture
def admin(plane, tmp_path):
    return in_namespace(plane.write_kubeconfig(tmp_path / "admin"), "shop")


@pytest.fixture(scope="module")
def developer(plane):
    """The kubeconfig of an account that may read the namespace `shop`, and nothing else."""
    plane.create(manifest("v1", "ServiceAccount", "developer", "shop"))
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]
    plane.create(manifest(f"{RBAC}/v1", "Role", "reader", "shop", rules=rules))
    subjects = [{"kind": "ServiceAccount", "name": "developer", "namespace": "shop"}]
    role = {"apiGroup": RBAC, "kind": "Role", "name": "reader"}
    plane.create(manifest(f"{RBAC}/v1", "RoleBinding", "reader", "shop", subjects=subjects, roleRef=role))
    user = {"token": plane.service_account_token("shop", "developer")}
    return in_namespace(plane.write_kubeconfig(plane.folder / "developer", user), "shop")


def test_with_no_store_it_reads_the_cluster_and_writes_nothing(admin, tmp_path):
    (folder := tmp_path / "empty").mkdir()
    env = {"KUBECONFIG": str(admin), "HOME": str(folder), "TMPDIR": str(folder), "PYTHONPROFILEIMPORTTIME": "1"}
    done = schedaudit("why", "web-0", env=env, cwd=folder)
    assert done.stdout.startswith("shop/web-0 fits no node: it needs 2 cpu")
    assert "other/hog" in done.stdout
    assert "Context: test." in done.stdout
    assert list(folder.iterdir()) == []
    assert "pipeline.store" not in done.stderr
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())


@pytest.mark.parametrize("name", ["sts/web", "shop/web", "StatefulSet/shop/web"])
def test_a_workload_is_found_by_each_form_of_its_name(admin, name):
    answers = [each for each in schedaudit_json("why", name, "--kubeconfig", admin) if each["pod"]]
    assert [(each["pod"], each["verdict"], each["outlook"], each["context"]) for each in answers] == [
        ("shop/web-0", "no-fit", "stuck", "test"),
        ("shop/web-1", "no-fit", "stuck", "test"),
    ]


def test_with_no_name_each_workload_that_is_short_gets_a_line(admin, claimant):
    def lines(*flags):
        return schedaudit("why", "--kubeconfig", admin, *flags, env={"COLUMNS": "2000"}).stdout.splitlines()

    web, _, last = lines()
    assert web.startswith("[stuck")
    assert "StatefulSet/shop/web: shop/web-0 fits no node" in web
    assert last.startswith("Context: test.")
    assert [line for line in lines("-A") if "data/db" in line and "absent" in line]
    (none,) = lines("-n", "default")
    assert none.startswith("No workload in the namespace default of context test is short of running pods.")


def test_all_is_every_unbound_pod(admin, claimant):
    answers = schedaudit_json("why", "--all", "--kubeconfig", admin)
    assert {each["pod"]: each["verdict"] for each in answers} == dict.fromkeys(
        ("data/db", "shop/web-0", "shop/web-1"), "no-fit"
    )


def test_what_if_reads_the_cluster_too(admin):
    outcome = schedaudit_json("what-if", "--add", "n1", "--kubeconfig", admin)
    assert ([each["pod"] for each in outcome["placed"]], outcome["context"]) == (["shop/web-0", "shop/web-1"], "test")
    drained = schedaudit("what-if", "--drain", "n1", "--fail-on-stranded", "--kubeconfig", admin, status=1).stdout
    assert "other/hog" in drained
    assert "Context: test." in drained


@pytest.mark.parametrize("question", [["web-0"], ["sts/web"], [], ["-A"]])
def test_a_role_for_one_namespace_gets_the_schedulers_message(developer, question):
    done = schedaudit("why", *question, "--kubeconfig", developer, "-o", "json")
    answer = next(each for each in json.loads(done.stdout) if each["pod"])
    assert (answer["pod"], answer["verdict"], answer["remedies"]) == ("shop/web-0", "unknown", [])
    assert "Insufficient cpu" in answer["diagnosis"]
    assert "files" not in answer["diagnosis"]
    assert "(forbidden): Node, Pod" in done.stderr


@pytest.fixture
def in_shop(plane):
    """Creates objects in `shop`, and deletes them afterwards."""
    made = []

    def create(built):
        made.append(plane.create(built))
        return made[-1]

    yield create
    for built in reversed(made):
        plane.delete(built)


def test_a_role_for_one_namespace_gets_what_its_own_claim_tells(plane, developer, in_shop):
    spec = {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = in_shop(manifest("v1", "PersistentVolumeClaim", "data", "shop", spec=spec))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    plane.wait_rejected(in_shop(manifests.pod("db", namespace="shop", volumes=volumes)))
    (answer,) = schedaudit_json("why", "db", "--kubeconfig", developer)
    assert answer["outlook"] == "unknown"
    assert "shop/data is not bound, and asks for the StorageClass fast" in answer["diagnosis"]

    about = {"kind": claim["kind"], "namespace": "shop", "name": "data", "uid": claim["metadata"]["uid"]}
    said = {"type": "Warning", "reason": "ProvisioningFailed", "message": "the pool is full"}
    in_shop(manifest("v1", "Event", "data.1", "shop", involvedObject=about, **said))
    (answer,) = schedaudit_json("why", "db", "--kubeconfig", developer)
    assert answer["outlook"] == "stuck"
    assert "the pool is full" in answer["diagnosis"]


def test_a_role_that_sees_no_node_is_not_told_that_none_fits(developer, in_shop):
    in_shop(manifests.pod("held", namespace="shop", schedulingGates=[{"name": "example.com/check"}]))
    (answer,) = schedaudit_json("why", "held", "--kubeconfig", developer)
    assert answer["diagnosis"].endswith("example.com/check removes it.")


@pytest.mark.parametrize(
    ("account", "arguments", "cause"),
    [
        ("admin", ["why", "nobody"], "context test has no pod or workload shop/nobody"),
        ("admin", ["why", "-n", "shpo"], "has no namespace shpo"),
        ("admin", ["why", "-n", "../nodes"], "no namespace can have the name"),
        ("developer", ["why", "other/hog"], "pods is forbidden"),
        ("developer", ["why", "-n", "other"], 'cannot list resource "pods" in API group "" in the namespace "other"'),
        ("developer", ["what-if", "--drain", "n1"], 'cannot list resource "pods" in API group "" at the cluster scope'),
    ],
)
def test_what_cannot_be_answered_is_an_error(request, account, arguments, cause):
    done = schedaudit(*arguments, "--kubeconfig", request.getfixturevalue(account), status=2)
    assert cause in done.stderr.splitlines()[-1]


def test_a_wrong_token_is_an_error(plane, tmp_path):
    kubeconfig = plane.write_kubeconfig(tmp_path / "wrong", {"token": "wrong"})
    (line,) = schedaudit("why", "--kubeconfig", kubeconfig, status=2).stderr.splitlines()
    assert "refuses the credentials of context test" in line


async def ask(relay, *arguments, command="why", **options):
    return await asyncio.to_thread(schedaudit, command, *arguments, "--kubeconfig", relay.kubeconfig, **options)


async def test_it_lists_only_what_the_question_needs(relay):
    await ask(relay, "web-0", "-n", "shop")
    paths = {seen.path for seen in relay.requests}
    assert {"/api/v1/pods", "/apis/apps/v1/daemonsets", "/api/v1/namespaces/shop/events"} <= paths
    assert paths.isdisjoint({"/api/v1/events", "/apis/apps/v1/replicasets", "/api/v1/persistentvolumes"})
    assert not any("kueue" in seen.path or "watch" in seen.query for seen in relay.requests)


async def test_a_kind_that_fails_is_blind_and_not_empty(relay, claimant):
    relay.answers["/api/v1/persistentvolumeclaims"] = lambda _: web.Response(status=500)
    done = await ask(relay, "data/db", "-o", "json")
    assert json.loads(done.stdout)[0]["verdict"] == "unknown"
    assert "(refused): PersistentVolumeClaim" in done.stderr


async def test_what_if_says_what_it_may_not_list(relay):
    relay.answers["/apis/policy/v1/poddisruptionbudgets"] = lambda _: web.Response(status=403)
    assert "Disruption budgets cannot be seen" in (await ask(relay, "--drain", "n1", command="what-if")).stdout
    relay.answers["/api/v1/nodes"] = lambda _: web.Response(status=403)
    done = await ask(relay, "--drain", "n1", command="what-if", status=2)
    assert "what-if needs every node and pod" in done.stderr


async def test_a_throttled_list_is_asked_for_again(relay):
    refusals = [web.Response(status=429)]
    relay.answers["/api/v1/nodes"] = lambda _: refusals.pop() if refusals else None
    done = await ask(relay, "shop/web-0")
    assert (refusals, done.stderr) == ([], "")
    assert "fits none of 1 node" in done.stdout


def listed(*pods, **metadata):
    return web.json_response({"metadata": {"resourceVersion": "1", **metadata}, "items": pods})


async def test_what_is_read_is_redacted(relay):
    pod = manifests.pod("leaky")
    pod["status"] = {"conditions": [{"type": "PodScheduled", "status": "False", "message": f"password: {SECRET}"}]}
    relay.answers["/api/v1/pods"] = lambda _: listed(pod)
    shown = (await ask(relay, "leaky", "-o", "json")).stdout
    assert "password" in shown
    assert SECRET not in shown


async def test_a_long_list_shows_progress_only_on_a_terminal(relay):
    first_page = {"continue": "more", "remainingItemCount": 1}
    relay.answers["/api/v1/pods"] = lambda request: (
        listed(manifests.pod("b")) if "continue" in request.query else listed(manifests.pod("a"), **first_page)
    )
    assert (await ask(relay, "b")).stderr == ""
    screen, terminal = pty.openpty()
    command = [*COMMAND, "why", "b", "--kubeconfig", relay.kubeconfig]
    options = {"stdout": subprocess.DEVNULL, "stderr": terminal, "env": environment(TERM="xterm"), "check": True}
    await asyncio.to_thread(subprocess.run, command, **options)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as output, suppress(OSError):
        while chunk := output.read(4096):
            shown += chunk
    assert b"Listing pods" in shown
