import pytest

from streams.timestamps import format_time
from tests.support.builders import node, pod, thing
from tests.support.scenario import Scenario, seconds

DOWN = [("scheduler-down", None)]


def led_by(play, leader):
    play.leader = leader
    return play


def dead():
    """The last renewal is at second 10."""
    return led_by(Scenario(node("n1")).wait(10), None)


def test_an_outage_is_found_and_ends_at_the_next_renewal():
    play = led_by(dead().wait(59), "second").wait(10)
    finding = play.only("scheduler-down")
    assert play.alarms() == DOWN
    assert [seconds(each) for each in (finding.since, finding.detected_at, finding.resolved_at)] == [10, 30, 70]


def test_a_lease_that_was_never_seen_renewed_is_an_outage_only_once_a_pod_waits_untried():
    play = led_by(Scenario(node("n1")), None).wait(90)
    assert play.findings() == []
    assert play.put(pod("web")).wait(26).alarms() == DOWN


def test_an_outage_ends_when_the_scheduler_works_without_its_lease():
    assert dead().wait(30).reject(pod("web").requests(cpu=9)).only("scheduler-down").resolved_at


def renewal(play, namespace, seconds=15):
    spec = {"holderIdentity": "first", "leaseDurationSeconds": seconds, "renewTime": format_time(play.now)}
    return thing("Lease", "kube-scheduler", namespace, spec=spec)


def test_the_lease_may_be_in_any_namespace_and_of_any_duration_beside_a_leftover():
    play = led_by(Scenario(node("n1")), None)
    for _ in range(8):
        play.put(renewal(play, "elsewhere", 137)).wait(26)
    assert play.wait(110).alarms() == []
    assert play.wait(10).alarms() == DOWN
    assert "elsewhere/kube-scheduler" in play.only("scheduler-down").summary


def test_a_namesake_does_not_stand_in_for_the_usual_lease():
    play = dead()
    assert play.wait(40, lambda: play.put(renewal(play, "tenant"))).alarms() == DOWN


def test_a_gap_restarts_the_count():
    play = dead().wait(10).cut("Lease").wait(60).list("Lease").wait(60)
    assert seconds(play.only("scheduler-down").detected_at) == 100


STEPPED_DOWN = thing("Lease", "kube-scheduler", "kube-system", spec={"holderIdentity": "", "leaseDurationSeconds": 1})
FINE = {
    "a standby takes over": lambda: led_by(dead().wait(17), "second"),
    "a leader steps down for another": lambda: led_by(dead().put(STEPPED_DOWN).wait(4), "second"),
    "the Lease watch is blind": lambda: dead().cut("Lease"),
    "there is no Lease": lambda: Scenario(lease=False),
    "a scheduler works beside a leftover Lease": lambda: (
        led_by(Scenario(node("n1")), None).wait(9).bind(pod("p"), "n1")
    ),
    "the Lease is another scheduler's": lambda: Scenario(STEPPED_DOWN.set("metadata.name", "my-scheduler")),
}


@pytest.mark.parametrize("play", FINE.values(), ids=FINE)
def test_look_alikes_raise_no_alarm(play):
    assert play().wait(90).alarms() == []
