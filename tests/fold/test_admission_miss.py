"""Kueue's faults and their look-alikes, in virtual time."""

import pytest

from streams.processor import Processor
from streams.timestamps import SECOND, format_time
from tests.support.builders import thing
from tests.support.kueue_manifests import cohort, cpu_quota, limit_range
from tests.support.kueue_scenario import (
    NO_QUOTA,
    OVER_LIMIT,
    TAINT,
    UNTOLERATED,
    WithKueue,
    cluster_queue,
    condition,
    flavor,
    kueue_lease,
    local_queue,
    two_flavor_queue,
    workload,
)
from tests.support.scenario import START, Scenario, seconds

KIND = "admission-miss"
TAINTED = flavor(nodeTaints=[TAINT])
TRAIN = workload()
HOLDER = workload("holder", cpu=3).admitted()
LIMITS = limit_range("small", {"type": "Container", "max": {"cpu": "1"}})
DEFAULT = thing("Namespace", "default")
WAITING = workload("next", cpu=1).refused("waiting for all admitted workloads to be in PodsReady condition", "Waiting")
GPU_FLAVOR = flavor("gpu", nodeLabels={"gpu": "a100"})
WANTS_GPU = workload(nodeSelector={"gpu": "a100"})
ON_GPU = workload("on-gpu", cpu=3).admitted(flavor="gpu")
NO_GPU_QUOTA = "insufficient unused quota for cpu in flavor gpu, 1 more needed"
MISMATCH = f"couldn't assign flavors to pod set main: flavor spot doesn't match node affinity, {NO_GPU_QUOTA}"
DISK = {"ephemeral-storage": 1}
IN_COHORT = cluster_queue(cpu=0, cohortName="all")


def refused(*objects, train=None, play=WithKueue, **options):
    """The Workload is refused at second 0, and it is now second 10."""
    scenario = play(DEFAULT, TAINTED, cluster_queue(), local_queue(), *objects, **options)
    train = train or TRAIN.refused()
    return scenario.put(train.set("status", {}), train).wait(10)


def warnings(scenario, kind=KIND):
    assert scenario.processor.errors == 0
    return [each for each in scenario.findings(kind) if each.severity == "warning"]


# The objects at the start, the refused Workload, the change, and its name.
MISSES = {
    "a taint is removed": ([], None, flavor(), "ResourceFlavor/spot"),
    "the reason is a finer one": ([], TRAIN.refused(reason="NoMatchingFlavor"), flavor(), "ResourceFlavor/spot"),
    "pods that are not ready block nothing": (
        [workload("slow", cpu=1).admitted().having("PodsReady", "False")],
        None,
        flavor(),
        "ResourceFlavor/spot",
    ),
    "Kueue lets an uncovered resource pass": (
        [workload("other", cpu=1, also=DISK).admitted()],
        workload(also=DISK).refused(),
        flavor(),
        "ResourceFlavor/spot",
    ),
    "an unknown clause is about another flavor": (
        [two_flavor_queue(), GPU_FLAVOR, ON_GPU],
        TRAIN.refused(f'Flavor "gpu" is resting, {UNTOLERATED}'),
        flavor(),
        "ResourceFlavor/spot",
    ),
    "room is freed beside a flavor that an older Kueue refuses": (
        [two_flavor_queue(), flavor(), GPU_FLAVOR, ON_GPU],
        WANTS_GPU.refused(MISMATCH),
        ON_GPU.having("Finished"),
        "Workload/default/on-gpu",
    ),
    "a toleration is added": ([], None, TAINTED.spec(tolerations=[TAINT]), "ResourceFlavor/spot"),
    "labels come to match": (
        [flavor(nodeLabels={"zone": "a"})],
        workload(nodeSelector={"zone": "b", "rack": "1"}).refused("flavor spot doesn't match node affinity"),
        flavor(nodeLabels={"zone": "b"}),
        "ResourceFlavor/spot",
    ),
    "a LimitRange is loosened": (
        [flavor(), LIMITS],
        TRAIN.refused(OVER_LIMIT, "Misconfigured"),
        limit_range("small", {"type": "Container", "max": {"cpu": "2"}}),
        "LimitRange/default/small",
    ),
    "a holder finishes": (
        [flavor(), HOLDER],
        TRAIN.refused(NO_QUOTA),
        HOLDER.having("Finished"),
        "Workload/default/holder",
    ),
    "a cohort gets quota": (
        [flavor(), IN_COHORT],
        TRAIN.refused(NO_QUOTA),
        cohort("all", cpu_quota("spot", 2)),
        "Cohort/all",
    ),
    "a v1beta1 queue joins a cohort": (
        [flavor(), cluster_queue(cpu=0), cohort("all", cpu_quota("spot", 2))],
        TRAIN.refused(NO_QUOTA),
        cluster_queue(cpu=0, cohort="all"),
        "ClusterQueue/main",
    ),
    "a namespace is labelled": (
        [flavor(), cluster_queue(namespaceSelector={"matchLabels": {"team": "x"}})],
        TRAIN.refused("Workload namespace doesn't match ClusterQueue selector"),
        DEFAULT.labelled(team="x"),
        "Namespace/default",
    ),
}


