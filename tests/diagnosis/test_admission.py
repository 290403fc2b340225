"""What `why` says of Kueue's Workloads, and of what owns them."""

import pytest

from streams.explain.diagnoser import Diagnoser
from streams.kueue.diagnosis import kueue_workloads_of
from tests.support.builders import node, pod, thing
from tests.support.kueue_manifests import limit_range
from tests.support.kueue_scenario import (
    NO_QUOTA,
    TAINT,
    WithKueue,
    cluster_queue,
    condition,
    flavor,
    kueue_lease,
    local_queue,
    workload,
)
from tests.support.scenario import START, Scenario

TRAIN = workload(count=2).refused(NO_QUOTA)
HOLDER = workload("holder", cpu=3).admitted()
RESERVED = TRAIN.admitted().set("status.conditions", [condition("QuotaReserved")])
WITH_DISK = workload(count=2, also={"ephemeral-storage": 1})
REPORTED = [{"name": "spot", "resources": [{"name": "cpu", "total": "3"}]}]


def cluster(*objects):
    return Scenario(flavor(), cluster_queue(), local_queue(), TRAIN, *objects).wait(1)


def diagnoser(scenario):
    return Diagnoser(scenario.processor.context, scenario.processor.open_findings())


def diagnosis(scenario, name="Workload/default/train"):
    (found,) = kueue_workloads_of(scenario.processor.cluster, name)
    return diagnoser(scenario).diagnose_admission(found)


CASES = {
    "quota is held": (
        [HOLDER],
        "no-fit",
        "it needs 4 cpu in flavor spot, and 1 of 4 are free, with quota held by default/holder (3). "
        "Raise the nominalQuota of flavor spot in ClusterQueue main by 3 cpu.",
    ),
    "quota is lent": (
        [cluster_queue(cohortName="all"), cluster_queue("other", 0, cohortName="all"), HOLDER.admitted("other")],
        "no-fit",
        "held by default/holder (3 in ClusterQueue other)",
    ),
    "its holders are not in the input": (
        [cluster_queue().set("status.flavorsReservation", REPORTED)],
        "no-fit",
        "held by Workloads that cannot be seen",
    ),
    "it is too large": ([cluster_queue(cpu=3)], "no-fit", "can never have more than 3"),
    "a taint": ([flavor(nodeTaints=[TAINT])], "no-fit", "taint spot:NoSchedule. Tolerate the taint spot:NoSchedule."),
    "a LimitRange": (
        [limit_range("small", {"type": "Container", "max": {"cpu": "1"}})],
        "no-fit",
        "has 2 cpu, and LimitRange default/small allows at most 1. Loosen LimitRange default/small.",
    ),
    "a typo": ([workload(queue="mian")], "no-fit", "its LocalQueue default/mian does not exist"),
    "a strict queue": (
        [cluster_queue(queueingStrategy="StrictFIFO"), workload("large", cpu=9, priority=1)],
        "no-fit",
        "default/large is first. That one cannot be admitted: in ClusterQueue main, it needs 9 cpu",
    ),
    "a check": (
        [RESERVED.set("status.admissionChecks", [{"name": "provision", "state": "Pending"}])],
        "fits",
        "waits for the admission check provision",
    ),
    "deactivated": ([TRAIN.spec(active=False)], "no-fit", "spec.active is false"),
    "admitted": ([TRAIN.admitted()], "fits", "holds 4 cpu in flavor spot"),
    "a topology": ([flavor(topologyName="racks")], "unknown", "has a topology. Kueue last said: couldn't"),
    "an unknown reason": ([TRAIN.refused("zzz", "Hibernating")], "unknown", "the reason Hibernating"),
    "an unknown message": ([TRAIN.refused("the moon is full")], "unknown", "Kueue last said: the moon is full"),
    "its queue was once missing": (
        [TRAIN.refused("LocalQueue main doesn't exist", "Inadmissible")],
        "fits",
        "its turn",
    ),
    "admissions are blocked": (
        [workload("slow", cpu=0).admitted(), TRAIN.refused("waiting", "WaitingForPodsReady")],
        "fits",
        "until the pods of default/slow are ready",
    ),
    "it was evicted": (
        [TRAIN.having("Evicted").having("Requeued", "False", "PodsReadyTimeout")],
        "no-fit",
        "was evicted (PodsReadyTimeout)",
    ),
    "its device class is not mapped": (
        [TRAIN.append("status.conditions", condition("Requeued", "False", "Inadmissible", message="not mapped"))],
        "no-fit",
        "was taken out of its queue (Inadmissible: not mapped)",
    ),
    "an uncovered resource": ([WITH_DISK], "no-fit", "it requests ephemeral-storage, of which"),
    "Kueue has let that resource pass": (
        [WITH_DISK, workload("holder", cpu=3, also={"ephemeral-storage": 1}).admitted()],
        "no-fit",
        "it needs 4 cpu",
    ),
    "Kueue has converted its twin's requests": (
        [
            WITH_DISK,
            WITH_DISK.refused(NO_QUOTA)
            .set("metadata.name", "twin")
            .set("status.resourceRequests", [{"name": "main", "resources": {"cpu": 10}}]),
        ],
        "no-fit",
        "it needs 10 cpu",
    ),
    "Kueue is down": ([kueue_lease(START - 10**9)], "fits", "Kueue has not renewed its Lease"),
}


@pytest.mark.parametrize(("objects", "verdict", "words"), CASES.values(), ids=CASES)
def test_the_diagnosis(objects, verdict, words):
    found = diagnosis(cluster(*objects))
    assert words in found.text
    assert found.verdict == verdict


def test_a_remedy_that_would_not_be_enough_is_left_out():
    limits = limit_range("small", {"type": "Container", "max": {"cpu": "1"}})
    assert [each.frees for each in diagnosis(cluster(limits)).remedies] == [2]
    assert diagnosis(cluster(limits, HOLDER)).remedies == ()


def test_a_blind_watch_gives_no_verdict():
    assert diagnosis(cluster(HOLDER).cut("ResourceFlavor")).verdict == "unknown"


def test_a_dump_of_workloads_alone_gives_kueues_words():
    assert "no LocalQueue at all. Kueue last said: couldn't assign" in diagnosis(Scenario(TRAIN)).text


def test_a_miss_is_the_diagnosis():
    scenario = WithKueue(flavor(nodeTaints=[TAINT]), cluster_queue(), local_queue(), TRAIN.refused())
    assert "Restart Kueue" in diagnosis(scenario.wait(5).put(flavor()).wait(30)).text


def test_owners_give_their_workloads_diagnosis():
    def owned(built, kind, name):
        return built.set("metadata.ownerReferences", [{"kind": kind, "name": name, "controller": True}])

    job = owned(thing("Job", "nightly-1", "default", spec={"suspend": True}), "CronJob", "nightly")
    scenario = cluster(HOLDER, job, owned(TRAIN, "Job", "nightly-1"))
    for kind, name in (("job", "nightly-1"), ("cj", "nightly"), ("workloads.kueue.x-k8s.io", "train")):
        assert "default/holder" in diagnosis(scenario, scenario.processor.workloads().find(kind, "default", name)).text

    gated = pod("p").spec(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    scenario = cluster(node("n1"), HOLDER, gated, owned(TRAIN, "Pod", "p"))
    assert "default/holder" in diagnoser(scenario).diagnose_pod("default/p").text
