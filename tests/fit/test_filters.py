"""Each filter's rules, as named cases. The pod under test is `p`, and the answer is the nodes that it fits."""

import pytest

from streams.settings import Extender, Profile, SchedulerConfig
from tests.support.builders import (
    REQUIRED,
    claim,
    csi_node,
    expression,
    namespace,
    node,
    pod,
    storage_class,
    thing,
    volume,
)
from tests.support.scenario import Scenario

A, B, C = node("a", zone="x", size="8"), node("b", zone="x", size="16"), node("c", zone="y")
P = pod("p", app="web")
TWIN = pod("twin", app="web")
ZONE = "topology.kubernetes.io/zone"


def container(cpu, name="init", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu, **more):
    return container(cpu, "side", restartPolicy="Always", **more)


def resizing(desired, actual, *conditions):
    status = {"containerStatuses": [container(actual, "app")], "conditions": list(conditions)}
    return pod("busy").requests(cpu=desired).spec(nodeName="a").set("status", status)


def disk(read_only):
    return {"volumes": [{"name": "d", "iscsi": {"iqn": "one", "readOnly": read_only}}]}


SMALL = A.offers(cpu=2)
INFEASIBLE = {"type": "PodResizePending", "reason": "Infeasible"}
REPORTING = thing("CSIDriver", "disks.example.com", spec={"storageCapacity": True})
CAPACITY = thing(
    "CSIStorageCapacity",
    "x",
    "default",
    storageClassName="local",
    capacity="5Gi",
    nodeTopology={"matchLabels": {"zone": "x"}},
)
LEFTOVER = thing(
    "VolumeAttachment",
    "old",
    spec={"nodeName": "a", "attacher": "disks.example.com", "source": {"persistentVolumeName": "old"}},
)

