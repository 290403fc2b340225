"""The view `waits`, from lives played in virtual time. Each case is a cluster of one store."""

import pytest

from pipeline.explaining.recommendations import Recommendations
from pipeline.explaining.wait_profile import WaitProfile
from pipeline.store.read.history import History
from streams.timestamps import SECOND, format_time
from tests.support.builders import above, claim, csi_node, node, pod, policy, storage_class, thing, volume
from tests.support.command import schedaudit, schedaudit_json
from tests.support.history import commit_all, rows
from tests.support.scenario import START, Scenario, seconds

P = pod("p", app="web").requests(cpu="3").owned_by("Job", "web")
ZONES = (node("a", zone="a"), node("b", zone="b"))
SPREAD = "1 node(s) didn't match pod topology spread constraints, 1 node(s) had untolerated taint(s)"
CASES = {}


def case(*expected):
    """Each stretch of default/p, as (the second at which it began, cause, detail)."""

    def register(play):
        CASES[play.__name__.replace("_", "-")] = play, list(expected)

    return register


def filler(on, cpu, **labels):
    return pod(f"on-{on}", **labels).requests(cpu=cpu).on(on)


def rejected(*objects, waiting=P, reasons="1 Insufficient cpu"):
    return Scenario(*objects).wait(1).reject(waiting, reasons).wait(9)


@case((1, "queue", None))
def bound_in_its_turn():
    return Scenario(node("a")).wait(1).put(P).wait(5).bind(P, "a").wait(5)


@case((1, "gated", "quota"), (6, "queue", None))
def gated():
    play = Scenario(node("a")).wait(1).put(P.spec(schedulingGates=[{"name": "quota"}]))
    return play.wait(5).put(P).wait(2).bind(P, "a")


@case((1, "capacity", "cpu"), (10, "queue", None))
def room_comes_free():
    return rejected(node("a"), filler("a", "2")).delete(filler("a", "2")).wait(4).bind(P, "a")


@case((1, "capacity", "cpu"))
def freed_room_is_taken_at_once():
    return rejected(node("a"), filler("a", "2")).delete(filler("a", "2")).put(filler("a", "3")).wait(5).delete(P)


@case((1, "fragmentation", "cpu"), (10, "capacity", "cpu"))
def a_second_pod_asks_for_the_same_room():
    return rejected(*ZONES, filler("a", "2"), filler("b", "2")).reject(pod("q").requests(cpu="2500m")).wait(5)


@case((1, "capacity", "cpu"))
def room_on_other_pools_does_not_count():
    return rejected(node("a"), filler("a", "2"), node("tainted").tainted(), node("small").offers(cpu="2"))


@case((1, "no-node", None))
def too_large():
    return rejected(node("a").offers(cpu="2"))


@case((1, "constraint", "PodTopologySpread"), (15, "queue", None))
def spread_stays_the_cause_while_the_nodes_are_full():
    nodes, sibling = (ZONES[0], ZONES[1].tainted()), filler("a", "0", app="web")
    play = rejected(*nodes, sibling, waiting=P.spreads(app="web"), reasons=SPREAD)
    return play.put(pod("big").requests(cpu="4").on("a")).wait(5).put(ZONES[1]).wait(3)


@case((1, "volume", "claim"), (10, "volume", "VolumeBinding"))
def volume_is_missing_and_then_out_of_reach():
    play = rejected(node("a"), storage_class(), waiting=P.claims("data"))
    return play.put(volume("pv", on="elsewhere"), claim("data", volume="pv")).wait(5)


@case((1, "volume", "provisioning"), (6, "queue", None))
def volume_is_being_made():
    play = (
        Scenario(node("a"), csi_node("a", 9), storage_class(), claim("data"))
        .wait(1)
        .put(P.claims("data"), claim("data", selected="a"))
    )
    return play.wait(5).put(volume("pv"), claim("data", volume="pv", selected="a")).wait(3)


