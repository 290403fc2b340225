"""What differs from Kubernetes 1.35 on, and what happens with a release that is newer than the model."""

import pytest

from pipeline.errors import UserError
from pipeline.output.finding_text import describe_coverage
from pipeline.sources.fold_config import config_from_flags
from streams import events
from streams.settings import Config, Profile, SchedulerConfig
from streams.versions import behaviour_of
from tests.support.builders import claim, csi_node, expression, namespace, node, pod, storage_class, thing, volume
from tests.support.scenario import Scenario

A = node("a")
P = pod("p").requests(cpu=1)
RESTART_ALL = "RestartAllContainersOnContainerExits"
RESTARTER = P.append("spec.containers", {"name": "side", "restartPolicyRules": [{"action": "RestartAllContainers"}]})
INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
EBS = "ebs.csi.aws.com"


def cpu(amount):
    return {"requests": {"cpu": amount}}


def resizing(*containers):
    """Each container as its desired and its actual cpu."""
    specs = [{"name": f"c{n}", "resources": cpu(desired)} for n, (desired, _) in enumerate(containers)]
    statuses = [
        {"name": f"c{n}", "resources": cpu(actual), "allocatedResources": {"cpu": actual}}
        for n, (_, actual) in enumerate(containers)
    ]
    return pod("old").on("a").spec(containers=specs).set("status.containerStatuses", statuses)


def pod_level(desired, actual):
    placed = pod("old").on("a").spec(resources=cpu(desired))
    return placed.set("status.resources", cpu(actual)).set("status.allocatedResources", {"cpu": actual})


def tolerating(operator, value):
    return P.spec(tolerations=[{"key": "level", "operator": operator, "value": value}])


def without_driver(**spec):
    driver = thing("CSIDriver", "disks.example.com", spec=spec)
    return [A, driver, storage_class(), volume("v"), claim("c", "v"), P.claims("c")]


def with_disks(field, driver):
    limit = csi_node("a", 1).set("spec.drivers", [{"name": driver, "allocatable": {"count": 1}}])
    first, second = ([{"name": "disk", field: {"volumeID": id}}] for id in "12")
    return [A, limit, pod("old").on("a").spec(volumes=first), P.spec(volumes=second)]


NOT_IN_PROD = {"namespaceSelector": {"matchExpressions": [expression("env", "NotIn", "prod")]}}
BESIDE_PROD = [
    A,
    namespace("live", env="prod"),
    pod("db", "live", app="db").on("a"),
    P.avoids(term=NOT_IN_PROD, app="db"),
]
LEVEL_5 = A.tainted("level", value="5")


def certified(key_type):
    return P.spec(volumes=[{"name": "v", "projected": {"sources": [{"podCertificate": {"keyType": key_type}}]}}])


COMPARING = "1.37 TaintTolerationComparisonOperators=true"
ZONE = "topology.kubernetes.io/zone"
OWN_CLAIM = claim("p-tmp", "v").set("metadata.ownerReferences", [{"uid": "p", "controller": True}])
EPHEMERAL = P.set("metadata.uid", "p").spec(volumes=[{"name": "tmp", "ephemeral": {}}])

