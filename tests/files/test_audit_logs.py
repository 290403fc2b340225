import csv
import io
import json
import random
import re

import pytest
import yaml

from streams.timestamps import SECOND, parse_time
from tests.support.builders import pod
from tests.support.files import (
    SMALL_CASES,
    at,
    body,
    content,
    expected_warnings,
    json_lines,
    obj,
    read,
    recorded_lines,
    stored,
    story,
    warnings,
)
from tests.support.history import commit_all, rows

MISS = "miss-blocker-deleted"
SUCCESS = {"kind": "Status", "status": "Success"}


def request(second, verb, path, sent=None, answer=None, code=200, query="", **fields):
    """`path` is such as "pods/web/binding"."""
    resource, name, subresource = [*path.split("/"), "", ""][:3]
    group = {"taspolicies": "telemetry.intel.com", "leases": "coordination.k8s.io"}.get(resource, "")
    namespace = "" if resource in ("nodes", "namespaces") else "default"
    bodies = {key: value for key, value in (("requestObject", sent), ("responseObject", answer)) if value is not None}
    return {
        "kind": "Event",
        "auditID": f"{second} {path}",
        "stage": "ResponseComplete",
        "requestURI": f"/{path}{query}",
        "verb": verb,
        "user": {"username": "ana"},
        "objectRef": {
            "resource": resource,
            "namespace": namespace,
            "name": name,
            "subresource": subresource,
            "apiGroup": group,
        },
        "responseStatus": {"code": code},
        "requestReceivedTimestamp": at(second),
        "stageTimestamp": at(second + 0.01),
        **bodies,
        **fields,
    }


def pod_version(version=1, name="web", node="n1", **metadata):
    built = pod(name).spec(nodeName=node) if node else pod(name)
    return stored(built.set("metadata", built["metadata"] | metadata), version)


def binding(second, name="web", node="n1"):
    return request(second, "create", f"pods/{name}/binding", {"target": {"name": node}}, SUCCESS, 201)


BIRTH = request(0, "create", "namespaces/kube-system", answer=obj("Namespace", "kube-system"))
NODE = request(0, "create", "nodes/n1", answer=obj("Node", "n1"))
CREATED = request(1, "create", "pods", answer=pod_version())
DELETING = {"deletionTimestamp": at(2), "deletionGracePeriodSeconds": 0}
LABEL = {"metadata": {"labels": {"a": "b"}}}

WRITES = {
    "only the last stage counts": (
        [
            request(2, "patch", "pods/web", LABEL, stage="RequestReceived"),
            request(3, "patch", "pods/web", LABEL, pod_version(2)),
        ],
        ["3 MODIFIED web"],
    ),
    "a failed request changes nothing": ([request(2, "delete", "pods/web", {}, {"kind": "Status"}, 403)], []),
    "nor does a dry run": (
        [
            request(2, "patch", "pods/web", LABEL, pod_version(2), query="?dryRun=All"),
            request(3, "delete", "pods/web", {"dryRun": ["All"]}, pod_version(3, **DELETING)),
            request(4, "create", "pods/web/eviction", {"deleteOptions": {"dryRun": ["All"]}}, SUCCESS),
        ],
        [],
    ),
    "nor a read, an exec or a write of the same": (
        [
            request(2, "get", "pods/web"),
            request(3, "create", "pods/web/exec"),
            request(4, "patch", "pods/web", {}, pod_version()),
        ],
        [],
    ),
    "an apply may create": ([request(2, "patch", "pods/b", {}, pod_version(2, "b"), 201)], ["2 ADDED b"]),
    "a graceful deletion has two steps": (
        [
            request(2, "delete", "pods/web", {}, pod_version(2, **DELETING | {"deletionGracePeriodSeconds": 30})),
            request(9, "delete", "pods/web", {"gracePeriodSeconds": 0}, pod_version(3, **DELETING)),
        ],
        ["2 MODIFIED web", "9 DELETED web"],
    ),
    "a finalizer holds an object until a patch removes it": (
        [
            request(2, "delete", "pods/web", {}, pod_version(2, **DELETING, finalizers=["a/b"])),
            request(9, "patch", "pods/web", {}, pod_version(2, **DELETING)),
        ],
        ["2 MODIFIED web", "9 DELETED web"],
    ),
    "an eviction is graceful unless it asks not to be": (
        [
            request(2, "create", "pods/web/eviction", {}, SUCCESS),
            request(3, "create", "pods/web/eviction", {"deleteOptions": {"gracePeriodSeconds": 0}}, SUCCESS),
        ],
        ["2 MODIFIED web", "3 DELETED web"],
    ),
    "a collection with no response is the namespace's pods": (
        [request(2, "deletecollection", "pods", {"gracePeriodSeconds": 0})],
        ["2 DELETED web"],
    ),
    "unless a selector chose among them": (
        [request(2, "deletecollection", "pods", {}, query="?labelSelector=a")],
        ["2 GAP Pod"],
    ),
    "an older version that is logged late is dropped": (
        [request(2, "patch", "pods/web", {}, pod_version(5)), request(2.1, "patch", "pods/web", {}, pod_version(4))],
        ["2 MODIFIED web"],
    ),
    "a write that raced with a binding does not undo it": (
        [
            request(2, "create", "pods", answer=pod_version(2, "b", None)),
            binding(3, "b"),
            request(3.1, "patch", "pods/b", {}, pod_version(3, "b", None)),
        ],
        ["2 ADDED b", "3 MODIFIED b"],
    ),
    "a binding that is answered before the creation still follows it": (
        [binding(2.1, "b"), request(2, "create", "pods", answer=pod_version(2, "b", None), stageTimestamp=at(2.5))],
        ["2 ADDED b", "2.1 MODIFIED b"],
    ),
    "a slow request takes effect near its end": (
        [request(2, "patch", "pods/web", {}, pod_version(2), stageTimestamp=at(30))],
        ["29 MODIFIED web"],
    ),
    "a write with no body blinds its kind until the object is shown": (
        [request(2, "patch", "pods/web"), request(9, "patch", "pods/web", {}, pod_version(3))],
        ["2 GAP Pod", "9 MODIFIED web", "9 RESUMED Pod"],
    ),
    "as does a patch that does not fit": (
        [request(2, "patch", "pods/web", [{"op": "add", "path": "/no/such", "value": 1}])],
        ["2 GAP Pod"],
    ),
    "a scheduler's Event with no binding shows that the policy leaves those out": (
        [request(2, "create", "events", answer=obj("Event", "e", reason="Scheduled"))],
        ["2 GAP Pod lost"],
    ),
}