@pytest.mark.parametrize(("objects", "train", "change", "cause"), MISSES.values(), ids=MISSES)
def test_a_miss_is_dated_from_its_cause_and_ends_with_the_admission(objects, train, change, cause):
    scenario = refused(*objects, train=train).put(change).wait(19)
    assert not scenario.findings()
    (finding,) = warnings(scenario.wait(3))
    assert (finding.workload, finding.pod, finding.cause) == ("Workload/default/train", None, cause)
    assert (seconds(finding.since), finding.namespace) == (10, "default")
    assert "Kueue renewed its Lease" in str(finding.evidence)
    assert "admitted by ClusterQueue main" in scenario.put(TRAIN.admitted()).only(KIND).summary


STRICT = cluster_queue(queueingStrategy="StrictFIFO")
REFUSED = TRAIN.refused()
# What else is so when the taint goes.
QUIET = {
    "quota is used up": [HOLDER],
    "a LimitRange objects": [LIMITS],
    "the lender keeps its quota": [IN_COHORT, cluster_queue("other", limits={"lendingLimit": 1}, cohortName="all")],
    "borrowing is limited": [
        cluster_queue(cpu=0, limits={"borrowingLimit": 1}, cohortName="all"),
        cluster_queue("other", cohortName="all"),
    ],
    "the cohorts form a cycle": [
        cluster_queue(cohortName="a"),
        cohort("a", parentName="b"),
        cohort("b", parentName="a"),
    ],
    "another queue's first may claim the quota": [
        IN_COHORT,
        cluster_queue("other", cohortName="all", queueingStrategy="StrictFIFO"),
        local_queue("other"),
        workload("large", cpu=5, queue="other").refused(NO_QUOTA),
    ],
    "it is not first in a strict queue": [STRICT, workload("large", cpu=9, priority=1).refused(NO_QUOTA)],
    "another is preempting": [workload("large", cpu=9).refused("Pending the preemption of 1 workload(s)")],
    "the ClusterQueue is stopped": [cluster_queue(stopPolicy="Hold")],
    "the LocalQueue is stopped": [local_queue(stopPolicy="Hold")],
    "the queue selects no namespace": [cluster_queue(namespaceSelector=None)],
    "it is deactivated": [REFUSED.spec(active=False)],
    "it was edited": [REFUSED.set("metadata.generation", 2)],
    "it is gated": [REFUSED.annotated({"kueue.x-k8s.io/admission-gated-by": "example.com/gate"})],
    "it is not requeued": [REFUSED.having("Requeued", "False")],
    "it backs off": [REFUSED.set("status.requeueState.requeueAt", format_time(START + 600 * SECOND))],
    "a check has failed": [REFUSED.set("status.admissionChecks", [{"name": "provision", "state": "Retry"}])],
    "it has device claims": [workload(resourceClaims=[{"name": "gpu"}]).refused()],
    "admissions are blocked": [WAITING],
    "admissions are blocked, in finer words": [WAITING.refused("waiting", "WaitingForPodsReady")],
    "it is yet to be tried": [TRAIN.refused("Workload is pending evaluation", "PendingEvaluation")],
    "the reason is unknown": [TRAIN.refused(reason="Hibernating")],
    "its flavors are limited": [REFUSED.annotated({"kueue.x-k8s.io/workload-allowed-resource-flavors": "gpu"})],
    "Kueue may not let an uncovered resource pass": [workload(also=DISK).refused()],
    "a request of zero is refused": [
        workload(also={"example.com/gpu": 0}).refused("resource example.com/gpu unavailable in ClusterQueue")
    ],
}


