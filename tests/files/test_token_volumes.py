"""Replicas share one redaction and one reading of their spec, and each still keeps what is its own."""

import msgspec

from pipeline.sources.objects import object_event
from streams.api.pod import read_pod


def replica(suffix, **spec):
    name = f"kube-api-access-{suffix}"
    mount = {"name": name, "readOnly": True, "mountPath": "/token"}
    container = {"name": "app", "env": [{"name": "KEY", "value": "hunter2"}], "volumeMounts": [mount]}
    spec = {"volumes": [{"name": name, "projected": {}}], "containers": [container], **spec}
    written = {"kind": "Pod", "metadata": {"name": suffix, "namespace": "default"}, "spec": spec}
    return object_event(0, "ADDED", msgspec.json.encode(written)).object


def test_each_replica_is_redacted_and_keeps_its_own_volume_name():
    for suffix in ("bcdfg", "hjklm", "00000"):
        spec = msgspec.json.decode(replica(suffix))["spec"]
        (container,), (volume,) = spec["containers"], spec["volumes"]
        assert container["env"] == [{"name": "KEY"}]
        assert volume["name"] == container["volumeMounts"][0]["name"] == f"kube-api-access-{suffix}"


def test_a_replica_keeps_its_own_node_and_its_own_unknown_field():
    plain = read_pod("default/a", "a", replica("bcdfg", nodeName="n1"))
    newer = read_pod("default/b", "b", replica("hjklm", nodeName="n2", futureField=1))
    assert (plain.node, plain.spec.unmodelled) == ("n1", ())
    assert (newer.node, newer.spec.unmodelled) == ("n2", ("the field spec.futureField",))