@pytest.mark.parametrize(("requests", "told"), WRITES.values(), ids=WRITES)
def test_writes(save, requests, told):
    events = read(save([BIRTH, NODE, CREATED, *requests]))
    assert story(events, "Pod") == ["0 LIST_BEGIN Pod", "0 LIST_END Pod", "1 ADDED web", *told]
    assert {event.actor for event in events if event.name} == {"ana"}


def test_an_eviction_is_put_down_to_its_caller(save, tmp_path):
    log = save([BIRTH, NODE, CREATED, request(2, "create", "pods/web/eviction", {}, SUCCESS)])
    commit_all(tmp_path / "store", read(log))
    found = rows(tmp_path / "store", 'SELECT pod, "by", reason FROM evictions')
    assert found == [("default/web", "eviction-api", "ana")]


def test_a_log_that_starts_in_mid_life_is_partial(save, caplog):
    deletion = request(3, "delete", "taspolicies/p", answer=SUCCESS | {"details": {"uid": "u"}})
    events = read(save([request(2, "patch", "pods/web", {}, pod_version(2)), binding(2.5, "unseen"), deletion]))
    assert story(events, "Pod", "Lease") == ["2 PARTIAL Pod", "2 MODIFIED web"]
    assert story(events, "TASPolicy") == ["2 PARTIAL TASPolicy", "3 DELETED p"]
    assert "starts after the cluster did" in caplog.text


def test_an_unseen_pod_that_is_bound_to_a_new_node_is_a_gap(save):
    assert story(read(save([NODE, binding(2, "unseen")])), "Pod") == ["0 PARTIAL Pod", "2 GAP Pod"]


def test_a_kind_that_the_policy_leaves_out_is_a_gap(save, caplog):
    events = read(save([BIRTH, request(1, "create", "pods", answer=pod_version(node=None)), binding(2)]))
    assert story(events, "Node")[-1] == "2 GAP Node lost"
    assert "leaves out Node" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("", "", ["1 GAP Pod lost", "9 RESUMED Pod"]),
        ('"patch"', '"get"', ["1 GAP Pod", "9 RESUMED Pod"]),
        ('"pods"', '"secrets"', ["1 GAP Pod", "9 RESUMED Pod"]),
        ('"pods"', '"nodes"', []),
    ],
)
def test_a_damaged_line_loses_only_what_it_may_have_held(save, old, new, told):
    damaged = json_lines([request(2, "patch", "pods/web", {}, pod_version(2))]).replace(old, new)[:-20]
    text = (
        json_lines([BIRTH, CREATED])
        + damaged
        + "\n"
        + json_lines([request(9, "patch", "pods/web", {}, pod_version(3))])
    )
    assert story(read(save(text)), "Pod")[3:] == [*told, "9 MODIFIED web"]


