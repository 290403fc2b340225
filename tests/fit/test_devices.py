import pytest

from streams.framework.binding import bind
from streams.plugins.dynamic_resources.allocation import allocate
from tests.support.builders import expression, node, pod
from tests.support.devices import (
    DRIVER,
    GPU,
    allocated,
    asking,
    device,
    device_claim,
    device_class,
    devices_on,
    holding,
    partition,
    partitioned,
    replica,
    request,
    shared_device,
    taint_rule,
)
from tests.support.scenario import Scenario

NUMA = f"{DRIVER}/numa"
BIG = f'{GPU}.model == "big"'
TWO = (device("gpu-0", model="big", numa=0), device("gpu-1", model="small", numa=1))
ONE_SLICE_OF_TWO = devices_on("a", slices=2)
TAINTED = devices_on("a", device(fields={"taints": [{"key": "hot", "effect": "NoSchedule"}]}))
HALVES = partitioned("a", partition("whole", slots=2), partition("left", slots=1), partition("right", slots=1), slots=2)
HALF_USED = holding("other", "a", shareID="1", consumedCapacity={"memory": "5Gi"})
ZONE_ONE = {"nodeSelectorTerms": [{"matchExpressions": [expression("zone", "In", "one")]}]}
RESOURCE = "example.com/gpu"
MAPPED = device_class(extendedResourceName=RESOURCE)


def cluster(*objects, version="1.37.2"):
    """The nodes a and b, and the pod p with the claim p. Later objects replace earlier ones."""
    usual = (node("a", zone="one"), node("b"), device_class(), device_claim(), asking())
    return Scenario(*usual, *objects, kubernetes_version=version)


def on_a(*objects, **options):
    return cluster(*objects, **options).processor.explain("default/p").nodes[0]


FITS = {
    "a free device": [devices_on("a")],
    "the device that is left": [devices_on("a", *TWO), *holding("other", "a")],
    "only after a step back": [devices_on("a", *TWO), device_claim("p", request(), request(BIG))],
    "a later alternative": [devices_on("a"), device_claim("p", [request(count=2), request()])],
    "all that match": [devices_on("a", *TWO), device_claim("p", request(BIG, count=None)), *holding("o", "a", "gpu-1")],
    "distinct attributes": [devices_on("a", *TWO), device_claim("p", request(count=2), distinctAttribute=NUMA)],
    "a constraint on another request": [
        devices_on("a", *TWO),
        device_claim("p", request(), request(), matchAttribute=NUMA, requests=["r0"]),
    ],
    "a slice for a zone": [devices_on("far", nodeName=None, nodeSelector=ZONE_ONE)],
    "a device for a node": [
        devices_on("x", device(fields={"nodeName": "a"}), nodeName=None, perDeviceNodeSelection=True)
    ],
    "a tolerated taint": [TAINTED, device_claim("p", request(tolerations=[{"operator": "Exists"}]))],
    "a taint with no effect": [devices_on("a"), taint_rule("None", pool="a")],
    "both halves": [*HALVES, device_claim("p", request(count=2))],
    "the rest of a shared device": [
        devices_on("a", shared_device()),
        *HALF_USED,
        device_claim("p", request(memory="5Gi")),
    ],
    "a default share": [devices_on("a", shared_device(default="1Gi")), *HALF_USED],
    "admin access to a device in use": [
        devices_on("a"),
        *holding("o", "a"),
        device_claim("p", request(adminAccess=True)),
    ],
    "beside admin access": [devices_on("a"), *holding("other", "a", adminAccess=True)],
    "a claim that is shared": [devices_on("a"), *holding("other", "a"), asking("p", "other")],
    "a generated claim": [devices_on("a"), *replica("p")],
    "a slice in v1beta1": [
        devices_on("a", {"name": "x", "basic": {"attributes": TWO[0]["attributes"]}}),
        device_claim("p", request(BIG)),
    ],
    "an extended resource": [MAPPED, devices_on("a"), pod("p").requests({RESOURCE: 1})],
    "a class as a resource": [devices_on("a"), pod("p").requests({"deviceclass.resource.kubernetes.io/gpu": 1})],
}


@pytest.mark.parametrize("objects", FITS.values(), ids=FITS)
def test_the_pod_fits_the_node_that_has_its_devices(objects):
    assert cluster(*objects).fitting() == ["a"]