# The objects, and the verdict on the pod p under each release with its feature gates.
CASES = {
    "one container grows as another shrinks": ([A, resizing((2, 1), (1, 2)), P], {"1.36": "no-fit", "1.37": "fits"}),
    "a container's shrink is pending": ([A, resizing((1, 4)), P], {"1.36": "no-fit", "1.37": "no-fit"}),
    "a container's growth is infeasible": (
        [A, resizing((9, 1)).append("status.conditions", INFEASIBLE), P],
        {"1.36": "fits", "1.37": "fits"},
    ),
    "a pod's shrink is pending": ([A, pod_level(1, 4), P], {"1.36": "no-fit", "1.37": "no-fit"}),
    "a pod's growth is infeasible": (
        [A, pod_level(9, 1).append("status.conditions", INFEASIBLE), P],
        {"1.36": "fits", "1.37": "fits"},
    ),
    "a feature is not declared": (
        [A, RESTARTER],
        {
            "1.35": "fits",
            "1.35 NodeDeclaredFeatures=true": "no-fit",
            "1.36": "no-fit",
            "1.36 NodeDeclaredFeatures=false": "fits",
            "1.37 NodeDeclaredFeatures=false": "no-fit",
        },
    ),
    "it is declared": ([A.set("status.declaredFeatures", [RESTART_ALL]), RESTARTER], {"1.37": "fits"}),
    "the host's network in a user namespace": ([A, P.spec(hostNetwork=True, hostUsers=False)], {"1.37": "no-fit"}),
    "a driver that insists is missing": (
        without_driver(preventPodSchedulingIfMissing=True),
        {"1.36": "unknown", "1.36 VolumeLimitScaling=true": "no-fit", "1.37": "no-fit"},
    ),
    "another driver is missing": (without_driver(), {"1.35 VolumeLimitScaling=true": "no-fit", "1.37": "fits"}),
    "an in-tree disk with no annotation": (with_disks("awsElasticBlockStore", EBS), {"1.35": "fits", "1.36": "no-fit"}),
    "a Portworx volume": (with_disks("portworxVolume", "pxd.portworx.com"), {"1.35": "fits", "1.36": "no-fit"}),
    "a negated namespace selector": (
        BESIDE_PROD,
        {
            **dict.fromkeys(("1.33.4", "1.35.11", "1.36.8", "1.37"), "fits"),
            **dict.fromkeys(("1.34.3", "1.35.4", "v1.36.3-eks-1"), "no-fit"),
            **dict.fromkeys(("1.34.9", "1.35.7", "1.36"), "unknown"),
        },
    ),
    "a taint above the toleration": ([LEVEL_5, tolerating("Gt", "4")], {"1.37": "unknown", COMPARING: "fits"}),
    "a taint that is not below it": ([LEVEL_5, tolerating("Lt", "5")], {COMPARING: "no-fit"}),
    "a number with a leading zero": ([LEVEL_5, tolerating("Gt", "04")], {COMPARING: "no-fit"}),
    "an ephemeral volume's zone label": (
        [A.labelled({ZONE: "east"}), volume("v").labelled({ZONE: "west"}), OWN_CLAIM, EPHEMERAL],
        {"1.37": "fits"},
    ),
    "a nominee shares the volume that is one too many": (
        [A, csi_node("a", 0), volume("v"), claim("c", "v"), pod("vip").claims("c").nominated("a"), P.claims("c")],
        {"1.34": "no-fit", "1.37": "no-fit"},
    ),
    "a gang": ([A, P.spec(schedulingGroup={"podGroupName": "g"})], {"1.37": "unknown"}),
    "an eviction responder": ([A, P.spec(evictionResponders=[{"name": "x"}])], {"1.37": "fits"}),
    "a new field in a container": (
        [A, P.append("spec.containers", {"name": "b", "securityContext": {"cgroupOptions": {}}})],
        {"1.38": "unknown"},
    ),
    "a new field in a volume": ([A, P.spec(volumes=[{"name": "v", "emptyDir": {"tier": "x"}}])], {"1.38": "unknown"}),
    "a new field in the status": ([A, P.set("status.placementHint", "x")], {"1.38": "unknown"}),
    "a new value of a harmless field": ([A, P.spec(dnsPolicy="Mesh")], {"1.38": "unknown"}),
    "a new value of a field that is read": (
        [A, P.spec(topologySpreadConstraints=[{"topologyKey": "zone", "whenUnsatisfiable": "Wait"}])],
        {"1.38": "unknown"},
    ),
    "a known type of key": ([A, certified("ED25519")], {"1.38": "fits"}),
    "a new type of key": ([A, certified("SLHDSA")], {"1.38": "unknown"}),
    "a type of key that needs a feature": ([A, certified("MLDSA65")], {"1.38": "no-fit"}),
    "that feature is declared": (
        [A.set("status.declaredFeatures", ["PodCertificateMLDSA"]), certified("MLDSA65")],
        {"1.38": "fits"},
    ),
    "a limit on processes": ([A, P.spec(resources={"limits": {"pid": "1024"}})], {"1.38": "no-fit"}),
    "a neighbour's limit on processes": (
        [A, pod("old").on("a").spec(resources={"limits": {"pid": "1024"}}), P],
        {"1.38": "fits"},
    ),
    "a neighbour's new pod-level resource": (
        [A, pod("old").on("a").spec(resources={"requests": {"ephemeral-storage": "1Gi"}}), P],
        {"1.38": "unknown"},
    ),
    "a new field that is null": ([A, P.set("spec.podNetwork", None)], {"1.38": "fits"}),
    "a neighbour's new field about room": (
        [A, pod("old").on("a").set("status.extraNodeAllocatableResources", [{}]), P],
        {"1.38": "unknown"},
    ),
    "a neighbour's other new field": ([A, pod("old").on("a").set("status.placementHint", "x"), P], {"1.38": "fits"}),
}


@pytest.mark.parametrize(("objects", "verdicts"), CASES.values(), ids=CASES)
def test_verdict_by_release(objects, verdicts):
    def verdict(setting):
        version, *gates = setting.split()
        given = config_from_flags(version, None, None, None, gates).feature_gates
        processor = Scenario(*objects, kubernetes_version=version, feature_gates=given).processor
        assert processor.verdict("default/p") == processor.explain("default/p").verdict
        return processor.verdict("default/p")

    assert {setting: verdict(setting) for setting in verdicts} == verdicts


