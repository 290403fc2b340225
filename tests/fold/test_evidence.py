"""A finding is a warning only when what it rests on has been seen to hold."""

import pytest

from streams.processor import Processor
from streams.settings import Profile, SchedulerConfig
from tests.support.builders import node, pod
from tests.support.scenario import Scenario, seconds

N1 = node("n1")
HOG = pod("hog").requests(cpu=4).on("n1")
WEB = pod("web").requests(cpu=3)
MISS = [("requeue-miss", "default/web")]
STOCK = SchedulerConfig((Profile("default-scheduler"),))
GANG_KEYS = (
    "scheduling.x-k8s.io/pod-group",
    "gang.scheduling.koordinator.sh/name",
    "scheduling.k8s.io/group-name",
    "yunikorn.apache.org/task-group-name",
    "armadaproject.io/gangId",
)


def freed(web=WEB, **options):
    """At second 10 the node that turned `web` away comes to have room."""
    return Scenario(N1, HOG, **options).wait(5).reject(web).wait(5).delete(HOG)


NO_SIGN_OF_LIFE = {
    "there is no Lease": (lambda: freed(lease=False), pod("other")),
    "the Lease is not this scheduler's": (
        lambda: freed(WEB.spec(schedulerName="mine"), scheduler_names=("mine",)),
        pod("other").spec(schedulerName="mine"),
    ),
}


@pytest.mark.parametrize(("play", "other"), NO_SIGN_OF_LIFE.values(), ids=NO_SIGN_OF_LIFE)
def test_a_miss_is_info_until_the_scheduler_is_seen_at_work(play, other):
    played = play().wait(60)
    assert "may be down" in played.only("requeue-miss").advice
    assert played.alarms() == []
    assert played.bind(other, "n1").wait(10).alarms() == MISS


@pytest.mark.parametrize("key", GANG_KEYS)
def test_a_gang_member_may_be_held_by_a_plugin_unless_the_profile_is_known(key):
    for member in (WEB.labelled({key: "job"}), WEB.annotated({key: ""})):
        assert freed(member).wait(30).alarms() == []
        assert Scenario(N1).put(member).wait(120).alarms() == []
        assert freed(member, scheduler=STOCK).wait(30).alarms() == MISS


@pytest.mark.parametrize("key", ["ganglia.io/port", "ray.io/group-name", "kueue.x-k8s.io/pod-group-name"])
def test_other_keys_mark_no_gang(key):
    assert freed(WEB.labelled({key: "x"})).wait(30).alarms() == MISS


def test_a_gang_member_at_permit_may_hold_the_room():
    member = pod("member").labelled({GANG_KEYS[0]: "job"}).requests(cpu=2)
    play = Scenario(N1, HOG).wait(5).reject(WEB).reject(member).wait(5).delete(HOG).wait(30)
    assert play.alarms() == []
    assert play.delete(member).wait(5).alarms() == MISS


@pytest.mark.parametrize("pace", [8, 12, 19])
def test_pods_that_a_slow_scheduler_takes_one_by_one_are_no_miss_but_one_that_it_skips_is(pace):
    pods = [pod(f"p{number}").requests(cpu="500m") for number in range(5)]
    play = Scenario(N1, HOG)
    for waiting in (*pods, pod("web").requests(cpu="500m")):
        play.reject(waiting)
    play.wait(15).delete(HOG)
    for number, waiting in enumerate(pods):
        play.wait(pace + 3 * number).bind(waiting, "n1")
    assert play.alarms() == []
    assert play.wait(120).alarms() == MISS


LISTED_CLAUSES = {
    "a filter that the pod gives nothing to check": "1 node(s) didn't match pod topology spread constraints",
    "a resource that the pod does not request": "1 Insufficient example.com/gpu",
}


@pytest.mark.parametrize("clause", LISTED_CLAUSES.values(), ids=LISTED_CLAUSES)
def test_a_listed_rejection_that_the_model_could_never_give_stands(clause):
    assert Scenario(N1, WEB.rejected(clause)).wait(60).alarms() == []
    assert Scenario(N1, WEB.rejected("1 Insufficient cpu")).wait(60).alarms() == MISS


def test_a_listed_rejection_that_the_model_does_not_see_stands_until_its_subject_changes():
    def listed():
        return Scenario(N1, HOG, WEB.rejected("1 node(s) had untolerated taint(s)")).wait(5)

    assert listed().delete(HOG).wait(60).alarms() == []
    assert listed().put(node("n2")).wait(60).alarms() == MISS


@pytest.mark.parametrize(("reporter", "alarms"), [("default-scheduler", []), ("an-autoscaler", MISS)])
def test_only_the_pods_own_scheduler_reports_an_attempt(reporter, alarms):
    assert freed().wait(1).reject_again(WEB, reporter=reporter).wait(30).alarms() == alarms


def ticking(play, duration, **behind):
    """Each watch has been proved current up to `behind` seconds ago, or to a moment if that is a function."""
    return play.wait(duration, lambda: play.tick(behind={"*": 3} | {kind: age(play) for kind, age in behind.items()}))


def since(second):
    return lambda play: play.now // 1_000_000 % 3600 - second


def test_a_live_miss_is_not_held_while_the_watches_keep_up():
    finding = ticking(freed(), 30, Pod=lambda _: 8, Node=lambda _: 8).only("requeue-miss")
    assert (finding.severity, seconds(finding.detected_at)) == ("warning", 30)


def test_a_warning_waits_for_proof_of_each_kind_that_it_read_also_across_a_restart():
    play = ticking(freed(), 40, Node=since(12))
    assert play.findings("requeue-miss") == []
    play.processor = Processor.restore(play.processor.snapshot())
    assert ticking(play, 1).alarms() == MISS
    assert ticking(freed(), 30, Job=since(12)).alarms() == MISS


def test_a_held_warning_is_never_heard_of_if_the_late_change_ends_it():
    play = ticking(freed(), 40, Pod=since(12)).bind(WEB, "n1")
    assert ticking(play, 30).findings("requeue-miss") == []


def bound_against_a_taint():
    return ticking(ticking(Scenario(N1.tainted()), 11).bind(WEB, "n1"), 30, Node=since(8))


def test_a_binding_is_excused_by_a_change_that_comes_long_after_it():
    assert ticking(bound_against_a_taint().put(N1), 30).findings() == []
    assert ticking(bound_against_a_taint(), 1).alarms() == [("bad-placement", "default/web")]


def test_a_held_warning_is_info_if_its_watch_fails():
    assert bound_against_a_taint().tick("Node").only("bad-placement").severity == "info"
