"""Whom preemption evicts, as named cases, and what `why` says of it. The preemptor is `p`, of priority 10."""

import pytest

from streams.settings import Extender, Preemption, Profile, SchedulerConfig
from tests.support.builders import HOST, claim, csi_node, node, pod, storage_class, thing, volume
from tests.support.scenario import Scenario

A, B = node("a", zone="x"), node("b", zone="x")
P = pod("p", app="web").spec(priority=10)
HALF, WHOLE = P.requests(cpu=2), P.requests(cpu=4)


def running(name, cpu=2, priority=0, minute=0, on="a", **labels):
    built = pod(name, **labels).requests(cpu=cpu).spec(priority=priority).on(on)
    return built.set("status.startTime", f"2026-01-01T00:{minute:02}:00Z")


def budget(allowed=0, selector=None, **status):
    spec = {"selector": {"matchLabels": {"app": "db"}} if selector is None else selector}
    return thing("PodDisruptionBudget", "db", "default", spec=spec, status={"disruptionsAllowed": allowed, **status})


def victim_of_preemption(built):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    return built.terminating().append("status.conditions", condition)


OLD, YOUNG = running("old"), running("young", minute=5)
DB = running("db", minute=9, app="db")
WEB = running("web", cpu=0, app="web")
VOLUMES = [storage_class(), csi_node("a", 1), volume("v"), volume("w"), claim("theirs", "v"), claim("mine", "w")]
EXCLUSIVE = [storage_class(), volume("v"), claim("data", "v", modes=["ReadWriteOncePod"])]

# The objects, and the victims on the node a.
CASES = {
    "the younger goes": ([OLD, YOUNG, HALF], ["young"]),
    "one that has not started is the youngest": ([pod("new").requests(cpu=2).on("a"), YOUNG, HALF], ["new"]),
    "priority comes before age": ([running("old", priority=-1), YOUNG, HALF], ["old"]),
    "as many as it takes": ([OLD, YOUNG, WHOLE], ["old", "young"]),
    "a small pod is put back": ([running("big", 3), running("small", 1, -5), HALF], ["big"]),
    "an equal is never evicted": ([running("equal", priority=10), YOUNG, WHOLE], []),
    "never": ([OLD, YOUNG, HALF.spec(preemptionPolicy="Never")], []),
    "for a free slot": ([A.offers(pods=2), OLD, YOUNG, P], ["young"]),
    "room that is held stays held": (
        [OLD, YOUNG, pod("n").requests(cpu=2).spec(priority=10).nominated("a"), HALF],
        ["old", "young"],
    ),
    "a budget spares its pod": ([OLD, DB, budget(), HALF], ["old"]),
    "unless it allows a disruption": ([OLD, DB, budget(1), HALF], ["db"]),
    "or has counted this one": ([OLD, DB, budget(disruptedPods={"db": "2026-01-01T00:00:00Z"}), HALF], ["db"]),
    "or has an empty selector": ([OLD, DB, budget(selector={}), HALF], ["db"]),
    "a budget is broken if need be": ([OLD, DB, budget(), WHOLE], ["old", "db"]),
    "a port's holder": ([OLD.port(80), YOUNG, P.port(80)], ["old"]),
    "a pod that it avoids": ([WEB, OLD, P.avoids(app="web")], ["web"]),
    "a pod that avoids it": ([OLD.avoids(app="web"), YOUNG, P], ["old"]),
    "but none on another node": ([B, WEB.on("b"), OLD, P.avoids("zone", app="web")], []),
    "nor where its partner would be gone": ([DB, OLD, HALF.joins(app="db")], []),
    "though it may become the first of its group": ([running("web", 4, app="web"), HALF.joins(app="web")], ["web"]),
    "a pod that skews": ([B, WEB, OLD, P.spreads(HOST, app="web")], ["web"]),
    "a volume's user, at the limit": ([*VOLUMES, OLD.claims("theirs"), YOUNG, P.claims("mine")], ["old"]),
    "an exclusive claim's user": ([*EXCLUSIVE, OLD.claims("data"), YOUNG, P.claims("data")], ["old"]),
    "no one for a taint": ([A.tainted(), OLD, YOUNG, HALF], []),
    "no one while its victim ends": ([OLD, victim_of_preemption(YOUNG), HALF.nominated("a")], []),
    "a pod that ends by itself is no reason to wait": ([OLD, YOUNG.terminating(), HALF.nominated("a")], ["young"]),
}


