"""Reproducers are small, safe to be handed, and give the miss on a real scheduler."""

import gzip
import json
import os
import re
import subprocess

import pytest
import yaml

from pipeline.export.anonymize import anonymized
from pipeline.export.incident import extract
from pipeline.export.reproducer import write_reproducer
from pipeline.export.reproducer.manifests import manifest, priority_class
from pipeline.export.reproducer.procedure import Procedure
from pipeline.export.reproducer.scenario import KINDS, Key, Scenario, Step
from pipeline.store.read.history import History
from streams.api.fields import project
from streams.api.pod import read_pod
from streams.registry import WATCHED_KINDS
from tests.support import devices, manifests
from tests.support.command import ROOT, schedaudit, schedaudit_json
from tests.support.control_plane import ControlPlane, collection_path
from tests.support.history import Story, node, pod
from tests.support.running import SEES_ALL, Running

HARD = "requiredDuringSchedulingIgnoredDuringExecution"


def miss_of(history):
    return history.findings(kinds=["requeue-miss"])[0]


def objects_in(folder):
    written = (yaml.safe_load(path.read_text()) for path in sorted(folder.glob("*.yaml")))
    return [f"{each['kind']}/{each['metadata']['name']}" for each in written]


def play_on(plane, folder, *arguments):
    env = {"PATH": f"{plane.bin}:{os.defpath}", "KUBECONFIG": str(plane.kubeconfig), "HOME": str(plane.folder)}
    return subprocess.run([folder / "reproduce.sh", *arguments], env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def busy(recorded, tmp_path_factory):
    history, folder = recorded("busy-cluster-one-miss", ("watch.jsonl.gz",)), tmp_path_factory.mktemp("a, b") / "new"
    schedaudit("export", miss_of(history).id, "--store", history.store, "--reproducer", folder)
    return folder


@pytest.fixture(scope="module")
def bare_plane():
    with ControlPlane(scheduler=False) as plane:
        yield plane


def test_a_busy_cluster_comes_down_to_three_objects(busy):
    assert objects_in(busy) == ["Node/n1", "Pod/guard", "Pod/web"]
    assert "THROWAWAY" in (busy / "reproduce.sh").read_text()
    assert "kubernetes/kubernetes#134393" in (busy / "REPORT.md").read_text()


@pytest.mark.control_plane
def test_the_script_gets_the_miss_again_from_a_real_scheduler(busy, tmp_path):
    store = tmp_path / "store"
    with (
        ControlPlane() as plane,
        Running("run", "--kubeconfig", plane.kubeconfig, "--store", store, "-o", "json") as watcher,
    ):
        watcher.says(SEES_ALL)
        for arguments in ([], ["test"], ["--context", ""], ["--context", "unknown"]):  # "test" is the current context
            assert play_on(plane, busy, *arguments).returncode == 2
        assert plane.get("/api/v1/nodes")["items"] == []

        done = play_on(plane, busy, "--context", "test")
        assert done.returncode == 0, done.stdout + done.stderr
        assert "== REPRODUCED" in done.stdout
        miss = watcher.until(lambda: watcher.lines)[0]
        assert (miss["kind"], miss["pod"], miss["cause"]) == ("requeue-miss", "default/web", "Pod/default/guard")
        schedaudit("export", miss["id"], "--store", store, "-f", tmp_path / "incident")  # while it is being written
        (audited,) = schedaudit_json("audit", tmp_path / "incident", "--store", tmp_path / "empty")
        assert (audited["id"], audited["detected_at"]) == (miss["id"], miss["detected_at"])

        again = play_on(plane, busy, "--context", "test")
        assert (again.returncode, again.stdout) == (2, "")
        assert "has nodes" in again.stderr


@pytest.mark.parametrize(
    ("name", "objects", "last_step"),
    [
        ("miss-namespace-labelled", "Namespace Node Pod Pod", "Change Namespace shop"),
        ("miss-node-joins-not-ready", "Node Pod Node", "Change Node gpu-1"),
        ("miss-nominee-deleted", "Node Pod PriorityClass Pod Pod", "Delete Pod default/urgent"),
        ("miss-replica-terminating", "Node Node Pod Pod", "Let Pod default/web-1 begin to terminate"),
        (
            "miss-stray-device-slice-deleted",
            "Node DeviceClass ResourceSlice ResourceSlice ResourceClaim Pod",
            "Delete ResourceSlice stray",
        ),
        ("miss-taint-removed-after-precheck", "Node Pod Pod Node", "Change Node n2"),
        ("miss-zone-removed", "Node Node Pod Pod", "Delete Node n2"),
    ],
)
def test_keeps_what_the_miss_needs_and_ends_on_its_cause(name, objects, last_step, recorded, tmp_path):
    history = recorded(name)
    incident = extract(history, miss_of(history))
    assert write_reproducer(tmp_path / "plain", incident).actions[-1].words == last_step
    write_reproducer(tmp_path / "anonymous", anonymized(incident))
    for folder in tmp_path.iterdir():
        assert [each.partition("/")[0] for each in objects_in(folder)] == objects.split()
    text = "".join(path.name + path.read_text() for path in (tmp_path / "anonymous").iterdir())
    assert not re.findall(r"\b(n1|n2|gpu|shop|urgent|victim|web|db|trainer|maintenance)\b", text)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("miss-before-recording-began", "the change that made the pod fit was not seen"),
        ("miss-metric-recovered", "its cause is Metric/temperature"),
        ("scheduler-down", "only a requeue-miss can be played again"),
    ],
)
def test_refuses_what_cannot_be_played(name, cause, recorded, tmp_path):
    history = recorded(name)
    arguments = ("export", history.findings()[0].id, "--store", history.store, "-f", tmp_path / "file")
    (line,) = schedaudit(*arguments, "--reproducer", tmp_path / "new", status=2).stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_leaves_a_folder_that_has_files_alone(recorded, tmp_path):
    history = recorded("miss-zone-removed")
    (tmp_path / "REPORT.md").write_text("mine")
    done = schedaudit("export", miss_of(history).id, "--store", history.store, "--reproducer", tmp_path, status=2)
    assert "a new or an empty folder" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_clusters_text_stays_text(tmp_path):
    odd = "it's $(touch ran) `touch ran` {0} \"\n```\n<b>\x1b[2J"
    taints = [{"key": "busy", "effect": "NoSchedule"}, {"key": "other", "value": odd, "effect": "NoSchedule"}]
    tolerant = {"tolerations": [{"key": "other", "operator": "Exists"}]}
    story = Story(node(f"../{odd}".replace("/", ""), taints=taints)).tick_until(5).add(pod(odd, **tolerant))
    story.modify(pod(odd, rejected=f"0/1 nodes are available: 1 node(s) had untolerated taint. {odd}", **tolerant))
    story.tick_until(10).modify(node(f"..{odd}", taints=taints[1:])).tick_until(40)
    history, folder = History(story.write(tmp_path / "store")), tmp_path / "reproducer"
    write_reproducer(folder, extract(history, miss_of(history)))

    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in folder.iterdir())
    report = (folder / "REPORT.md").read_text()
    assert "\x1b" not in report
    assert all(line.startswith("    ") for line in report.splitlines() if re.search(r"\(touch|```|<b>", line))

    # These stand in for kubectl, which only notes what it is given, and for the passing of time.
    programs = tmp_path / "bin"
    programs.mkdir()
    notes = 'printf "%s\\n" "$@" >>arguments; case "$*" in *Unschedulable*) echo rejected;; esac'
    for name, text in {"kubectl": notes, "sleep": "", "date": "echo >>seconds; wc -l <seconds"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    command = [folder / "reproduce.sh", "--context", "x"]
    done = subprocess.run(
        command, env={"PATH": f"{programs}:{os.defpath}"}, cwd=tmp_path, capture_output=True, text=True
    )
    assert "$(touch ran)" in done.stdout
    assert "\x1b" not in done.stdout
    assert not list(tmp_path.rglob("ran"))
    patches = [json.loads(line) for line in (tmp_path / "arguments").read_text().splitlines() if line.startswith("{")]
    assert patches == [{"spec": {"taints": taints}}, {"spec": {"taints": taints[1:]}}]


def as_staged(stored):
    return project(stored, WATCHED_KINDS[stored["kind"]].schema, lambda _, text: text)


def scheduling_of(stored):
    read = read_pod(f"{stored['metadata']['namespace']}/pod", "", json.dumps(stored).encode())
    return read.spec.affinity, read.spec.anti_affinity, read.spec.node_affinity, read.spec.priority, read.claims


@pytest.mark.control_plane
def test_a_real_api_server_takes_the_manifests_of_a_random_cluster(bare_plane):
    cluster = json.loads(gzip.decompress((ROOT / "tests/fit_answers/v1.34.3-1/cluster.json.gz").read_bytes()))
    objects = sorted(
        (each for each in cluster["items"] if each["kind"] in KINDS), key=lambda each: KINDS.index(each["kind"])
    )
    for stored in objects:
        kind, staged = stored["kind"], as_staged(stored)
        written = manifest(kind, staged, (1, 34))
        needed = written if kind == "Namespace" else priority_class(staged) if kind == "Pod" else None
        if needed and not bare_plane.find(needed):
            bare_plane.create(needed)
        if kind != "Namespace":
            created = bare_plane.request(
                "POST", f"{collection_path(written)}?dryRun=All&fieldValidation=Strict", written
            )
            assert kind != "Pod" or scheduling_of(created) == scheduling_of(stored)
    assert len(objects) > 300


@pytest.mark.control_plane
@pytest.mark.parametrize(
    "labels", [{"tenant": "a", "late": "x"}, {"tenant": "b"}, {}], ids=["added", "changed", "gone"]
)
def test_label_keys_are_unmerged_so_that_the_selector_comes_out_the_same(labels, bare_plane):
    term = {"labelSelector": {}, "topologyKey": "zone", "matchLabelKeys": ["tenant", "late"]}
    other = {"labelSelector": {}, "topologyKey": "zone", "mismatchLabelKeys": ["tenant"]}
    affinity = {"podAffinity": {HARD: [term]}, "podAntiAffinity": {HARD: [other]}}
    spread = [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    path = "/api/v1/namespaces/default/pods?dryRun=All"
    template = manifests.pod("keys", {"tenant": "a"}, affinity=affinity, topologySpreadConstraints=spread)
    stored = bare_plane.request("POST", path, template)
    stored["metadata"]["labels"] = labels
    again = bare_plane.request("POST", path, manifest("Pod", as_staged(stored), (1, 34)))
    assert again["spec"]["affinity"]["podAffinity"][HARD][0]["labelSelector"]["matchExpressions"]
    assert scheduling_of(again) == scheduling_of(stored)


@pytest.mark.control_plane
def test_a_real_api_server_takes_every_sort_of_step(bare_plane):
    def staged(written, **fields):
        written["metadata"].setdefault("uid", "1")
        return as_staged(written | fields)

    host, web, job = Key("Node", "host"), Key("Pod", "default/web"), Key("Pod", "default/job")
    tolerations = [{"key": "busy", "operator": "Exists"}]
    stages = [
        (host, staged(manifests.node("host", {"pool": "a"}))),
        (web, staged(manifests.pod("web", {"app": "a"}, requests={"cpu": "2"}))),
        (job, staged(manifests.pod("job", nodeName="host"))),
        (host, staged(manifests.node("host", cpu=8), spec={"unschedulable": True})),
        (job, staged(manifests.pod("job", nodeName="host"), status={"phase": "Succeeded"})),
        (web, staged(manifests.pod("web", requests={"cpu": "2"}, tolerations=tolerations))),
        (web, staged(manifests.pod("web", requests={"cpu": "2"}, tolerations=tolerations, nodeName="host"))),
        (web, staged(manifests.pod("web", requests={"cpu": "1"}, tolerations=tolerations, nodeName="host"))),
    ]
    procedure = Procedure(Scenario(job, "", "", "1.34", dict(stages[:3]), [Step(*stage, 0) for stage in stages[3:]]))
    for name, written in procedure.manifests.items():
        (bare_plane.folder / name).write_text(json.dumps(written))
    commands = [command for action in procedure.actions for command in action.commands if command.startswith("k ")]
    script = "\n".join(['k() { "$0" --kubeconfig=kubeconfig --cache-dir=. "$@"; }', *commands])
    done = subprocess.run(["sh", "-ec", script, bare_plane.bin / "kubectl"], cwd=bare_plane.folder, capture_output=True)
    assert done.returncode == 0, done.stderr

    made = bare_plane.get("/api/v1/nodes/host")
    assert (made["spec"]["unschedulable"], made["status"]["allocatable"]["cpu"]) == (True, "8")
    assert "pool" not in made["metadata"]["labels"]
    made = bare_plane.get("/api/v1/namespaces/default/pods/web")
    assert (made["spec"]["nodeName"], made["spec"]["containers"][0]["resources"]) == (
        "host",
        {"requests": {"cpu": "1"}},
    )
    assert tolerations[0] in made["spec"]["tolerations"]
    assert "labels" not in made["metadata"]
    assert bare_plane.get("/api/v1/namespaces/default/pods/job")["status"]["phase"] == "Succeeded"


@pytest.mark.control_plane
def test_a_real_api_server_lets_a_claim_be_allocated_and_released(bare_plane):
    free = devices.device_claim("held")
    held, key = devices.allocated(free, "host", to="user"), Key("ResourceClaim", "default/held")
    user = Key("Pod", "default/user")
    objects = {key: as_staged(held), user: as_staged(manifests.pod("user", nodeName="host"))}
    procedure = Procedure(Scenario(user, "", "", "1.34", objects, [Step(key, as_staged(free), 0)]))
    written = next(iter(procedure.manifests.values()))
    bare_plane.create(written)
    patches = [each for action in procedure.actions for each in action.operations if each.verb == "patch"]
    statuses = [bare_plane.patch(written, each.patch, each.subresource)["status"] for each in patches]
    assert [sorted(status) for status in statuses] == [["allocation", "reservedFor"], []]
