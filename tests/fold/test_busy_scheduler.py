"""A scheduler that is behind raises no alarm, and one that is busy still shows its misses."""

import pytest

from streams.timestamps import SECOND, format_time
from tests.support.builders import node, pod, thing
from tests.support.scenario import START, Scenario, seconds

N1, N2 = node("n1", zone="a"), node("n2", zone="b")
ROOMY = node("roomy", zone="a").offers(cpu=1000, pods=1000).tainted("jobs")
HOG = pod("hog").requests(cpu=4).on("n1")
WEB = pod("web", app="web").requests(cpu=3)
MISS = [("requeue-miss", "default/web")]
TAINT = "1 node(s) had untolerated taint {dedicated: }"
BOTH = f"1 Insufficient cpu, {TAINT}"


def waiting(*more, web=WEB, **options):
    """At second 20 `web` has been turned away for lack of room, and only jobs can use the other node."""
    return Scenario(N1, ROOMY, HOG, *more, **options).wait(5).reject(web, BOTH, nodes=2).wait(15)


def job(number, priority=0):
    return pod(f"job-{number}").spec(priority=priority, tolerations=[{"key": "jobs", "operator": "Exists"}])


def at_rate(play, per_second, writes):
    """Makes the writes one after another, as a rate limiter lets them out."""
    for write in writes:
        play.now += round(SECOND / per_second)
        write()
        if play.now // SECOND != (play.now - round(SECOND / per_second)) // SECOND:
            play.renew()
    return play


def bindings(play, pods, name):
    return (lambda each=each: play.bind(each, name) for each in pods)


def keep_busy(play, duration, priority):
    """New pods come twice a second, and each is bound at once."""
    return at_rate(play, 2, bindings(play, [job(f"{play.now}-{n}", priority) for n in range(2 * duration)], "roomy"))


@pytest.mark.parametrize(("count", "per_second"), [(14, 0.2), (40, 1), (170, 5)])
def test_bindings_that_wait_in_the_rate_limiter_are_one_backlog(count, per_second):
    large = N1.offers(pods=500)
    pods = [pod(f"task-{number}").spec(priority=-number % 3) for number in range(count)]
    play = Scenario(large.tainted()).wait(5)
    for each in pods:
        play.reject(each, TAINT)
    play.wait(15).put(large)
    at_rate(play, per_second, bindings(play, pods[:2], "n1")).put(large.spec(unschedulable=True), N2.tainted())
    at_rate(play, per_second, bindings(play, pods[2:4], "n1")).put(large)
    at_rate(play, per_second, bindings(play, pods[4:-2], "n1")).put(large.spec(unschedulable=True))
    at_rate(play, per_second, bindings(play, pods[-2:], "n1")).wait(70)
    assert [(each.kind, each.severity, each.pod) for each in play.findings()] == [("scheduler-backlog", "info", None)]
    assert play.only("scheduler-backlog").resolved_at


@pytest.mark.parametrize("priority", [0, 1000])
@pytest.mark.parametrize("by_event", [False, True], ids=["new words", "same words"])
def test_rejected_pods_that_are_tried_again_are_a_backlog(priority, by_event):
    large = [pod(f"large-{number}").requests(cpu=5, memory="1Gi").spec(priority=priority) for number in range(40)]
    play = Scenario(N1, HOG).wait(5)
    for each in large:
        play.reject(each)
    play.reject(WEB).wait(15).delete(HOG)
    again = play.reject_again if by_event else lambda each: play.put(each.rejected("1 Insufficient cpu", nodes="01"))
    at_rate(play, 1, (lambda each=each: again(each) for each in large)).bind(WEB, "n1").wait(30)
    assert [each.kind for each in play.findings()] == ["scheduler-backlog"]


def test_new_pods_of_higher_priority_that_keep_the_scheduler_behind_prove_nothing():
    play, queue = waiting().delete(HOG), [job(0, 9), job(1, 9)]

    def take_one():
        queue.append(job(play.now, 9))
        play.put(queue[-1]).bind(queue.pop(0), "roomy")

    assert play.put(*queue).wait(90, take_one).alarms() == []


@pytest.mark.parametrize("priority", [-1, 0, 1000])
def test_a_scheduler_that_is_never_silent_still_shows_its_miss_on_time(priority):
    play = keep_busy(keep_busy(waiting(), 5, priority).delete(HOG), 30, priority)
    miss = play.only("requeue-miss")
    assert play.alarms() == MISS
    assert seconds(miss.detected_at) - seconds(miss.since) == 20
    assert not play.findings("scheduler-backlog")


def test_a_miss_behind_a_backlog_is_reported_once_the_backlog_is_gone():
    jobs = [job(number, 9) for number in range(40)]
    play = waiting().put(*jobs).delete(HOG)
    assert at_rate(play, 1, bindings(play, jobs, "roomy")).alarms() == []
    assert play.wait(10).alarms() == MISS


