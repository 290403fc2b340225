"""Long queues: the fold's work grows no faster than the queue, and pods that share a shape are truly alike."""

import os
import random
import sys
from itertools import pairwise

import pytest

from streams.framework.cycle import SchedulingCycle
from streams.processor import Processor
from streams.timestamps import SECOND
from tests.support import builders as b
from tests.support import devices
from tests.support import kueue_scenario as kueue
from tests.support.scenario import Scenario, passes

NODES = ("n0", "n1", "n2")
NO_CPU, REPELLED = "3 Insufficient cpu", "3 node(s) didn't match pod anti-affinity rules"
SEEDS = range(int(os.environ.get("SCHEDAUDIT_TEST_SEEDS", "25")))


def cluster():
    return Scenario(*(b.node(name, zone=name).offers(cpu=4, memory="64Gi", pods=110) for name in NODES))


def pause(play, seconds):
    before, play.now = play.now, play.now + round(seconds * SECOND)
    if before // (2 * SECOND) != play.now // (2 * SECOND):
        play.renew()


def take_turns(pods, words):
    """A pod runs on each node, and as each ends the next in the queue is bound."""
    play = cluster()
    for pod, node in zip(pods, NODES, strict=False):
        play.put(pod.on(node))
    for pod in pods[len(NODES) :]:
        play.reject(pod, words, len(NODES))
    for turn, (ended, waiting) in enumerate(zip(pods, pods[len(NODES) :], strict=False)):
        play.delete(ended.on(NODES[turn % len(NODES)]))
        pause(play, 0.05)
        play.bind(waiting, NODES[turn % len(NODES)])
        pause(play, 0.5)
    return play


def indexed_job(size, key=b.HOST):
    return take_turns([b.pod(f"p{n}", app="job", index=str(n)).avoids(key, app="job") for n in range(size)], REPELLED)


def batch_queue(size):
    return take_turns([b.pod(f"p{n}").requests(cpu=3, memory=f"{n + 1}Mi") for n in range(size)], NO_CPU)


def burst_of_misses(size, memory="64Gi"):
    play, pods = cluster(), [b.pod(f"p{n}").requests(cpu=5, memory=f"{n + 1}Mi") for n in range(size)]
    for pod in pods:
        play.reject(pod, NO_CPU, len(NODES))
    play.wait(5).put(b.node("big").offers(cpu=10_000, memory=memory, pods=10_000)).wait(40)
    assert len(play.alarms()) == size
    for pod in pods:
        play.bind(pod, "big")
    return play


def short_of_memory(size):
    play = cluster()
    for n in range(size):
        play.reject(b.pod(f"p{n}").requests(cpu=1, memory=f"{70_000 + n}Mi"), "3 Insufficient memory", len(NODES))
    for n in range(size):
        passing = b.pod(f"c{n}").requests(cpu=1)
        play.bind(passing, "n0").delete(passing.on("n0"))
        pause(play, 0.5)
    return play


def equal_device_claims(size):
    play = cluster().put(devices.device_class(), devices.devices_on("n0"), *devices.holding("p0", "n0"))
    for n in range(1, size):
        play.put(devices.device_claim(f"p{n}")).reject(devices.asking(f"p{n}"), devices.SHORTAGE)
    for n in range(1, size):
        play.delete(*devices.holding(f"p{n - 1}", "n0")[::-1])
        pause(play, 0.05)
        play.put(*devices.holding(f"p{n}", "n0"))
        pause(play, 0.5)
    return play


def local_volumes(size):
    """Half of the pods take a volume each, and the others wait for a larger one."""
    play = cluster().put(b.storage_class(provisioner="kubernetes.io/no-provisioner"))
    play.put(*(b.volume(f"v{n}", on="n0") for n in range(size)))
    for n in range(size):
        play.put(b.claim(f"large{n}", size="1Ti"))
        play.reject(b.pod(f"w{n}").claims(f"large{n}"), "3 node(s) didn't find available persistent volumes to bind", 3)
    for n in range(size):
        taker = b.pod(f"p{n}").claims(f"c{n}")
        bound = b.volume(f"v{n}", on="n0").spec(claimRef={"namespace": "default", "name": f"c{n}"})
        play.put(b.claim(f"c{n}"), taker, bound, b.claim(f"c{n}", f"v{n}")).bind(taker, "n0")
        pause(play, 0.5)
    return play


def distinct_workloads(size):
    queue = kueue.cluster_queue(cpu=1)
    play = cluster().put(b.namespace("default"), kueue.flavor(), queue, kueue.local_queue())
    waiting = [kueue.workload(f"w{n}", cpu=f"{600 + n}m") for n in range(size)]
    play.put(waiting[0].admitted(), *(each.refused(kueue.NO_QUOTA) for each in waiting[1:]))
    for ended, following in pairwise(waiting):
        play.delete(ended).put(following.admitted())
        pause(play, 1)
    return play