REFUSED = {
    "no device": ([], "needs 1 device of class gpu, the node has none"),
    "too few": ([devices_on("a"), device_claim("p", request(count=2))], "the node has only 1"),
    "no match": ([devices_on("a", TWO[1]), device_claim("p", request(BIG))], f"none on the node matches `{BIG}`"),
    "held": ([devices_on("a"), *holding("other", "a")], "0 of 1 free, held by default/other"),
    "held for no pod": (
        [devices_on("a"), allocated(device_claim("old"), "a")],
        "the claim default/old (which no pod uses)",
    ),
    "one of all is held": (
        [devices_on("a", *TWO), *holding("other", "a"), device_claim("p", request(count=None))],
        "needs all devices of class gpu, 1 of 2 free",
    ),
    "two claims, one device": ([devices_on("a"), device_claim("q"), asking("p", "p", "q")], "requests together"),
    "no two alike": (
        [devices_on("a", *TWO), device_claim("p", request(count=2), matchAttribute=NUMA)],
        f"no set of free devices with the same {NUMA}",
    ),
    "values of two types": (
        [
            devices_on("a", device("x", numa=1), device("y", numa=True)),
            device_claim("p", request(count=2), matchAttribute=NUMA),
        ],
        "no set of free devices",
    ),
    "a taint": ([TAINTED], "1 tainted hot:NoSchedule"),
    "a taint rule for all devices": ([devices_on("a"), taint_rule(all=True)], "1 tainted hot:NoSchedule"),
    "a taint rule": ([devices_on("a"), taint_rule(driver=DRIVER)], "1 tainted hot:NoSchedule"),
    "another partition": ([*HALVES, *holding("other", "a", "whole")], "0 of 3 free, held by default/other"),
    "an overdrawn counter that it does not use": (
        [
            *partitioned("a", partition("x", slots=2), partition("y", cores=1), slots=1, cores=1),
            *holding("other", "a", "x"),
        ],
        "0 of 2 free, held by default/other",
    ),
    "partitions that overlap": ([*HALVES, device_claim("p", request(count=3))], "together"),
    "a share that is rounded up": (
        [
            devices_on("a", shared_device(default="2Gi", validRange={"min": "2Gi", "step": "2Gi"})),
            *HALF_USED,
            device_claim("p", request(memory="5Gi")),
        ],
        "held by default/other",
    ),
    "no valid share": (
        [devices_on("a", shared_device(validValues=["1Gi"])), device_claim("p", request(memory="2Gi"))],
        "none on the node offers 2Gi memory",
    ),
    "an incomplete pool": ([ONE_SLICE_OF_TWO], f"skips the pool {DRIVER}/a, which has 1 slice and declares 2"),
    "an invalid pool": ([ONE_SLICE_OF_TWO, devices_on("a", name="twin", slices=2)], "lists the device gpu-0 twice"),
    "an old generation": (
        [devices_on("a", TWO[0]), devices_on("a", TWO[1], name="new", generation=2), device_claim("p", request(BIG))],
        "none on the node matches",
    ),
    "allocated elsewhere": ([devices_on("a"), allocated(device_claim(), "b")], "cannot reach the devices"),
    "no class": ([devices_on("a"), device_claim("p", [request(), request(of_class="x")])], "class x does not exist"),
    "no claim": ([devices_on("a"), asking("p", "gone")], "claim default/gone does not exist"),
    "not generated yet": ([replica("p")[1].set("status", {})], "has not been made from its template"),
    "an extended resource that is held": (
        [MAPPED, devices_on("a"), *holding("other", "a"), pod("p").requests({RESOURCE: 1})],
        "held by default/other",
    ),
}


