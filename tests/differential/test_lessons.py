"""Surprises of real schedulers, each as the smallest case. The quick round has one version and cannot hold them all."""

import pytest

from pipeline.lab.manifests import ZONE
from streams.framework.messages import parse_message
from tests.support.builders import claim, csi_node, expression, namespace, node, pod, storage_class, volume
from tests.support.scenario import Scenario

A, P = node("a"), pod("p", app="web")
STRANGER = pod("stranger", "other", app="web")
UNSTAGED = {"namespaceSelector": {"matchExpressions": [expression("stage", "DoesNotExist")]}}
EBS = {"volumes": [{"name": "disk", "awsElasticBlockStore": {"volumeID": "one"}}]}
MIGRATED = (
    csi_node("a", 0)
    .spec(drivers=[{"name": "ebs.csi.aws.com", "allocatable": {"count": 0}}])
    .annotated({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"})
)
NOMINEE = pod("nominee").avoids(app="web").nominated("a")
EXCLUSIVE = [volume("v"), claim("data", "v", modes=["ReadWriteOncePod"])]

# The objects, and the nodes that `p` fits in each version.
CASES = {
    "a negated namespace selector": (
        [A, namespace("other", stage="live"), STRANGER.on("a"), P.avoids(term=UNSTAGED, app="web")],
        {"1.33": "a", "1.34": ""},
    ),
    "a nominee's anti-affinity alone": ([A, NOMINEE, P], {"1.25": "", "1.29": "a"}),
    "a nominee's anti-affinity, where the plugin runs anyway": ([A, NOMINEE, P.avoids(app="db")], {"1.29": ""}),
    "a nominee's ReadWriteOncePod claim": (
        [A, *EXCLUSIVE, pod("nominee").claims("data").nominated("a"), P.claims("data")],
        {"1.29": "a"},
    ),
    "a migrated inline disk": ([A, MIGRATED, P.spec(**EBS)], {"1.24": "a", "1.25": ""}),
    "a lost claim whose volume exists": (
        [A, volume("v"), claim("data", "v").set("status.phase", "Lost"), P.claims("data")],
        {"1.22": "a", "1.23": ""},
    ),
    "a volume's stable zone label": (
        [A.labelled({ZONE: "x"}), volume("v").labelled({ZONE: "y"}), claim("data", "v"), P.claims("data")],
        {"1.18": "a", "1.20": ""},
    ),
    "a volume whose claimRef is empty": (
        [
            A,
            storage_class(provisioner="kubernetes.io/no-provisioner"),
            volume("v").spec(claimRef={}),
            claim("data"),
            P.claims("data"),
        ],
        {"1.34": ""},
    ),
    "spread with no domain": ([A, P.spreads(app="web")], {"1.18": "a", "1.20": ""}),
    "a missing label and an empty one": (
        [node("a", zone=""), node("b", zone="x"), node("c"), pod("twin", app="web").on("c"), P.spreads(app="web")],
        {"1.23": "b", "1.24": "ab"},
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_the_engine_does_as_the_scheduler_did(objects, expected):
    answers = {version: "".join(Scenario(*objects, kubernetes_version=version).fitting()) for version in expected}
    assert answers == expected


@pytest.mark.parametrize(
    ("clause", "filters"),
    [
        ("node(s) didn't satisfy plugin(s) [NodeAffinity NodeResourcesFit]", {"NodeAffinity", "NodeResourcesFit"}),
        (
            "node(s) didn't satisfy plugin(s) [NodeAffinity VolumeBinding] simultaneously",
            {"NodeAffinity", "VolumeBinding"},
        ),
        ("node(s) didn't satisfy plugin(s) [Coscheduling NodeAffinity]", set()),
        ("ResourceClaim is being allocated for another pod", {"DynamicResources"}),
        ("node does not declare the DRAOptionalNodeOperations feature", {"DynamicResources"}),
    ],
)
def test_a_clause_is_known_only_if_all_its_plugins_are(clause, filters):
    blamed = parse_message(f"0/2 nodes are available: 2 {clause}.")
    assert (blamed.unschedulable_plugins, blamed.unknown) == (filters, () if filters else (clause,))


def test_the_error_for_a_pinned_node_that_is_gone_is_known():
    blamed = parse_message('nodeinfo not found for node name "gone"')
    assert (blamed.unschedulable_plugins, blamed.unknown) == ({"NodeAffinity"}, ())
