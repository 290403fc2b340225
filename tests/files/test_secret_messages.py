"""Secrets are cut from messages, and what the scheduler, Kueue and the kubelet say stays whole."""

import json

import msgspec
import pytest

from pipeline.sources.cluster.failures import ApiFailure
from pipeline.sources.objects import object_event
from pipeline.sources.redact_text import without_secrets
from streams.registry import READERS
from tests.support.command import schedaudit, schedaudit_json
from tests.support.files import CASES, at, body, obj, read, recorded_lines
from tests.support.secrets import IN_MESSAGES, MARKER

HARMLESS = [
    "0/3 nodes are available: 1 node(s) had untolerated taint {token: x}, 2 Insufficient example.com/token. "
    "preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling.",
    "1 node(s) had taint {vault.io/secret-zone: true}, that the pod didn't tolerate.",
    '0/1 nodes are available: persistentvolumeclaim "vault-secrets" not found.',
    'running "VolumeBinding" filter plugin for pod "token-1": pod has unbound immediate PersistentVolumeClaims',
    "Successfully assigned auth/token-service-5d8f7 to node-1",
    "couldn't assign flavors to pod set token: insufficient unused quota for a.io/token in flavor basic, 1 more needed",
    "couldn't assign flavors to pod set main: untolerated taint {token true NoSchedule <nil>} in flavor secret",
    "Preempted to accommodate a workload (UID: 5c02, JobUID: 7f3a) due to prioritization in the ClusterQueue",
    "did not tolerate taint (taint=secret=true:NoSchedule); did not tolerate token:NoExecute",
    'pods "db-0" is forbidden: exceeded quota: secrets, requested: a.io/token=1,cpu=2, used: a.io/token=4,cpu=500m',
    'spec.containers[0].resources.requests: Invalid value: "2": must be less than or equal to cpu limit of 1',
    "unsatisfiable topology constraint for topology spread, key=topology.kubernetes.io/zone",
    'secret "db" not found',
    "couldn't find key password in Secret shop/db",
    "failed to sync secret cache: timed out waiting for the condition",
    'failed to pull image "ghcr.io/a/external-secrets:v1": ghcr.io/a/external-secrets:v1: not found',
    f'Back-off pulling image "r.example:5000/app:1@sha256:{"0" * 64}"',
    "failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized",
    "pull access denied: authorization failed: no basic auth credentials",
    "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:cni not initialized",
]


@pytest.mark.parametrize("message", IN_MESSAGES)
def test_a_secret_is_cut_and_what_precedes_it_stays(message):
    cut = without_secrets(f"denied: {message}")
    assert MARKER not in cut
    assert cut.startswith("denied: ")
    assert without_secrets(cut) == cut


@pytest.mark.parametrize("message", HARMLESS)
def test_names_are_no_sign_of_a_secret(message):
    assert without_secrets(message) == message


def test_redaction_changes_nothing_that_the_model_reads():
    compared = 0
    for line in (line for case in CASES if not case.startswith("busy") for line in recorded_lines(case, "watch.jsonl")):
        raw = msgspec.json.encode(line["object"])
        event = object_event(0, "ADDED", raw) if line["type"] in ("ADDED", "MODIFIED") else None
        if event and (reader := READERS.get(event.kind)):
            assert reader("a/b", "", event.object) == reader("a/b", "", msgspec.Raw(raw))
            compared += 1
    assert compared > 1000


def test_the_reason_for_a_gap_is_cut_too(save):
    error = {"time": at(0), "type": "ERROR", "object": {"kind": "Status", "message": f"bad Bearer {MARKER}"}}
    assert [body(event)["message"] for event in read(save([error])) if event.type == "GAP"] == ["bad Bearer ***"]
    assert ApiFailure("refused", f"bad Bearer {MARKER}").message == "bad Bearer ***"


def test_the_flag_its_variable_and_the_file_keep_an_annotation(save, tmp_path):
    annotations = {"example.com/team": "shop", "owner": "me", "other": MARKER}
    dump = save(json.dumps(obj("Node", "n1", metadata={"annotations": annotations})))
    ways = [
        (["--keep-annotation", "example.com/*", "--keep-annotation", "owner"], {}),
        ([], {"SCHEDAUDIT_KEEP_ANNOTATION": "example.com/* owner"}),
        (["--config", save('keep-annotation = ["example.com/*", "owner"]')], {}),
    ]
    for number, (flags, variables) in enumerate(ways):
        store = ("--store", tmp_path / f"store-{number}")
        schedaudit("audit", dump, *flags, *store, env=variables)
        (row,) = schedaudit_json("sql", "SELECT object::text AS text FROM events WHERE name = 'n1'", *store)
        assert json.loads(row["text"])["metadata"]["annotations"] == annotations | {"other": ""}