def test_a_resize_is_counted_again_when_the_release_changes():
    play = Scenario(A, resizing((2, 1), (1, 2)), P, server_version="v1.37.2")
    for version, fitting in (("v1.36.1", []), ("v1.37.2", ["a"])):
        play.send(events.with_payload(0, events.CONFIG, Config(server_version=version)))
        assert play.fitting() == fitting


def test_gates_follow_the_emulated_release_and_fixes_the_binary():
    behaviour = behaviour_of("v1.37.2", emulated="1.35")
    assert "NodeDeclaredFeatures" not in behaviour.gates
    assert behaviour.resizes_count_by_pod
    assert Scenario(A, RESTARTER, server_version="v1.37.2", emulated_version="1.35").fitting() == ["a"]


@pytest.mark.parametrize(
    ("lists", "gates"),
    [(None, None), ([""], {}), (["A=true, kube:B=False", "A=0,"], {"A": False, "B": False})],
)
def test_the_flag_is_read_as_the_scheduler_reads_it(lists, gates):
    assert config_from_flags(None, None, None, None, lists).feature_gates == gates


@pytest.mark.parametrize("text", ["A", "A=maybe", "=true", "nodedeclaredfeatures=true"])
def test_a_bad_gate_is_named(text):
    with pytest.raises(UserError, match="--feature-gates"):
        config_from_flags(None, None, None, None, [text])


FOREIGN = pod("vip").requests(cpu=4).spec(schedulerName="other").nominated("a")
ONE_PROFILE = SchedulerConfig((Profile("default-scheduler"),))
TWO_PROFILES = SchedulerConfig((*ONE_PROFILE.profiles, Profile("other")))


@pytest.mark.parametrize(
    ("nominee", "scheduler", "fitting"),
    [
        (FOREIGN, None, ["a"]),
        (FOREIGN.rejected(), None, []),
        (FOREIGN.rejected(), ONE_PROFILE, ["a"]),
        (FOREIGN, TWO_PROFILES, []),
    ],
    ids=["another scheduler", "perhaps another profile", "known to be no profile", "another profile"],
)
def test_room_is_held_only_for_the_schedulers_own_nominees(nominee, scheduler, fitting):
    assert Scenario(A, nominee, P, scheduler=scheduler).fitting() == fitting


def freed(version):
    hog = pod("hog").requests(cpu=4).on("a")
    return Scenario(A, hog, kubernetes_version=version).wait(5).reject(P).wait(30).delete(hog).wait(1)


def test_a_nomination_with_no_rejection_is_a_wait_for_a_plugin():
    play = freed("1.35").put(P.rejected().nominated("a")).wait(120)
    assert play.alarms() == []
    assert play.processor.cluster.assumed_pods["default/p"].node == "a"
    assert play.put(P.rejected("1 Insufficient memory")).processor.cluster.assumed_pods == {}
    assert freed("1.34").put(P.rejected().nominated("a")).wait(120).alarms() == [("requeue-miss", "default/p")]


def test_a_nomination_from_before_the_history_may_be_such_a_wait():
    alarms = [
        Scenario(A, P.rejected().nominated("a"), kubernetes_version=each).wait(60).alarms() for each in ("1.34", "1.35")
    ]
    assert alarms == [[("requeue-miss", "default/p")], []]


def test_a_feature_that_a_node_comes_to_declare_is_a_cause():
    play = Scenario(A).wait(5).reject(RESTARTER, "1 node(s) didn't match Pod's required features").wait(30)
    miss = play.put(A.set("status.declaredFeatures", [RESTART_ALL])).wait(30).only("requeue-miss")
    assert (miss.severity, miss.cause) == ("warning", "Node/a")
    assert f"declared the feature {RESTART_ALL}" in miss.summary


def test_a_preemptor_is_not_taken_for_assumed():
    play = Scenario(A, pod("hog").requests(cpu=4).on("a"), kubernetes_version="1.37").reject(P)
    assert play.put(P.rejected().nominated("a")).processor.cluster.assumed_pods == {}


def test_a_gang_is_unknown_and_no_finding():
    member = P.spec(schedulingGroup={"podGroupName": "g"})
    play = Scenario(A).wait(5).put(member, member.with_message("pod group is unschedulable")).wait(90)
    assert [finding.kind for finding in play.findings()] == []
    assert play.processor.coverage().unknown == {"unmodelled": 1}


def test_the_coverage_line_tells_of_a_newer_release():
    lines = [
        describe_coverage(Scenario(A, server_version=each).processor.coverage()) for each in ("v1.37.9", "v1.99.0")
    ]
    assert ["newer than the model" in line for line in lines] == [False, True]
