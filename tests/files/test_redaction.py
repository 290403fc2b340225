import gzip
import json

import duckdb
import pytest
import yaml
import zstandard

from pipeline.sources.files.formats.incident import IncidentHeader, write_incident
from pipeline.sources.objects import object_event
from tests.support.command import schedaudit, schedaudit_json
from tests.support.files import at, body, obj, read, recorded_lines

MARKER = "hunter2-planted"


def container():
    handler = {"exec": {"command": [MARKER]}, "httpGet": {"port": 80, "httpHeaders": [{"name": "a", "value": MARKER}]}}
    return {
        "name": "app",
        "image": "app:1",
        "command": [MARKER],
        "args": [f"--password={MARKER}"],
        "env": [{"name": "A", "value": MARKER}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s"}}}],
        **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), handler),
        "lifecycle": {"postStart": handler, "preStop": handler},
        "futureField": {"kept": True},
    }


def pod_spec():
    return {name: [container()] for name in ("containers", "initContainers", "ephemeralContainers")}


def metadata():
    copy = {"apiVersion": "v1", "spec": pod_spec()}
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": json.dumps(copy),
        "objectset.rio.cattle.io/applied": MARKER,
        "example.com/as-json": json.dumps(copy),
        "example.com/as-yaml": yaml.safe_dump(copy),
        "example.com/as-patch": json.dumps([{"op": "add", "path": "/spec/containers/0/args/-", "value": MARKER}]),
        "volume.kubernetes.io/selected-node": "n1",
    }
    return {"annotations": annotations, "managedFields": [{"manager": MARKER}]}


def planted_objects():
    template = {"metadata": metadata(), "spec": pod_spec()}
    volumes = [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"metadata": metadata()}}}]
    claims = [{"metadata": metadata()}]
    return [
        obj("Pod", "p", metadata=metadata(), spec=pod_spec() | {"volumes": volumes}),
        obj("ReplicaSet", "r", metadata=metadata(), spec={"template": template}),
        obj("StatefulSet", "s", metadata=metadata(), spec={"template": template, "volumeClaimTemplates": claims}),
        obj(
            "ControllerRevision",
            "c",
            metadata=metadata(),
            data={"spec": {"template": {"$patch": "replace"} | template}},
        ),
        obj("Node", "n", metadata=metadata()),
    ]


def event_of(value, **options):
    return object_event(0, "ADDED", json.dumps(value, indent=2).encode(), **options)


@pytest.mark.parametrize("planted", planted_objects(), ids=lambda planted: planted["kind"])
def test_secrets_are_dropped(planted):
    event = event_of(planted)
    assert MARKER.encode() not in bytes(event.object)
    assert b"\n" not in bytes(event.object)
    names = dict.fromkeys(metadata()["annotations"], "")
    assert body(event)["metadata"]["annotations"] == names | {"volume.kubernetes.io/selected-node": "n1"}


def test_all_else_is_kept_known_or_not():
    pod = obj("Pod", "p", 7, metadata={"novel": 1}, spec={"containers": [container()], "novel": [2]}, novel=10**30)
    event = event_of(pod)
    assert (event.kind, event.namespace, event.name, event.uid, event.resource_version) == (
        "Pod",
        "default",
        "p",
        "uid-p",
        "7",
    )
    handler = {"exec": {}, "httpGet": {"port": 80}}
    pod["spec"]["containers"] = [
        {
            "name": "app",
            "image": "app:1",
            "env": [{"name": "A"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s"}}}],
            **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), handler),
            "lifecycle": {"postStart": handler, "preStop": handler},
            "futureField": {"kept": True},
        }
    ]
    assert body(event) == pod


def test_a_key_written_with_escapes_is_still_dropped():
    text = (
        json.dumps(obj("Pod", "p", spec=pod_spec())).replace('"args"', r'"\u0061rgs"').replace('"env"', r'"\u0065nv"')
    )
    assert MARKER.encode() not in bytes(object_event(0, "ADDED", text.encode()).object)


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (obj("Secret", "s", data={"a": MARKER}), False),
        (obj("ConfigMap", "c", data={"a": MARKER}), False),
        (obj("Node", "n") | {"apiVersion": "longhorn.io/v1beta2"}, False),
        (obj("Event", "e", reason="Pulled"), False),
        (obj("Event", "e", reason="FailedScheduling"), True),
        (obj("Event", "e", reason="Preempted") | {"apiVersion": "events.k8s.io/v1"}, True),
        (obj("Lease", "kube-controller-manager"), False),
        (obj("Lease", "scheduler-pool-1", namespace="kube-node-lease"), False),
        (obj("Lease", "my-scheduler"), True),
    ],
)
def test_what_is_kept(value, kept):
    assert (event_of(value) is not None) == kept


def test_a_list_item_gets_its_kind_and_a_named_lease_is_kept():
    item = {"metadata": {"name": "leader"}}
    assert body(event_of(item, kind="Lease", lease="*")) == {"kind": "Lease", **item}


