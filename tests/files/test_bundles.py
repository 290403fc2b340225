"""Support bundles, and other inputs that show only a part of a cluster."""

import json

import pytest
import yaml

from pipeline.errors import UserError
from pipeline.sources.files.formats.incident import IncidentHeader, write_incident
from tests.support.builders import pod
from tests.support.command import schedaudit, schedaudit_json
from tests.support.files import START, at, folded, obj, read, stored

BUILT_IN = ("default", "kube-system", "kube-public", "kube-node-lease")
NODE = obj(
    "Node", "w1", status={"allocatable": {"cpu": "2", "pods": "9"}, "nodeInfo": {"containerRuntimeVersion": "c"}}
)
NAMESPACES = [
    obj("Namespace", name, spec={"finalizers": ["kubernetes"]}, status={"phase": "Active"})
    for name in (*BUILT_IN, "shop")
]


def dumped(built):
    return stored(built.in_phase(""), created=0)


SEARCH = dumped(pod("search", "shop").requests(cpu="1"))
DNS = dumped(pod("dns", "kube-system").requests(cpu="100m").spec(nodeName="w1"))


def kindless(value):
    return {name: field for name, field in value.items() if name not in ("kind", "apiVersion")}


def typed(kind, *items):
    return json.dumps({"kind": f"{kind}List", "items": [kindless(item) for item in items]}, indent=2) + "\n"


def listing(*items):
    return json.dumps({"kind": "List", "items": items})


def verdict(path):
    return folded(read(path)).explain("shop/search").verdict


def folder(save, files):
    return [save(text, f"folder/{name}") for name, text in files.items()] and save("", "folder/.empty").parent


CLUSTER_INFO = typed("Node", NODE) + typed("Pod", DNS) + typed("Pod", SEARCH)
TRAILER = "Cluster info dumped to standard output\n"
TROUBLESHOOT = {
    "nodes.json": typed("Node", NODE),
    "namespaces.json": typed("Namespace", *NAMESPACES),
    "pods/shop.json": typed("Pod", SEARCH),
    "pods/kube-system.json": typed("Pod", DNS),
    "custom-resource-definitions.json": json.dumps({"items": [kindless(obj("Node", "crd", spec={"group": "a"}))]}),
}
EMPTY_NAMESPACES = {f"pods/{name}.json": typed("Pod") for name in BUILT_IN if name != "kube-system"}
DUMPS = {
    "get -A": ({"dump": listing(NODE, DNS, SEARCH)}, "fits"),
    "get -n": ({"dump": listing(NODE, SEARCH)}, "unknown"),
    "get -n, with the namespaces": ({"dump": listing(NODE, SEARCH, *NAMESPACES)}, "unknown"),
    "get -n twice": ({"a": listing(NODE, DNS), "b": listing(SEARCH)}, "unknown"),
    "a test cluster's one namespace": (
        {
            "dump": listing(
                obj("Node", "w1", status={"allocatable": NODE["status"]["allocatable"]}), SEARCH, *NAMESPACES
            )
        },
        "fits",
    ),
    "cluster-info dump": ({"dump": CLUSTER_INFO + TRAILER}, "unknown"),
    "cluster-info dump -A": ({"dump": CLUSTER_INFO + typed("Pod") * 3 + TRAILER}, "fits"),
    "troubleshoot": (TROUBLESHOOT | EMPTY_NAMESPACES, "fits"),
    "troubleshoot, of some namespaces": (TROUBLESHOOT, "unknown"),
    "must-gather": (
        {
            "cluster-scoped-resources/core/nodes/w1.yaml": yaml.safe_dump(NODE),
            "namespaces/shop/shop.yaml": yaml.safe_dump(NAMESPACES[-1]),
            "namespaces/shop/core/pods.yaml": yaml.safe_dump({"kind": "PodList", "items": [SEARCH]}),
            "namespaces/shop/pods/search/search.yaml": yaml.safe_dump(SEARCH),
        },
        "unknown",
    ),
    "Insights": ({"node/w1.json": json.dumps(kindless(NODE)), "pod/s.json": json.dumps(kindless(SEARCH))}, "unknown"),
    "arrays with no kind": (
        {"a": json.dumps([kindless(NODE)]), "b": json.dumps([kindless(DNS), kindless(SEARCH)])},
        "fits",
    ),
}


@pytest.mark.parametrize(("files", "expected"), DUMPS.values(), ids=DUMPS)
def test_only_a_whole_dump_gives_a_certain_fit(save, caplog, files, expected):
    processor = folded(read(folder(save, files)))
    assert processor.explain("shop/search").verdict == expected
    assert list(processor.cluster.nodes) == ["w1"]
    assert ["--all-namespaces" in text for text in caplog.messages] == [True] * (expected == "unknown")


def test_a_partial_dump_still_proves_a_lack_of_room(save):
    big = dumped(pod("big", "shop").requests(cpu="1500m").spec(nodeName="w1"))
    assert verdict(save(listing(NODE, SEARCH, big))) == "no-fit"


def test_a_partial_dump_stays_partial_in_an_incident_file(save, tmp_path):
    write_incident(tmp_path / "incident", IncidentHeader("default"), read(save(listing(NODE, SEARCH))))
    assert verdict(tmp_path / "incident") == "unknown"


def test_objects_whose_kind_nothing_tells(save):
    with pytest.raises(UserError, match="lack `kind`"):
        read(save(json.dumps(kindless(obj("Widget", "w", spec={"size": 1})))))


def klog(second, file, text):
    return f"{at(second)} stderr F I0301 12:00:{second:02}.000000       1 {file}:40] {text}\n"


REJECTED = (
    '"Unable to schedule pod; no fit; waiting" pod="shop/search" err="0/1 nodes are available: 1 Insufficient cpu."'
)
SCHEDULER_LOG = "".join(klog(second, "schedule_one.go", REJECTED) for second in (10, 25, 55))


def test_a_bundle_is_as_old_as_its_schedulers_log_and_other_logs_are_passed_over(save, caplog):
    others = {f"{file}.log": klog(1, file, "Starting") for file in ("scheduled_widget_controller.go", "scheduler.go")}
    events = read(folder(save, {"dump": listing(NODE, DNS, SEARCH), "scheduler.log": SCHEDULER_LOG} | others))
    assert not caplog.text
    assert {event.time for event in events if event.type == "LISTED"} == {START + 55_000_000}
    assert folded(events).explain("shop/search").verdict == "fits"


def test_a_log_alone_tells_what_became_of_a_pod(save, tmp_path):
    store = ("--store", tmp_path / "store")
    told = schedaudit("audit", save(SCHEDULER_LOG), *store).stderr
    (answer,) = schedaudit_json("why", "shop/search", *store)
    for text in (told, answer["diagnosis"]):
        assert "shop/search was rejected 3 times" in text
        assert "never bound" in text
        assert "a dump is needed: kubectl get" in text
    assert "Insufficient cpu" in told
    assert (answer["verdict"], answer["scheduler_message"]) == (
        "unknown",
        "0/1 nodes are available: 1 Insufficient cpu.",
    )


def test_pods_without_nodes_name_the_command_that_supplies_them(save, tmp_path):
    store = ("--store", tmp_path / "store")
    told = schedaudit("audit", save(listing(DNS, SEARCH)), *store).stderr
    (answer,) = schedaudit_json("why", "shop/search", *store)
    for text in (told, answer["diagnosis"]):
        assert "the files hold no Node" in text
        assert "kubectl get nodes -o yaml" in text