def lines_run(events):
    """A measure of work that does not depend on the machine or its load."""
    processor, count, earlier = Processor("test"), 0, sys.gettrace()

    def trace(_frame, _event, _argument):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        for event in events:
            processor.apply(event)
    finally:
        sys.settrace(earlier)
    assert processor.errors == 0
    return count


QUEUES = {
    "an indexed Job that avoids its own hosts": indexed_job,
    "the same by zone": lambda size: indexed_job(size, "zone"),
    "a batch queue of distinct requests": batch_queue,
    "a burst of misses": burst_of_misses,
    "the same, bound to a node with room for each but not for all": lambda size: burst_of_misses(size, f"{size}Mi"),
    "short of memory beside passing pods": short_of_memory,
    "equal device claims": equal_device_claims,
    "local volumes": local_volumes,
    "Kueue's Workloads with distinct requests": distinct_workloads,
}


@pytest.mark.parametrize("queue", QUEUES.values(), ids=QUEUES)
def test_the_work_for_a_pod_does_not_grow_with_the_queue(queue):
    short, medium, long = (lines_run(queue(size).events) for size in (20, 50, 110))
    assert (long - medium) / 60 < 1.05 * (medium - short) / 30


def test_a_label_splits_a_shape_only_once_a_selector_reads_it():
    play = Scenario(b.node("n0").offers(cpu=1), b.pod("filler").requests(cpu=1).on("n0"))
    for n in range(3):
        play.reject(b.pod(f"p{n}", index=str(n)).requests(cpu=1), "1 Insufficient cpu")
    class_of = play.processor.projections.pending_pods.class_of
    assert class_of("default/p0") is class_of("default/p1") is class_of("default/p2")

    play.put(b.pod("picky").avoids(b.HOST, index="0").on("n0"))
    assert class_of("default/p0") is not class_of("default/p1") is class_of("default/p2")
    play.wait(5).delete(b.pod("filler").on("n0")).wait(40)
    assert play.alarms() == [("requeue-miss", "default/p1"), ("requeue-miss", "default/p2")]


def step_among_replicas(play, rng, number):
    """Replicas differ only in their index, and other pods come and go that read it."""
    pick, key = rng.choice, rng.choice([b.HOST, "zone"])
    index, pods = pick("012"), [each for each in play.objects.values() if each["kind"] == "Pod"]
    replica, other = b.pod(f"p{number}", app="job", index=index).requests(cpu=1), b.pod(f"p{number}", index=index)
    readers = [
        other.avoids(key, index=pick("012")),
        other.avoids(key, app="job"),
        other.requests(cpu=pick([1, 2])),
        replica,
    ]
    waiting = [
        *[replica] * 4,
        replica.avoids("zone", app="job"),
        replica.joins("zone", index="0"),
        replica.spreads("zone", index="1"),
        replica.spreads("zone", {"matchLabelKeys": ["index"]}, app="job"),
    ]
    steps = [
        lambda: play.reject(pick(waiting), NO_CPU, len(NODES)),
        lambda: play.put(pick(readers).on(pick(NODES))),
        lambda: play.put(pick(readers).on(pick(NODES))),
        lambda: play.reject(pick(readers[:2]).nominated(pick(NODES)), NO_CPU, len(NODES)),
        lambda: pods and play.delete(pick(pods)),
        lambda: pods and play.delete(pick(pods)),
        lambda: pods and play.put(pick(pods).labelled(index=index)),
        lambda: pause(play, pick([0.2, 0.2, 2, 6])),
    ]
    pick(steps)()


@pytest.mark.parametrize("seed", SEEDS)
def test_pods_that_share_a_shape_fit_when_each_alone_would(seed):
    rng = random.Random(seed)
    play = Scenario(*(b.node(name, zone=zone).offers(cpu=2) for name, zone in zip(NODES, "aab", strict=True)))
    for number in range(100):
        step_among_replicas(play, rng, number)
    processor, fits_since = Processor("test"), {}
    for event in play.events:
        processor.apply(event)
        state, pending = processor.cluster, processor.projections.pending_pods
        for key in pending.rejected:
            filters = SchedulingCycle(state.pods[key], state).filters
            fits = any(passes(filters, node) for node in state.nodes.values())
            fits_since[key] = (fits_since.get(key) or event.time) if fits else None
        if rng.random() < 0.1:
            pending.settle()
            # A pod that fits when it is first rejected is dated back to the change that raced with that attempt.
            found = {key: it.fits_since and max(it.fits_since, it.first_seen) for key, it in pending.rejected.items()}
            assert found.items() <= fits_since.items()
        elif rng.random() < 0.03:
            processor = Processor.restore(processor.snapshot())
    assert fits_since
    assert processor.errors == 0
