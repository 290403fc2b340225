import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.replay.diffs import MAX_CHANGES, diff
from pipeline.replay.timeline import FieldChange

GPU = {"key": "gpu", "effect": "NoSchedule"}


def ready(heartbeat, status="True"):
    return {"status": {"conditions": [{"type": "Ready", "status": status, "lastHeartbeatTime": heartbeat}]}}


def asking(cpu):
    return {"spec": {"containers": [{"name": "app", "image": f"app:{cpu}", "resources": {"requests": {"cpu": cpu}}}]}}


CASES = {
    "a heartbeat": ("Node", ready("1"), ready("2"), []),
    "readiness": ("Node", ready("1"), ready("2", "False"), [("status.conditions[Ready]", "True", "False")]),
    "a new taint": ("Node", {}, {"spec": {"taints": [GPU]}}, [("spec.taints", None, "{key: gpu, effect: NoSchedule}")]),
    "a cordon": ("Node", {}, {"spec": {"unschedulable": True}}, [("spec.unschedulable", None, "true")]),
    "an empty label": ("Node", {}, {"metadata": {"labels": {"a": ""}}}, [("metadata.labels.a", None, '""')]),
    "a resize": ("Pod", asking("1"), asking("2"), [("spec.containers[app].resources.requests.cpu", "1", "2")]),
    "a new pod's defaults": ("Pod", None, {"spec": {"schedulerName": "default-scheduler", "priority": 0}}, []),
    "a version": ("CSINode", {"metadata": {"resourceVersion": "1"}}, {"metadata": {"resourceVersion": "2"}}, []),
    "a change of type": (
        "Pod",
        {"spec": {"affinity": [1]}},
        {"spec": {"affinity": {"a": 1}}},
        [("spec.affinity", "[1]", "{a: 1}")],
    ),
    "a field that scheduling does not read": ("StorageClass", {}, {"reclaimPolicy": "Retain"}, []),
    "a field that it reads": ("StorageClass", {}, {"provisioner": "disks"}, [("provisioner", None, "disks")]),
}


@pytest.mark.parametrize(("kind", "before", "after", "expected"), CASES.values(), ids=CASES)
def test_diff(kind, before, after, expected):
    assert diff(kind, before, after) == tuple(FieldChange(*change) for change in expected)


def test_a_long_diff_is_cut_and_counted():
    changes = diff("Node", {}, {"metadata": {"labels": {f"label-{n}": "x" * 1000 for n in range(MAX_CHANGES + 5)}}})
    assert changes[-1] == FieldChange("and 5 more", None, None)
    assert max(len(change.after or "") for change in changes) == 300


_KEYS = st.sampled_from(["metadata", "spec", "status", "labels", "taints", "containers", "conditions", "type", "name"])
_VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda each: st.lists(each) | st.dictionaries(_KEYS, each),
    max_leaves=6,
)
_OBJECTS = st.dictionaries(_KEYS, _VALUES, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["Pod", "Node", "ReplicaSet", "TASPolicy"]), _OBJECTS, _OBJECTS)
def test_objects_of_any_shape_can_be_compared(kind, before, after):
    assert diff(kind, before, before) == ()
    assert bool(diff(kind, before, after)) == bool(diff(kind, after, before))