def last_state(events):
    state = {}
    for event in events:
        if event.kind in ("Pod", "Node", "TASPolicy", "PersistentVolumeClaim") and event.name:
            fields = body(event)
            conditions = {
                c["type"]: (c["status"], c.get("message")) for c in fields.get("status", {}).get("conditions", [])
            }
            state[event.uid] = fields["metadata"].get("labels"), fields.get("spec"), conditions
            if event.type == "DELETED":
                del state[event.uid]
    return state


@pytest.mark.parametrize("case", [case for case in SMALL_CASES if case != "miss-before-recording-began"])
def test_a_log_ends_in_the_state_that_the_watch_saw(save, case):
    watched = last_state(read(save(recorded_lines(case, "watch.jsonl"))))
    entries = recorded_lines(case, "audit.log")
    assert last_state(read(save(entries))) == watched
    # EKS and GKE log status patches at the level Request.
    for entry in entries:
        if entry["objectRef"].get("subresource") == "status":
            del entry["responseObject"]
    assert last_state(read(save(entries))) == watched


@pytest.mark.parametrize("case", SMALL_CASES)
def test_a_poorer_log_gives_no_false_alarm(save, case):
    entries = recorded_lines(case, "audit.log")

    def without(entry, *names):
        return {name: value for name, value in entry.items() if name not in names}

    poorer = {
        "Metadata": [without(entry, "requestObject", "responseObject") for entry in entries],
        "Request": [without(entry, "responseObject") for entry in entries],
        "no bindings": [entry for entry in entries if entry["objectRef"].get("subresource") != "binding"],
    }
    for resource in ("leases", "events", "nodes", "persistentvolumeclaims", "replicasets"):
        poorer[f"no {resource}"] = [entry for entry in entries if entry["objectRef"]["resource"] != resource]
    for resource in ("leases", "taspolicies", "nodes", "pods", "namespaces"):
        poorer[f"{resource} at Metadata"] = [
            without(entry, "requestObject", "responseObject") if entry["objectRef"]["resource"] == resource else entry
            for entry in entries
        ]
    poorer |= {f"from line {line}": entries[line:] for line in range(1, min(40, len(entries) - 1), 3)}
    if case == "scheduler-down":
        del poorer["no leases"], poorer["leases at Metadata"]  # then a miss is raised, saying that it may be an outage
    for how, lines in poorer.items():
        assert set(warnings(read(save(lines)))) <= expected_warnings(case)[1], how


def test_rotated_and_shared_files_are_one_log(save, caplog):
    entries = recorded_lines(MISS, "audit.log")
    whole = content(read(save(entries)))
    assert content(read(save(entries[100:]), save(entries[:12]), save(entries[12:100]))) == whole
    assert content(read(save(entries[:120]), save(entries[10:]))) == whole
    assert content(read(save(entries[::2]), save(entries[1::2]))) == whole  # two API servers
    assert content(read(save(random.Random(1).sample(entries, len(entries))))) == whole
    assert not caplog.text


def test_a_missing_rotated_file_is_a_gap(save, caplog):
    entries = recorded_lines("quiet-node-joins-not-ready", "audit.log")
    lost = next(n for n, entry in enumerate(entries) if entry["objectRef"].get("subresource") == "binding")
    events = read(save(entries[:lost]), save(entries[lost + 6 :]))
    gap, resumed = (event for event in events if event.type in ("GAP", "RESUMED"))
    assert body(gap)["lost"]
    assert resumed.time - gap.time > 5 * SECOND
    assert not warnings(events)
    assert "no line shows" in caplog.text


def milliseconds(entry):
    return parse_time(entry["stageTimestamp"]) // 1000


def cloudwatch(entries):
    events = [{"id": str(n), "timestamp": milliseconds(e), "message": json.dumps(e)} for n, e in enumerate(entries)]
    return [{"id": "a", "timestamp": events[0]["timestamp"], "message": 'time="…" msg="access granted"'}, *events]


def google(entry):
    target = entry["objectRef"]
    namespace = (
        f"namespaces/{target['namespace']}" if target.get("namespace") and target["resource"] != "namespaces" else ""
    )
    group = target.get("apiGroup", "core")
    path = [group, target["apiVersion"], namespace, target["resource"], target.get("name"), target.get("subresource")]
    payload = {
        "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
        "authenticationInfo": {"principalEmail": entry["user"]["username"]},
        "methodName": ".".join(filter(None, ["io.k8s", group, "v1", *path[3::2], entry["verb"]])),
        "resourceName": "/".join(filter(None, path)),
        "serviceName": "k8s.io",
        "status": {"code": 0 if entry["responseStatus"]["code"] < 300 else 10},
        "request": {"@type": "k8s.io/Patch", **entry.get("requestObject", {})},
        "response": json.loads(json.dumps({"@type": "core.k8s.io/v1.Any", **entry["responseObject"]}), parse_int=float),
    }
    return {
        "insertId": entry["auditID"],
        "logName": "projects/p/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"first": True, "last": True},
        "protoPayload": payload,
        "timestamp": entry["requestReceivedTimestamp"],
    }


