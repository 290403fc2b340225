"""Each field that can carry a secret, outside a container's command line and environment."""

import json

import msgspec
import pytest

from pipeline.sources.redact import redact_object

SECRET = "hunter2"
PROBE = {"httpGet": {"port": 80, "path": f"/h?token={SECRET}"}}
CSI = {"driver": "kept", "volumeAttributes": {"key": SECRET}}
VOLUME = {"csi": CSI, "mountOptions": [f"pass={SECRET}"], "flexVolume": {"options": {"a": SECRET}}}
WINDOWS = {"windowsOptions": {"gmsaCredentialSpec": SECRET}}
POD_SPEC = {
    "containers": [{"name": "kept", "args": [SECRET], "livenessProbe": PROBE, "securityContext": WINDOWS}],
    "securityContext": WINDOWS,
    "volumes": [{"csi": CSI}, {"gitRepo": {"repository": f"https://me:{SECRET}@host/r?key={SECRET}"}}],
}
TEMPLATE = {"metadata": {"annotations": {"kubernetes.io/change-cause": SECRET}}, "spec": POD_SPEC}
CONFIG = {"config": [{"opaque": {"driver": "kept", "parameters": {"license": SECRET}}}]}
ERROR = f'kept: Post "https://tas/filter?t={SECRET}": EOF'

OBJECTS = [
    ("Pod", {"spec": POD_SPEC}),
    ("Pod", {"status": {"containerStatuses": [{"lastState": {"terminated": {"reason": "kept", "message": SECRET}}}]}}),
    ("Pod", {"status": {"conditions": [{"message": ERROR}]}}),
    ("Event", {"message": ERROR}),
    ("Event", {"note": f"kept: mount -o password={SECRET},ro failed"}),
    ("Deployment", {"spec": {"template": TEMPLATE}}),
    ("CronJob", {"spec": {"jobTemplate": {"spec": {"template": TEMPLATE}}}}),
    ("Workload", {"spec": {"podSets": [{"template": TEMPLATE}]}}),
    ("PodTemplate", {"template": TEMPLATE}),
    ("ControllerRevision", {"revision": "kept", "data": {"spec": {"template": {"spec": {"userData": SECRET}}}}}),
    ("StorageClass", {"parameters": {"type": "kept", "restuserkey": SECRET}, "mountOptions": [SECRET]}),
    ("PersistentVolume", {"spec": VOLUME}),
    ("VolumeAttachment", {"spec": {"source": {"inlineVolumeSpec": VOLUME}}}),
    (
        "VolumeAttachment",
        {"status": {"a": "kept", "attachmentMetadata": {"chap": SECRET}, "attachError": {"message": SECRET}}},
    ),
    ("DeviceClass", {"spec": CONFIG}),
    ("ResourceClaimTemplate", {"spec": {"spec": {"devices": CONFIG}}}),
    ("ResourceClaim", {"status": {"allocation": {"devices": CONFIG}, "devices": [{"data": {"key": SECRET}}]}}),
]


def redacted(kind, fields, annotations=None):
    raw = {name: msgspec.Raw(json.dumps(value).encode()) for name, value in fields.items()}
    raw["metadata"] = {"annotations": msgspec.Raw(json.dumps(annotations).encode())}
    redact_object(kind, raw)
    return json.loads(msgspec.json.encode(raw))


@pytest.mark.parametrize(("kind", "fields"), OBJECTS, ids=[kind for kind, _ in OBJECTS])
def test_the_secret_goes_and_its_neighbour_stays(kind, fields):
    text = json.dumps(redacted(kind, fields))
    assert SECRET not in text
    assert "kept" in text


@pytest.mark.parametrize(
    ("reason", "message", "kept"),
    [
        ("CreateContainerConfigError", 'secret "db" not found', 'secret "db" not found'),
        ("ErrImagePull", f"denied for password={SECRET}", "denied for password=***"),
        ("RunContainerError", f'exec: "run {SECRET}": not found', None),
    ],
)
def test_a_waiting_container_keeps_only_a_message_that_names_an_object(reason, message, kept):
    status = {"containerStatuses": [{"state": {"waiting": {"reason": reason, "message": message}}}]}
    waiting = redacted("Pod", {"status": status})["status"]["containerStatuses"][0]["state"]["waiting"]
    assert (waiting["reason"], waiting.get("message")) == (reason, kept)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("Pod", {"status": {"conditions": [{"message": "1 node(s) had untolerated taint {a.io/token: b=c}."}]}}),
        ("ResourceSlice", {"spec": {"devices": [{"attributes": {"opaque": {"parameters": 1}, "data": {"int": 1}}}]}}),
        ("Job", {"spec": {"template": {"metadata": {"labels": {"annotations": "a", "message": "token=b"}}}}}),
    ],
)
def test_what_scheduling_reads_is_untouched(kind, fields):
    assert redacted(kind, fields) == fields | {"metadata": {}}
