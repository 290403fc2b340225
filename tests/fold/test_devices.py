import random

import pytest

from tests.support.builders import claim, node, pod, storage_class
from tests.support.devices import (
    SHORTAGE,
    allocated,
    asking,
    device,
    device_claim,
    device_class,
    devices_on,
    holding,
    replica,
    request,
    taint_rule,
)
from tests.support.scenario import Scenario, seconds

RESOURCE = "example.com/gpu"
MAPPED = device_class(extendedResourceName=RESOURCE)
EXTENDED = pod("p").requests({RESOURCE: 1})
HELD, HOLDER = holding("first", "a")
MISS = [("requeue-miss", "default/p")]


def cluster(*objects):
    return Scenario(node("a"), device_class(), devices_on("a"), *objects, kubernetes_version="1.37.2").wait(10)


def waiting(*objects):
    """The pod p is rejected, since another holds the only device."""
    return cluster(HELD, HOLDER, *objects).put(device_claim()).reject(asking(), SHORTAGE).wait(10)


def test_a_device_is_free_once_its_claim_is_released_and_not_when_its_pod_goes():
    play = waiting().delete(HOLDER).wait(40)
    assert play.findings() == []
    miss = play.put(device_claim("first")).wait(40).only("requeue-miss")
    assert (miss.severity, miss.cause, seconds(miss.since)) == ("warning", "ResourceClaim/default/first", 60)
    assert "gave up its devices" in miss.summary


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [(devices_on("a", name="stray"), "ResourceSlice/stray"), (taint_rule(pool="a"), "DeviceTaintRule/rule")],
)
def test_a_miss_names_the_object_whose_deletion_freed_a_device(obstacle, cause):
    play = cluster(obstacle, device_claim()).reject(asking(), SHORTAGE).wait(10).delete(obstacle).wait(40)
    assert (play.alarms(), play.only("requeue-miss").cause) == (MISS, cause)


def test_a_new_class_frees_a_pod_that_asks_for_its_resource():
    play = cluster().reject(EXTENDED, f"1 Insufficient {RESOURCE}").wait(10).put(MAPPED).wait(40)
    assert (play.alarms(), play.only("requeue-miss").cause) == (MISS, "DeviceClass/gpu")


def test_a_pod_whose_claim_is_reserved_waits_for_its_device_and_is_not_missed():
    play = waiting().delete(HOLDER).put(device_claim("first"), allocated(device_claim(), "a", to="p")).wait(120)
    assert play.findings() == []
    assert play.processor.cluster.assumed_pods["default/p"].node == "a"


def test_a_pod_that_waits_for_its_volume_holds_a_device_that_no_claim_shows():
    rival = asking("rival").claims("data")
    play = waiting(storage_class(), claim("data"), device_claim("rival")).reject(rival, SHORTAGE).wait(5)
    play.delete(HOLDER).put(device_claim("first"), claim("data", selected="a")).wait(60)
    assert play.findings() == []
    assert play.processor.explain("default/p").nodes[0].reasons[0].holders == ("default/rival",)
    assert play.delete(rival).wait(40).alarms() == MISS


def test_replicas_share_a_verdict_until_one_gets_the_device():
    play, replicas = cluster(HELD, HOLDER), [replica(f"r{number}") for number in range(3)]
    for made, each in replicas:
        play.put(made).reject(each, SHORTAGE)
    follower = play.processor.projections.pending_pods
    assert len({follower.class_of(f"default/r{number}") for number in range(3)}) == 1
    play.wait(10).delete(HOLDER).put(device_claim("first"), allocated(replicas[0][0], "a", to="r0"))
    assert play.put(replicas[0][1].on("a")).wait(60).findings() == []


def test_a_pod_is_rightly_not_tried_until_its_claim_exists():
    play = cluster().put(asking()).wait(120)
    assert play.findings() == []
    assert play.put(device_claim()).wait(90).alarms() == [("never-tried", "default/p")]


def test_a_binding_away_from_the_claims_devices_is_a_bad_placement():
    play = cluster(node("b"), HELD, HOLDER).bind(asking("p", "first"), "b").wait(15)
    assert "DynamicResources" in play.only("bad-placement").summary


def test_a_binding_that_overtakes_its_allocation_is_no_bad_placement():
    play = cluster(HELD, HOLDER, device_claim()).bind(asking(), "a").wait(1)
    assert play.put(device_claim("first"), allocated(device_claim(), "a", to="p")).wait(15).findings() == []


def test_without_device_objects_only_the_verdicts_that_need_them_are_lost():
    play = cluster(MAPPED, node("b").offers({RESOURCE: 1}), pod("user").requests({RESOURCE: 1}).on("b"))
    for kind in ("DeviceClass", "ResourceSlice", "ResourceClaim", "DeviceTaintRule"):
        play.cut(kind)
    play.processor.cluster.put("DeviceClass", "gpu", None)  # as if it had never been seen
    play.bind(pod("served").requests({RESOURCE: 1}), "a").put(device_claim("q")).reject(asking("q"), SHORTAGE)
    play.reject(EXTENDED, f"2 Insufficient {RESOURCE}", nodes=2).wait(15)
    assert play.findings() == []
    assert [each.verdict for each in play.processor.explain("default/p").nodes] == ["unknown", "no-fit"]
    assert play.processor.verdict("default/q") == "unknown"
    assert play.delete(pod("user").on("b")).wait(40).alarms() == MISS


def _change_something(play, rng, number):
    name, where = f"r{rng.randrange(6)}", rng.choice("ab")
    made, each = replica(name, request(count=1 + int(name[1]) % 2))
    action = rng.randrange(8)
    if action < 2:
        play.put(*[made][:action]).put(each.rejected(SHORTAGE, nodes=2))
    elif action == 2:
        play.put(made)
    elif action == 3:
        play.put(allocated(made, where, f"gpu-{rng.randrange(2)}", to=rng.choice([name, None])))
    elif action == 4:
        play.put(
            devices_on(where, *(device(f"gpu-{n}") for n in range(rng.randint(1, 2))), slices=rng.choice([1, 1, 2]))
        )
    elif action == 5:
        play.put(rng.choice([MAPPED, device_class()]), taint_rule(pool=rng.choice("abc")))
    elif action == 6:
        play.reject(pod(f"e{number % 3}").requests({RESOURCE: 1}), SHORTAGE, nodes=2)
    elif ("ResourceClaim", "default", f"{name}-gpu") in play.objects:
        play.delete(made)


@pytest.mark.parametrize("seed", range(8))
def test_the_tracker_agrees_with_a_plain_recomputation(seed):
    rng, play = random.Random(seed), cluster(node("b"))
    follower = play.processor.projections.pending_pods
    for number in range(80):
        _change_something(play, rng, number)
        play.wait(rng.choice([0, 0, 1]))
        for key in play.processor.unbound_pods():
            if shape := follower.settled_class(key):
                assert (shape.feasible_node is not None) == bool(play.fitting(key)), (number, key)
    assert play.processor.errors == 0