@pytest.mark.parametrize("objects", QUIET.values(), ids=QUIET)
def test_a_look_alike_raises_nothing(objects):
    scenario = refused().put(*objects).wait(3).put(flavor()).wait(60)
    assert not warnings(scenario)
    assert not scenario.findings()


REPORTED = [{"name": "spot", "resources": [{"name": "cpu", "total": "3"}]}]
UNEXPLAINED = "cannot explain Kueue's refusal"
# What else is so when the taint goes, and words of the doubt.
DOUBTS = {
    "unseen holders": ([cluster_queue().set("status.flavorsReservation", REPORTED)], "more quota in use"),
    "an unknown message": ([TRAIN.refused("the moon is in the wrong phase")], UNEXPLAINED),
    "an unknown clause": ([TRAIN.refused(f"{UNTOLERATED}, the moon is full")], UNEXPLAINED),
    "an unseen LimitRange": ([TRAIN.refused(OVER_LIMIT)], UNEXPLAINED),
    "a shortage that cannot be seen": ([TRAIN.refused(NO_QUOTA)], UNEXPLAINED),
    "a mismatch that cannot be seen": ([TRAIN.refused("flavor spot doesn't match node affinity")], UNEXPLAINED),
    "a request of zero": ([workload(also={"example.com/gpu": 0}).refused()], "up to 0.15"),
    "another flavor's label key": ([two_flavor_queue(), GPU_FLAVOR, ON_GPU, WANTS_GPU.refused()], "before 0.17.6"),
    "an edited queue": (
        [
            cluster_queue()
            .set("metadata.generation", 2)
            .set("status.conditions", [condition("Active", observedGeneration=1)])
        ],
        "not acknowledged",
    ),
}


@pytest.mark.parametrize(("objects", "words"), DOUBTS.values(), ids=DOUBTS)
def test_a_doubt_makes_it_info(objects, words):
    finding = refused().put(*objects).wait(3).put(flavor()).wait(30).only(KIND)
    assert (finding.severity, words in finding.evidence[-1].text) == ("info", True)


def test_an_unexplained_shortage_stands_until_there_is_more_quota_than_there_was():
    def short():
        return refused(flavor(), train=TRAIN.refused(NO_QUOTA)).put(HOLDER).wait(5)

    assert not warnings(short().delete(HOLDER).wait(60))
    assert len(warnings(short().put(cluster_queue(cpu=8)).wait(60))) == 1


def test_a_mismatch_on_another_flavors_key_outlasts_freed_quota():
    scenario = refused(two_flavor_queue(), flavor(), GPU_FLAVOR, ON_GPU, HOLDER, train=WANTS_GPU.refused(MISMATCH))
    assert not scenario.delete(HOLDER).wait(60).findings()


def test_without_a_lease_only_a_later_decision_makes_it_a_warning():
    scenario = refused(play=Scenario).put(flavor()).wait(30)
    finding = scenario.only(KIND)
    assert (finding.severity, "Check that Kueue is running" in finding.advice) == ("info", True)
    later = workload("later", cpu=9, priority=-1)
    (finding,) = warnings(scenario.put(later, later.refused(NO_QUOTA)).wait(1))
    assert seconds(finding.since) == 10


def test_a_lease_that_is_not_renewed_shows_that_kueue_is_down():
    assert not refused(kueue_lease(START), play=Scenario).put(flavor()).wait(60).findings()


def test_it_is_info_where_the_history_lacks_its_start():
    assert refused(mid_life=True).put(flavor()).wait(30).only(KIND).severity == "info"
    finding = Scenario(flavor(), cluster_queue(), local_queue(), REFUSED).wait(30).only(KIND)
    assert (finding.severity, finding.cause) == ("info", None)


def test_a_flavor_with_a_topology_is_not_judged():
    assert not refused().put(flavor(topologyName="racks")).wait(60).findings()


def test_a_refusal_after_the_change_shows_that_kueue_knows_of_it():
    assert not refused().put(flavor()).wait(5).put(TRAIN.refused(NO_QUOTA)).wait(60).findings()
    assert not refused().put(flavor()).wait(1).wait(1).put(TRAIN.refused(NO_QUOTA)).wait(60).findings()


def test_a_refusal_that_crosses_the_change_is_a_miss():
    scenario = WithKueue(TAINTED, cluster_queue(), local_queue()).wait(10).put(TRAIN, flavor(), REFUSED).wait(30)
    assert len(warnings(scenario)) == 1