CASES = {
    "a cordon": ([A.spec(unschedulable=True), B, P], "b"),
    "a tolerated cordon": ([A.spec(unschedulable=True), P.spec(tolerations=[{"operator": "Exists"}])], "a"),
    "a taint that only prefers": ([A.tainted(effect="PreferNoSchedule"), B.tainted(effect="NoExecute"), P], "a"),
    "a toleration's value": (
        [A.tainted(value="1"), B.tainted(value="2"), P.spec(tolerations=[{"key": "dedicated", "value": "2"}])],
        "b",
    ),
    "Gt needs a number": ([A, B, C, P.needs_node(expression("size", "Gt", "8"))], "b"),
    "NotIn passes a node without the label": ([A, B, C, P.needs_node(expression("size", "NotIn", "8"))], "bc"),
    "any term is enough, but not an empty one": (
        [A, B, C, P.needs_node().needs_node(expression("zone", "In", "y"))],
        "c",
    ),
    "matchFields": (
        [
            A,
            B,
            P.set(
                f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms",
                [{"matchFields": [expression("metadata.name", "In", "b")]}],
            ),
        ],
        "b",
    ),
    "ports differ by protocol and address": (
        [
            A,
            B,
            C,
            pod("u").port(80, protocol="UDP").on("a"),
            pod("v").port(80, hostIP="10.0.0.2").on("b"),
            pod("w").port(80).on("c"),
            P.port(80, hostIP="10.0.0.1"),
        ],
        "ab",
    ),
    "requests that fit exactly": ([SMALL, pod("x").requests(cpu="1500m").on("a"), P.requests(cpu="0.5")], "a"),
    "an init container": ([SMALL, B, P.requests(cpu=1).spec(initContainers=[container(3)])], "b"),
    "a sidecar runs beside a later init container": (
        [SMALL, B, P.spec(initContainers=[sidecar(1), container(2)])],
        "b",
    ),
    "but not beside an earlier one": ([SMALL, P.spec(initContainers=[container(2), sidecar(1)])], "a"),
    "overhead": ([SMALL, B, P.requests(cpu=2).spec(overhead={"cpu": "1m"})], "b"),
    "pod-level resources": ([SMALL, B, P.requests(cpu=1).spec(resources={"requests": {"cpu": 3}})], "b"),
    "a shrink that has not happened yet": ([A, B, resizing(1, 4), P.requests(cpu=1)], "b"),
    "a growth that never will": ([A, resizing(9, 1, INFEASIBLE), P.requests(cpu=1)], "a"),
    "a terminating pod holds room, a finished one none": (
        [
            A,
            B,
            pod("x").requests(cpu=4).on("a").terminating(),
            pod("y").requests(cpu=4).on("b").set("status.phase", "Succeeded"),
            P.requests(cpu=1),
        ],
        "b",
    ),
    "the number of pods": ([A.offers(pods=1), B, pod("x").on("a"), P], "b"),
    "a nominee of equal priority holds room": ([A, B, pod("x").requests(cpu=4).nominated("a"), P.requests(cpu=1)], "b"),
    "a pod's own nomination holds none against it": ([A, P.requests(cpu=4).nominated("a")], "a"),
    "affinity reaches the whole domain": ([A, B, C, pod("db", app="db").on("a"), P.joins("zone", app="db")], "ab"),
    "one pod must match every term": (
        [A, pod("x", app="db").on("a"), pod("y", tier="1").on("a"), P.joins(app="db").joins(tier="1")],
        "",
    ),
    "the first of its group": ([A, node("d"), P.joins("zone", app="web")], "a"),
    "a term looks in the pod's own namespace": ([A, pod("db", "other", app="db").on("a"), P.joins(app="db")], ""),
    "a namespace selector": (
        [
            A,
            B,
            namespace("other", team="t"),
            pod("db", "other", app="db").on("a"),
            P.joins(term={"namespaceSelector": {"matchLabels": {"team": "t"}}}, app="db"),
        ],
        "a",
    ),
    "an existing pod's anti-affinity": ([A, B, C, pod("x").avoids("zone", app="web").on("a"), P], "c"),
    "a nominee's anti-affinity holds only its node": (
        [A, B, pod("x").avoids("zone", app="web").nominated("a"), P.avoids(app="db")],
        "b",
    ),
    "spread": ([A, B, C, node("d"), TWIN.on("a"), P.spreads(app="web")], "c"),
    "spread leaves out terminating pods": ([A, C, TWIN.on("a").terminating(), P.spreads(app="web")], "ac"),
    "spread counts a tainted domain": ([A, C.tainted(), TWIN.on("a"), P.spreads(app="web")], ""),
    "unless it honours taints": (
        [A, C.tainted(), TWIN.on("a"), P.spreads(term={"nodeTaintsPolicy": "Honor"}, app="web")],
        "a",
    ),
    "spread honours node affinity": ([A, C, TWIN.on("a"), P.spec(nodeSelector={"zone": "x"}).spreads(app="web")], "a"),
    "minDomains": ([A, TWIN.on("a"), P.spreads(term={"minDomains": 2}, app="web")], ""),
    "spread merges the pod's labels": (
        [
            A,
            C,
            TWIN.labelled(rev="1").on("a"),
            P.labelled(rev="2").spreads(term={"matchLabelKeys": ["rev"]}, app="web"),
        ],
        "ac",
    ),
    "a missing claim": ([A, P.claims("data")], ""),
    "a claim that binds at once and has not": ([A, storage_class(waits=False), claim("data"), P.claims("data")], ""),
    "a bound volume's node": ([A, B, volume("v", on="b"), claim("data", "v"), P.claims("data")], "b"),
    "two claims need two volumes": (
        [
            A,
            B,
            storage_class(provisioner=""),
            volume("v", "a"),
            volume("w", "b"),
            volume("x", "b"),
            claim("one"),
            claim("two"),
            P.claims("one").claims("two"),
        ],
        "b",
    ),
    "allowed topologies": (
        [
            A,
            C,
            storage_class(allowedTopologies=[{"matchLabelExpressions": [{"key": "zone", "values": ["y"]}]}]),
            claim("data"),
            P.claims("data"),
        ],
        "c",
    ),
    "storage capacity": (
        [A, C, storage_class(), REPORTING, CAPACITY, claim("data", size="5Gi"), P.claims("data")],
        "a",
    ),
    "a volume's zones, and a node with none": (
        [
            A.labelled({ZONE: "1"}),
            B.labelled({ZONE: "3"}),
            C,
            volume("v").labelled({ZONE: "1__2"}),
            claim("data", "v"),
            P.claims("data"),
        ],
        "ac",
    ),
    "an inline disk is shared only by readers": (
        [A, B, pod("w").spec(**disk(False)).on("a"), pod("r").spec(**disk(True)).on("b"), P.spec(**disk(True))],
        "b",
    ),
    "a volume that is attached already is not counted twice": (
        [
            A,
            B,
            csi_node("a", 1),
            csi_node("b", 0),
            volume("v"),
            claim("data", "v"),
            pod("x").claims("data").on("a"),
            P.claims("data"),
        ],
        "a",
    ),
}