@case((1, "policy", "PolicyExtender"))
def policy_forbids():
    play = Scenario(node("a"), policy(dontschedule=[above(50)])).measure(a=90)
    return play.wait(1).reject(P.under_policy(), "1 Node violates").wait(5)


@case((1, "preemption", "a"), (10, "queue", None))
def preempts():
    victim = filler("a", "2").terminating()
    return rejected(node("a"), victim, waiting=P.spec(priority=10).nominated("a")).delete(victim).wait(3)


@case((1, "capacity", "cpu"), (10, "scheduler-fault", "requeue-miss"))
def missed():
    return rejected(node("a"), filler("a", "2")).delete(filler("a", "2")).wait(40).bind(P, "a")


@case((1, "scheduler-fault", "never-tried"))
def never_tried():
    return Scenario(node("a")).wait(1).put(P).wait(70)


@case((1, "capacity", "cpu"), (10, "scheduler-fault", "scheduler-down"), (40, "capacity", "cpu"))
def outage():
    play = rejected(node("a"), filler("a", "2"))
    play.leader = None
    play.wait(30).leader = "second"
    return play.renew().wait(5)


@case((1, "capacity", "cpu"), (10, "scheduler-fault", "scheduler-down"))
def deleted_before_the_outage_is_found():
    play = rejected(node("a"), filler("a", "2"))
    play.leader = None
    return play.wait(5).delete(P).wait(30)


@case((1, "capacity", "cpu"), (10, "unknown", "blind"), (15, "capacity", "cpu"))
def nodes_cannot_be_seen():
    return rejected(node("a"), filler("a", "2")).cut("Node").wait(5).resume("Node").wait(5)


@case((-60, "unknown", "before-history"), (0, "capacity", "cpu"))
def waiting_before_the_history():
    old = P.rejected().set("metadata.creationTimestamp", format_time(START - 60 * SECOND))
    return Scenario(node("a"), filler("a", "2"), old).wait(5)


@case((1, "node-startup", "pool-a"))
def scale_up():
    event = thing(
        "Event", "e", "default", reason="TriggeredScaleUp", message="pod triggered scale-up: [{pool-a 1->2 (max: 5)}]"
    )
    event["involvedObject"] = {"kind": "Pod", "namespace": "default", "name": "p"}
    return rejected(node("a"), filler("a", "2")).put(event).wait(5)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("waits")
    for name, (play, _) in CASES.items():
        played = play()
        assert played.processor.errors == 0
        commit_all(store, played.events, name)
    return store


@pytest.fixture(scope="module")
def intervals(store):
    return rows(
        store, "SELECT cluster, began, cause, detail, seconds FROM waits WHERE pod = 'default/p' ORDER BY began"
    )


@pytest.mark.parametrize("name", CASES)
def test_the_causes(intervals, name):
    found = [
        (seconds(began), cause, detail)
        for cluster, began, cause, detail, length in intervals
        if cluster == name and length > 0.1
    ]
    assert found == CASES[name][1]


def test_a_pods_rows_tile_its_wait(store):
    sql = """
        SELECT cluster, min(began) = created AND max(ended) = coalesce(bound, deleted, last_event)
            AND sum(epoch_us(ended) - epoch_us(began)) = epoch_us(max(ended)) - epoch_us(created)
        FROM waits JOIN pods USING (cluster, uid) JOIN (SELECT cluster, last_event FROM clusters) USING (cluster)
        WHERE name = 'p' GROUP BY cluster, created, bound, deleted, last_event
    """
    assert dict(rows(store, sql)) == dict.fromkeys(CASES, True)


def test_scale_up_is_true_of_a_node_startup_alone(store):
    sql = "SELECT cluster, began, workload FROM waits WHERE scale_up"
    assert [(name, seconds(began), workload) for name, began, workload in rows(store, sql)] == [
        ("scale-up", 1, "Job/default/web")
    ]