def explained(*objects, **config):
    return Scenario(A, *objects, **config).processor.explain("default/p")


@pytest.mark.parametrize("name", CASES)
def test_victims(name):
    objects, expected = CASES[name]
    first = explained(*objects).nodes[0]
    assert (first.verdict, first.victims) == ("no-fit", tuple(f"default/{each}" for each in expected))


# What is on a and on b, where b is the one to choose.
CHOICES = {
    "a disruption budget": [running("db", 4, -5, app="db"), budget(), running("z", 4, on="b")],
    "the lowest priority": [running("y", 4, 5), running("z", on="b"), running("zz", on="b")],
    "the fewest": [running("x", priority=-9), running("y"), running("z", 4, on="b")],
    "started last": [running("y", 4), running("z", 4, minute=1, on="b")],
}


@pytest.mark.parametrize("criterion", CHOICES)
def test_the_choice_of_node(criterion):
    explanation = explained(B, *CHOICES[criterion], WHOLE)
    assert explanation.preemption_node == "b"
    assert criterion in explanation.preemption.partition("that one has")[2]


def test_victims_are_given_even_if_the_pod_fits_elsewhere():
    explanation = explained(B, OLD, YOUNG, HALF)
    assert [each.victims for each in explanation.nodes] == [("default/young",), ()]
    assert (explanation.preemption, explanation.preemption_node) == (None, None)


def test_what_would_still_be_in_the_way():
    nodes = [B, running("equal", 4, 10, on="b"), node("c").tainted()]
    explanation = explained(*nodes, running("equal-too", 3, 10), running("low", 1), HALF)
    assert [reason.message for reason in explanation.nodes[0].despite_preemption] == ["needs 2 cpu, 1 free"]
    assert explanation.preemption == (
        "Preemption cannot help: on a, even with every pod of lower priority gone: needs 2 cpu, 1 free; "
        "on 1 node no pod has a priority below its 10; on 1 node no eviction would satisfy TaintToleration."
    )


def profile(**preemption):
    return SchedulerConfig((Profile("default-scheduler", preemption=Preemption(**preemption)),))


SENTENCES = {
    "from a, against the disruption budget default/db": ([OLD, DB, budget(), WHOLE], None),
    "could as well take b": ([B, running("y", 4), running("z", 4, on="b"), WHOLE], None),
    "same priority and start time": ([OLD, running("twin"), HALF], None),
    "waits for default/young to end": ([OLD, victim_of_preemption(YOUNG), HALF.nominated("a")], None),
    "DefaultPreemption disabled": ([OLD, YOUNG, HALF], profile(enabled=False)),
    "stops at the first 1 node": ([B, OLD, running("z", on="b"), WHOLE], profile(min_candidates=1)),
    "an extender may change": ([OLD, YOUNG, HALF], SchedulerConfig(extenders=(Extender(preempts=True),))),
}


@pytest.mark.parametrize("words", SENTENCES)
def test_the_sentence_tells_what_else_bears_on_it(words):
    objects, scheduler = SENTENCES[words]
    assert words in explained(*objects, scheduler=scheduler).preemption


def test_what_cannot_be_seen():
    scenario = Scenario(A, OLD, YOUNG, HALF).cut("PodDisruptionBudget")
    assert "disruption budgets cannot be seen" in scenario.processor.explain("default/p").preemption
    explanation = scenario.cut("Pod").processor.explain("default/p")
    assert (explanation.nodes[0].victims, explanation.preemption) == ((), None)