def test_a_pod_watch_that_lags_does_not_show_that_the_scheduler_is_past_a_pod():
    def play_with(lag):
        play = waiting()

        def bind_one(age):
            created = format_time((play.now // SECOND - age) * SECOND)
            play.bind(job(play.now).set("metadata.creationTimestamp", created), "roomy")

        play.wait(3, lambda: bind_one(0)).wait(40).wait(3, lambda: bind_one(lag)).put(N2)
        return play.wait(30, lambda: bind_one(lag)).bind(WEB, "n2")

    assert play_with(lag=30).alarms() == []
    assert play_with(lag=0).alarms() == MISS


def test_an_event_that_says_the_pod_was_bound_rules_a_miss_out():
    play = waiting().put(N2)
    scheduled = thing("Event", "bound", "default", reason="Scheduled")
    assert play.put(scheduled.set("involvedObject", {"namespace": "default", "name": "web"})).wait(60).alarms() == []


@pytest.mark.parametrize(("queue", "alarms"), [("Active", []), ("Backoff", []), ("Unschedulable", MISS)])
def test_a_log_line_that_requeues_the_pod_rules_a_miss_out(queue, alarms):
    assert waiting().delete(HOG).log("web", "queue-move", queue=queue).wait(60).alarms() == alarms


def test_without_sight_of_the_lease_silence_may_be_an_outage():
    play = waiting().cut("Lease").delete(HOG).wait(60)
    assert play.only("requeue-miss").severity == "info"
    assert play.bind(job(1), "roomy").wait(5).alarms() == MISS


def held_by_replica(deadline):
    """At second 20 the replica that topology spread counted begins to terminate."""
    old = pod("old", app="web").on("n1")
    play = Scenario(N1, N2.tainted(), old).wait(5)
    play.reject(WEB.spreads(app="web"), f"1 node(s) didn't match pod topology spread constraints, {TAINT}", nodes=2)
    return play.wait(15).put(old.set("metadata.deletionTimestamp", format_time(START + deadline * SECOND))), old


def test_a_miss_that_a_deletion_is_about_to_end_is_info():
    play, old = held_by_replica(deadline=50)
    assert play.wait(31).delete(old).bind(WEB, "n1").only("requeue-miss").severity == "info"


@pytest.mark.parametrize(("deadline", "detected"), [(3600, 40), (50, 71)], ids=["far off", "overrun"])
def test_it_is_a_warning_where_the_deadline_is(deadline, detected):
    play = held_by_replica(deadline)[0].wait(60)
    assert [seconds(each.detected_at) for each in play.findings() if each.severity == "warning"] == [detected]


def test_a_rejection_that_waited_in_the_rate_limiter_is_held_against_the_state_of_its_attempt():
    jobs = [job(number) for number in range(15)]
    play = Scenario(N1, ROOMY, HOG).wait(10).put(*jobs, WEB).wait(1).delete(HOG)
    at_rate(play, 1, bindings(play, jobs, "roomy")).put(WEB.rejected(BOTH, 2)).wait(15)
    assert play.findings() == []
    assert play.wait(10).only("requeue-miss").cause == "Pod/default/hog"


def test_room_that_is_freed_just_after_a_repeated_attempt_leaves_it_accounted_for():
    assert waiting().delete(HOG).reject_again(WEB).wait(15).bind(WEB, "n1").findings() == []


def test_a_plugins_error_is_unexplained_only_if_it_lasts():
    play = Scenario(N1).put(WEB, WEB.with_message('running PreBind plugin "VolumeBinding": conflict'))
    assert play.wait(30).findings() == []
    assert play.wait(31).only("unexplained-rejection").severity == "info"


def test_spread_is_not_held_against_a_pod_whose_predecessors_were_bound_late():
    """Both were decided with two zones. The third came before either binding, and each shown state forbids n1."""
    first, second = (pod(name, app="web").spreads(app="web") for name in ("first", "second"))
    play = Scenario(N1, N2, pod("old", app="web").on("n1")).wait(11).put(first, second).wait(1)
    play.put(node("n3", zone="c")).wait(6).bind(first, "n2").bind(second, "n1")
    assert play.wait(30).alarms() == []


def test_a_placement_behind_a_backlog_is_still_bad_if_the_pod_never_fitted():
    jobs = [job(number) for number in range(30)]
    play = Scenario(N1.tainted(), ROOMY).wait(11).put(*jobs, WEB)
    at_rate(play, 1, bindings(play, jobs, "roomy")).bind(WEB, "n1")
    assert play.wait(11).alarms() == [("bad-placement", "default/web")]