def azure_row(entry, dynamic=lambda value: value):
    plain = {"Verb": "verb", "Stage": "stage", "AuditId": "auditID", "RequestUri": "requestURI"}
    plain |= {"RequestReceivedTime": "requestReceivedTimestamp", "StageReceivedTime": "stageTimestamp"}
    nested = ("user", "objectRef", "responseStatus", "requestObject", "responseObject")
    row = {column: entry[name] for column, name in plain.items()}
    return row | {name[0].upper() + name[1:]: dynamic(entry.get(name)) for name in nested}


def azure_record(entry):
    return {
        "category": "kube-audit",
        "time": entry["stageTimestamp"],
        "properties": {"log": json.dumps(entry), "stream": "stdout"},
    }


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def in_parts(entry):
    parts = re.findall(r".{1,500}(?<! )", json.dumps(entry, separators=(",", ":")))
    return "".join(f"{at(0)} stdout {'F' if part is parts[-1] else 'P'} {part}\n" for part in parts)


EXPORTS = {
    "webhook batches": lambda log: [{"kind": "EventList", "items": log[:9]}, {"kind": "EventList", "items": log[9:]}],
    "a container's output": lambda log: "".join(map(in_parts, log)),
    "EKS filter-log-events": lambda log: json.dumps({"events": cloudwatch(log), "searchedLogStreams": []}, indent=4),
    "EKS subscription": lambda log: "".join(
        json.dumps({"messageType": "DATA_MESSAGE", "logEvents": cloudwatch(part)}) for part in (log[:9], log[9:])
    ),
    "EKS export to S3": lambda log: "".join(f"{e['stageTimestamp'][:23]}Z {json.dumps(e)}\n" for e in log),
    "EKS aws logs tail": lambda log: "".join(
        f"{e['stageTimestamp'][:-1]}+00:00 kube-apiserver-audit-1 {json.dumps(e)}\n" for e in log
    ),
    "EKS Insights": lambda log: json.dumps(
        {"results": [[{"field": "@message", "value": json.dumps(e)}] for e in log[::-1]]}
    ),
    "EKS Insights console": lambda log: json.dumps(
        [{"@timestamp": "2026-12-25 05:47:56.000", "@message": e} for e in log[::-1]], indent=4
    ),
    "EKS CSV": lambda log: as_csv(cloudwatch(log)),
    "GKE gcloud JSON": lambda log: json.dumps([google(entry) for entry in log[::-1]], indent=2),
    "GKE gcloud YAML": lambda log: yaml.dump_all(map(google, log[::-1]), Dumper=yaml.CSafeDumper, explicit_start=True),
    "GKE sink": lambda log: [google(entry) for entry in log],
    "AKS storage account": lambda log: [azure_record(entry) for entry in log],
    "AKS event hub": lambda log: json.dumps({"records": [azure_record(entry) for entry in log]}),
    "AKS AzureDiagnostics": lambda log: json.dumps(
        [{"Category": "kube-audit", "log_s": json.dumps(e)} for e in log], indent=2
    ),
    "AKS AKSAudit": lambda log: [azure_row(entry) for entry in log],
    "AKS AKSAudit from az": lambda log: json.dumps(
        [azure_row(e, lambda v: json.dumps(v) if v else "None") for e in log], indent=2
    ),
    "AKS AKSAudit as CSV": lambda log: as_csv([azure_row(entry, json.dumps) for entry in log]),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_events_of_the_native_log(save, caplog, export):
    for case in ("policy-deleted-labels-remain", "label-keys-dropped"):
        log = recorded_lines(case, "audit.log")
        assert content(read(save(EXPORTS[export](log)))) == content(read(save(log)))
    assert not caplog.text


def test_googles_dry_runs_and_other_services_are_left_out(save, caplog):
    log = [google(entry) for entry in recorded_lines(MISS, "audit.log")]
    for entry in log:
        if entry["protoPayload"]["methodName"].endswith("delete"):
            entry["labels"] = {"command.gke.io/dryRun": "All"}
    log.insert(3, {"protoPayload": {"serviceName": "container.googleapis.com", "methodName": "SetNodePoolSize"}})
    assert not any(event.type in ("DELETED", "GAP") for event in read(save(log)))
    assert not caplog.text


def test_a_body_that_azure_found_too_large_is_a_gap(save, caplog):
    row = azure_row(request(2, "patch", "pods/web", "skipped-too-big-size-object", "skipped-too-big-size-object"))
    assert story(read(save([azure_row(BIRTH), azure_row(CREATED), row])), "Pod")[-1] == "2 GAP Pod"
    assert "1 to Pod" in caplog.text