AHEAD = workload("urgent", cpu=1, priority=1)
SMALL = workload("small", cpu=1).admitted()
# What happens at second 20, and when the miss is then certain.
DELAYS = {
    "the taint comes and goes": (lambda s: s.put(TAINTED, flavor()), 40),
    "a watch is blind": (lambda s: s.cut("ClusterQueue").wait(30).resume("ClusterQueue"), 70),
    "one ahead is decided": (lambda s: s.put(AHEAD, AHEAD.admitted()), 40),
    "one behind is decided": (lambda s: s.put(AHEAD.spec(priority=-1), AHEAD.spec(priority=-1).admitted()), 30),
    "quota is freed": (lambda s: s.put(SMALL).delete(SMALL), 40),
    "fifty wait ahead": (lambda s: s.put(*(workload(f"w{n}", cpu=9, priority=1) for n in range(50))), 40),
    "pods become ready": (lambda s: s.put(SMALL, WAITING).delete(WAITING).wait(30).put(SMALL.having("PodsReady")), 70),
}


@pytest.mark.parametrize(("interlude", "certain_at"), DELAYS.values(), ids=DELAYS)
def test_kueue_gets_its_time(interlude, certain_at):
    (finding,) = warnings(interlude(refused().put(flavor()).wait(10)).wait(40))
    assert seconds(finding.detected_at) == certain_at + 1  # at the next renewal of the Lease


def test_with_a_lease_the_grace_period_starts_once_kueue_is_back():
    scenario = refused(kueue_lease(START), play=Scenario).put(flavor()).wait(50)
    (finding,) = warnings(scenario.wait(30, lambda: scenario.put(kueue_lease(scenario.now, "kueue-2"))))
    assert seconds(finding.detected_at) == 81


def test_it_ends_when_others_take_the_quota():
    finding = refused().put(flavor()).wait(30).put(HOLDER).only(KIND)
    assert (seconds(finding.resolved_at), "no longer admissible" in finding.summary) == (40, True)


def test_a_workload_can_be_muted():
    assert refused(train=REFUSED.annotated({"schedaudit.io/mute": "true"})).put(flavor()).wait(30).only(KIND).muted


def test_snapshots_change_nothing():
    scenario = (
        refused(HOLDER, LIMITS).put(flavor()).delete(LIMITS).wait(3).delete(HOLDER).wait(25).put(TRAIN.admitted())
    )
    processor, found = Processor("test"), []
    for event in scenario.events:
        processor.apply(event)
        found += processor.take_findings()
        if event.type not in ("LIST_BEGIN", "LIST_END"):
            processor = Processor.restore(processor.snapshot())
    assert len(found) == 2
    assert found == scenario.changes


def lending(cpu):
    return cluster_queue("lender", cpu, cohortName="all")


def borrowing():
    return Scenario(flavor(), IN_COHORT, local_queue(), lending(8), TRAIN).wait(10)


@pytest.mark.parametrize(
    "lose", [lambda s: s.put(lending(1)), lambda s: s.delete(lending(8))], ids=["lowered", "deleted"]
)
def test_an_admission_on_quota_that_is_gone_is_a_stale_policy(lose):
    (finding,) = warnings(lose(borrowing()).wait(30).put(TRAIN.admitted()).wait(11), "stale-policy")
    assert (finding.reason, finding.cause, finding.policy) == ("admitted", "ClusterQueue/lender", "lender")
    assert (seconds(finding.since), finding.workload) == (10, "Workload/default/train")


FAIR_ADMISSIONS = {
    "before the cut": lambda s: s.put(TRAIN.admitted()).put(lending(1)),
    "within the grace period": lambda s: s.put(lending(1)).wait(15).put(TRAIN.admitted()),
    "within what is left": lambda s: s.put(lending(2)).wait(30).put(TRAIN.admitted()),
    "a holder is leaving": lambda s: s.put(HOLDER.spec(active=False), lending(3)).wait(30).put(TRAIN.admitted()),
    "the raise is seen late": lambda s: s.put(lending(1)).wait(30).put(TRAIN.admitted()).wait(5).put(lending(8)),
    "a watch is blind": lambda s: s.put(lending(1)).wait(30).cut("Cohort").put(TRAIN.admitted()),
}


@pytest.mark.parametrize("story", FAIR_ADMISSIONS.values(), ids=FAIR_ADMISSIONS)
def test_other_admissions_raise_nothing(story):
    scenario = story(borrowing()).wait(40)
    assert (scenario.alarms(), scenario.findings()) == ([], [])