def test_the_rows_are_the_same_after_restarts(store, tmp_path):
    log = CASES["outage"][0]().events
    for stop in (len(log) - 45, len(log) - 20, len(log)):
        commit_all(tmp_path, log[:stop], "outage")
    sql = "FROM waits WHERE cluster = 'outage' ORDER BY began"
    assert rows(tmp_path, sql) == rows(store, sql)


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("gated", "gated", "gate quota removed sooner: it held 1 pod, for up to 5 s"),
        ("a-second-pod-asks-for-the-same-room", "capacity", "2 pods waited for 5.5 cpu, which takes at least 2 nodes"),
        ("spread-stays-the-cause-while-the-nodes-are-full", "constraint", "b, but it does not tolerate the taint"),
        ("volume-is-being-made", "volume", "the provisioner of the storage class local"),
        ("missed", "scheduler-fault", "Pod default/p fitted a"),
    ],
)
def test_what_would_have_saved_the_most(store, name, cause, words):
    assert words in Recommendations(WaitProfile(History(store), name, None, None, None)).by_cause()[cause].text


def saving(tmp_path, played, cause):
    commit_all(tmp_path, played.events, "c")
    return Recommendations(WaitProfile(History(tmp_path), "c", None, None, None)).by_cause()[cause].text


def test_nodes_are_advised_for_each_pool_that_pods_wait_for(tmp_path):
    played = Scenario(*ZONES, filler("a", "4"), filler("b", "4")).wait(1)
    played.reject(P.spec(nodeSelector={"zone": "a"})).wait(2)
    for number in range(4):
        played.reject(pod(f"b{number}").requests(cpu="3").spec(nodeSelector={"zone": "b"}))
    assert saving(tmp_path, played.wait(9), "capacity").endswith(
        "4 pods waited for 12 cpu, which takes at least 3 nodes like b; "
        "1 pod waited for 3 cpu, which takes at least 1 node like a."
    )


def test_the_command_counts_only_the_window(store):
    flags = ("waits", "--store", store, "--cluster", "missed")
    window = ("--since", format_time(START + 5 * SECOND), "--until", format_time(START + 25 * SECOND))
    (row,) = schedaudit_json(*flags, *window, "--by", "workload")
    assert (row["workload"], row["seconds"], row["pods"]) == ("Job/default/web", 20, 1)
    assert row["causes"] == pytest.approx({"scheduler-fault": 15, "capacity": 5}, abs=0.1)
    lines = schedaudit(*flags, *window).stdout.splitlines()
    assert lines[3].split() == ["scheduler-fault", "0.00", "75.0%", "1", "█" * 20]


MARK = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
NOMINEE = P.spec(priority=10).nominated("a")
MARKED = filler("a", "2").set("status.conditions", [MARK])


@pytest.mark.parametrize(
    ("occupant", "waiting", "cause", "words"),
    [
        (MARKED, NOMINEE, "preemption", "waits for default/on-a to terminate"),
        (MARKED.terminating(), NOMINEE, "preemption", "waits for default/on-a to terminate"),
        (filler("a", "2").terminating(), NOMINEE, "preemption", "waits for default/on-a to terminate"),
        (filler("a", "2"), P, "capacity", "cpu"),
    ],
    ids=["marked victim", "marked and terminating victim", "victim that was leaving anyway", "no victim"],
)
def test_why_and_waits_agree(tmp_path, occupant, waiting, cause, words):
    played = rejected(node("a"), occupant, waiting=waiting)
    commit_all(tmp_path, played.events, "c")
    assert rows(tmp_path, "SELECT cause FROM waits WHERE pod = 'default/p' ORDER BY began")[-1] == (cause,)
    diagnosis = played.processor.diagnoser().diagnose_pod("default/p")
    assert words in diagnosis.text
    assert bool(diagnosis.remedies) == (cause == "capacity")