@pytest.mark.parametrize(("objects", "words"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_says_what_is_lacking(objects, words):
    found = on_a(*objects)
    (reason,) = found.reasons
    assert (found.verdict, reason.plugin) == ("no-fit", "DynamicResources")
    assert words in reason.message
    assert reason.holders == (("default/other",) if "default/other" in reason.message else ())


MANY = [device(f"gpu-{n}", numa=n) for n in range(30)]
UNKNOWN = {
    "a selector that fails": ([devices_on("a"), device_claim("p", request(BIG))], "fails on the device gpu-0"),
    "all of an incomplete pool": ([ONE_SLICE_OF_TWO, device_claim("p", request(count=None))], "is for all devices"),
    "too many for a claim": ([devices_on("a"), device_claim("p", request(count=33))], "may have 32"),
    "a new field of a device": ([devices_on("a", device(fields={"moods": []}))], "the field moods"),
    "a new field of a request": ([devices_on("a"), device_claim("p", request(nearTo="x"))], "the field nearTo"),
    "a long search": (
        [devices_on("a", *MANY), device_claim("p", request(count=15), request(count=16), distinctAttribute=NUMA)],
        "given up after 20,000 steps",
    ),
}


@pytest.mark.parametrize(("objects", "words"), UNKNOWN.values(), ids=UNKNOWN)
def test_what_cannot_be_decided_is_unknown(objects, words):
    found = on_a(*objects)
    assert found.verdict == "unknown"
    assert words in found.reasons[0].message


def test_devices_that_are_alike_are_not_tried_in_every_order():
    assert on_a(devices_on("a", *MANY), device_claim("p", request(count=15), request(count=16))).verdict == "no-fit"


def test_an_error_on_one_node_is_known_to_keep_the_pod_off_the_others():
    failed = asking().with_message('running "DynamicResources" filter plugin: claim default/p: CEL runtime error')
    play = cluster(devices_on("a", *TWO), devices_on("b"), device_claim("p", request(BIG)), failed)
    assert play.processor.verdict("default/p") == "unknown"
    assert play.put(devices_on("b", TWO[1])).fitting() == ["a"]


TAINTED_WHOLE = partition("whole", slots=1) | {"taints": [{"key": "hot", "effect": "NoSchedule"}]}
BY_VERSION = {
    "device claims": ([devices_on("a")], {"1.33.4": "unknown", "1.34.3": "fits"}),
    "an incomplete pool": ([ONE_SLICE_OF_TWO], {"1.34.3": "fits", "1.35.4": "no-fit"}),
    "extended resources": (FITS["an extended resource"], {"1.35.4": "no-fit", "1.36.1": "fits"}),
    "a selector that fails after a match": (
        [devices_on("a", TWO[0], device("x")), device_claim("p", request(BIG))],
        {"1.35.4": "unknown", "1.36.1": "fits"},
    ),
    "all devices as a later alternative": (
        [devices_on("a", *TWO), device_claim("p", [request(count=3), request(count=None)])],
        {"1.35.4": "no-fit", "1.36.1": "fits"},
    ),
    "all devices of two pools as a later alternative": (
        [
            devices_on("a"),
            devices_on("far", nodeName=None, nodeSelector=ZONE_ONE),
            *holding("other", "a"),
            device_claim("p", [request("false"), request(count=None)]),
        ],
        {"1.35.4": "unknown", "1.36.1": "no-fit"},
    ),
    "all devices of two slices as a later alternative": (
        [
            devices_on("a", TWO[0], slices=2),
            devices_on("a", TWO[1], name="second", slices=2),
            *holding("other", "a"),
            device_claim("p", [request("false"), request(count=None)]),
        ],
        {"1.35.4": "unknown", "1.36.1": "no-fit"},
    ),
    "all devices, of which one is a partition": (
        [*partitioned("a", partition("x", slots=1), slots=1), device_claim("p", request(count=None))],
        {"1.36.1": "unknown", "1.36.2": "fits"},
    ),
    "a tainted partition comes first": (
        partitioned("a", TAINTED_WHOLE, partition("other", slots=1), slots=1),
        {"1.36.1": "no-fit", "1.36.3": "fits"},
    ),
}


@pytest.mark.parametrize(("objects", "verdicts"), BY_VERSION.values(), ids=BY_VERSION)
def test_releases_differ(objects, verdicts):
    assert {version: on_a(*objects, version=version).verdict for version in verdicts} == verdicts


def test_a_node_that_advertises_the_resource_serves_it_itself():
    asks = pod("p").requests({RESOURCE: 2})
    play = cluster(
        MAPPED, devices_on("a", *TWO), node("a").offers({RESOURCE: 1}), node("b").offers({RESOURCE: 2}), asks
    )
    assert play.fitting() == ["b"]


def test_the_newest_class_stands_behind_a_resource():
    newer = device_class("small", f"!({BIG})", extendedResourceName=RESOURCE)
    older = MAPPED.set("metadata.creationTimestamp", "2026-01-01T00:00:00Z")
    slices = devices_on("a", TWO[0]), devices_on("b", TWO[1])
    play = cluster(older, *slices, pod("p").requests({RESOURCE: 1}))
    assert play.put(newer.set("metadata.creationTimestamp", "2026-02-01T00:00:00Z")).fitting() == ["b"]


def test_a_bound_pod_is_judged_as_if_it_had_no_devices_yet():
    assert cluster(devices_on("a"), devices_on("b"), *holding("p", "a")).fitting() == ["a", "b"]


def test_a_rule_without_a_selector_is_known_to_taint_nothing_only_from_1_38():
    objects = devices_on("a"), taint_rule().set("spec.deviceSelector", None)
    assert [on_a(*objects, version=version).verdict for version in ("1.37.2", "1.38.0")] == ["unknown", "fits"]


def test_a_feature_that_the_scheduler_missed_is_needed_for_certainty():
    refused = asking().rejected("2 node does not declare the DRAOptionalNodeOperations feature")
    declaring = node("b").set("status.declaredFeatures", ["DRAOptionalNodeOperations"])
    play = cluster(devices_on("a"), devices_on("b"), declaring, refused, version="1.38.0")
    assert {each.node: each.verdict for each in play.processor.explain("default/p").nodes} == {
        "a": "unknown",
        "b": "fits",
    }


def test_an_earlier_alternative_scores_better():
    listed = device_claim("p", [request(BIG), request()])
    nodes = cluster(devices_on("a", TWO[1]), devices_on("b", TWO[0]), listed).processor.explain("default/p").nodes
    assert [each.scores["DynamicResources"] for each in nodes] == [174, 200]


def test_a_pod_that_is_placed_in_the_model_holds_its_devices_until_they_are_released():
    play = cluster(devices_on("a"), device_claim("q"), asking("q"))
    state, behaviour = play.processor.cluster, play.processor.cluster.setup.behaviour
    placed = state.pods["default/q"]
    assert allocate(placed, state.nodes["b"], state, behaviour) is None
    claims = allocate(placed, state.nodes["a"], state, behaviour)
    assert claims
    with state.fork() as fork:
        bind(fork, placed, state.nodes["a"])
        assert play.fitting() == []
        fork.remove_pod(placed.key)
        assert play.fitting() == ["a"]