@pytest.mark.parametrize(("objects", "fitting"), CASES.values(), ids=CASES)
def test_the_pod_fits(objects, fitting):
    assert Scenario(*objects).fitting() == list(fitting)


BY_VERSION = {
    "a sidecar's host port": (
        [A, pod("x").spec(initContainers=[sidecar(0, ports=[{"hostPort": 80}])]).on("a"), P.port(80)],
        "1.33",
        "1.34",
    ),
    "a leftover attachment": (
        [A, csi_node("a", 1), volume("old"), LEFTOVER, volume("v"), claim("data", "v"), P.claims("data")],
        "1.31",
        "1.32",
    ),
    "storage capacity": ([C, storage_class(), REPORTING, CAPACITY, claim("data"), P.claims("data")], "1.20", "1.21"),
}


@pytest.mark.parametrize(("objects", "before", "since"), BY_VERSION.values(), ids=BY_VERSION)
def test_a_rule_holds_from_its_version_on(objects, before, since):
    assert [bool(Scenario(*objects, kubernetes_version=each).fitting()) for each in (before, since)] == [True, False]


ONLY_ZONE_Y = '{"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["y"]}]}]}'
GPU = P.requests({"example.com/gpu": 1})
PROFILES = {
    "a disabled filter": ({"disabled_filters": ("NodeResourcesFit",)}, GPU, "ac"),
    "added affinity": ({"added_affinity": ONLY_ZONE_Y}, P, "c"),
    "an ignored resource": ({"ignored_resources": ("example.com/gpu",)}, GPU, "ac"),
    "an ignored group": ({"ignored_resource_groups": ("example.com",)}, GPU, "ac"),
}


@pytest.mark.parametrize(("profile", "subject", "fitting"), PROFILES.values(), ids=PROFILES)
def test_a_profile_changes_the_answer(profile, subject, fitting):
    config = SchedulerConfig((Profile("default-scheduler", **profile),))
    assert Scenario(A, C, subject, scheduler=config).fitting() == list(fitting)


UNKNOWN = {
    "a new field": lambda: Scenario(A, P.spec(schedulingGroup={})),
    "a new field in a term": lambda: Scenario(A, P.avoids(term={"maxPods": 2}, app="x")),
    "a new toleration operator": lambda: Scenario(A, P.spec(tolerations=[{"key": "sla", "operator": "Gt"}])),
    "an extender": lambda: Scenario(A, P, scheduler=SchedulerConfig(extenders=(Extender(filters=True),))),
    "another scheduler": lambda: Scenario(A, P.spec(schedulerName="volcano")),
    "a blind watch": lambda: Scenario(A, P.claims("data")).cut("PersistentVolumeClaim"),
    "a version from before the model": lambda: Scenario(A, P, kubernetes_version="1.16"),
}


@pytest.mark.parametrize("play", UNKNOWN.values(), ids=UNKNOWN)
def test_what_is_not_modelled_is_unknown_and_has_a_reason(play):
    explanation = play().processor.explain("default/p")
    assert (explanation.verdict, explanation.nodes[0].verdict) == ("unknown", "unknown")
    assert all(reason.doubt and reason.message for reason in explanation.nodes[0].reasons)


def test_a_new_operator_is_not_taken_for_a_mismatch():
    tolerant = P.spec(tolerations=[{"key": "sla", "operator": "Gt", "value": "9"}])
    assert Scenario(A.tainted("sla", value="99"), tolerant).processor.verdict("default/p") == "unknown"


def test_every_reason_is_given_and_not_only_the_first():
    (only,) = Scenario(SMALL.tainted(), P.requests(cpu=3).joins(app="db")).processor.explain("default/p").nodes
    assert [reason.plugin for reason in only.reasons] == ["TaintToleration", "NodeResourcesFit", "InterPodAffinity"]