@pytest.mark.parametrize(
    "text",
    [
        b"[]",
        b"{",
        b"{}",
        b'{"kind":"Pod"}',
        b'{"kind":"Pod","metadata":{"name":1}}',
        b'{"kind":"Pod","metadata":{"name":"a"},"a":"\xff"}',
    ],
)
def test_a_malformed_object_is_a_value_error(text):
    with pytest.raises(ValueError, match=r"\w"):
        object_event(0, "ADDED", text)


def planted_files(save):
    """Every source, with the marker in each place where that source can hold one."""
    secrets = [obj(kind, "s", data={"password": MARKER}) for kind in ("Secret", "ConfigMap")]
    objects = planted_objects() + secrets

    def request(second, verb, resource, name, **bodies):
        reference = {"resource": resource, "namespace": "default", "name": name}
        return {
            "stage": "ResponseComplete",
            "verb": verb,
            "objectRef": reference,
            "stageTimestamp": at(second),
            **bodies,
        }

    pod = obj("Pod", "patched", spec=pod_spec())
    json_patch = [
        {"op": "add", "path": "/spec/containers/0/env/0/value", "value": MARKER},
        {"op": "add", "path": "/a", "value": 1},
    ]
    audit_log = [
        request(1, "create", "pods", "patched", requestObject=pod, responseObject=pod),
        request(2, "patch", "pods", "patched", requestObject={"metadata": metadata(), "spec": pod_spec() | {"a": 1}}),
        request(3, "patch", "pods", "patched", requestObject=json_patch),
        request(4, "update", "pods", "patched", requestObject=pod),
        request(5, "create", "secrets", "s", requestObject=secrets[0], responseObject=secrets[0]),
        request(6, "update", "configmaps", "s", requestObject=secrets[1], responseObject=secrets[1]),
    ]
    scheduler_log = (
        f'I0301 12:00:01.000000 1 flags.go:64] FLAG: --master="https://a:{MARKER}@host"\n'
        'I0301 12:00:02.000000 1 schedule_one.go:747] "Skipping extender as it returned error '
        'and has ignorable flag set" '
        f'pod="default/p" err="Post \\"https://a:{MARKER}@tas/filter?token={MARKER}\\": EOF"\n'
    )
    incident = [{"format": "schedaudit-incident", "version": 1, "cluster": "default"}]
    incident += [{"time": 1, "type": "ADDED", "object": value} for value in objects]
    incident += [
        {"time": 1, "type": mark, "kind": "Pod", "object": {"reason": "a", "b": MARKER}} for mark in ("GAP", "RESUMED")
    ]
    return {
        "recording": save([{"time": at(0), "type": "ADDED", "object": value} for value in objects]),
        "kubectl watch": save([{"type": "ADDED", "object": value} for value in objects]),
        "dump": save(yaml.safe_dump({"kind": "List", "items": objects})),
        "audit log": save(audit_log),
        "scheduler log": save(scheduler_log),
        "incident": save(incident),
    }


def test_no_source_lets_a_secret_through(save, tmp_path):
    for source, path in planted_files(save).items():
        assert MARKER in path.read_text()
        events = read(path)
        assert any(event.name for event in events), source
        write_incident(tmp_path / "exported", IncidentHeader("default"), events)
        assert MARKER.encode() not in gzip.decompress((tmp_path / "exported").read_bytes()), source


def stored_text(path):
    if path.suffix == ".parquet":
        return repr(duckdb.connect().execute("FROM read_parquet(?)", [str(path)]).fetchall()).encode()
    data = path.read_bytes()
    return zstandard.ZstdDecompressor().decompressobj().decompress(data) if data[:4] == b"\x28\xb5\x2f\xfd" else data


def test_no_secret_reaches_the_store_or_the_output(save, tmp_path):
    lines = recorded_lines("miss-blocker-deleted", "watch.jsonl")
    for line in lines:
        if line["object"]["kind"] == "Pod" and line["type"] != "BOOKMARK":
            line["object"]["spec"]["containers"][0] |= container()
            if line["object"]["metadata"]["name"] == "web":  # an unknown field would keep it from being judged
                del line["object"]["spec"]["containers"][0]["futureField"]
    damaged = save(save(lines).read_text().replace('"MODIFIED"', MARKER, 1))
    store = tmp_path / "store"
    done = schedaudit("audit", save(lines), "--store", store, "--cluster", "miss")
    assert "requeue-miss" in done.stdout
    others = schedaudit("audit", damaged, *planted_files(save).values(), "--store", store)
    assert MARKER not in done.stdout + done.stderr + others.stdout + others.stderr

    kept = schedaudit_json(
        "sql", "SELECT count(*) AS n FROM events WHERE object::text LIKE '%futureField%'", "--store", store
    )
    assert kept[0]["n"] > 5
    texts = [stored_text(path) for path in store.rglob("*") if path.is_file()]
    assert any(b"futureField" in text for text in texts)
    assert not any(MARKER.encode() in text for text in texts)
