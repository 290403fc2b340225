import pytest

from streams.settings import Profile, SchedulerConfig
from streams.timestamps import MINUTE
from tests.support.builders import claim, node, pod, storage_class, thing
from tests.support.scenario import Scenario, seconds

N1 = node("n1").offers(pods=500)
WEB = pod("web")
GATED = WEB.spec(schedulingGates=[{"name": "quota"}])


def started(*objects, **options):
    return Scenario(N1, *objects, **options).wait(10)


def bind_new_pods(play, duration, priority=0):
    return play.wait(duration, lambda: play.bind(pod(f"job-{play.now}").spec(priority=priority), "n1"))


def work_off(play, count):
    """Older pods are bound, one a second."""
    older = [pod(f"older-{number}") for number in range(count)]
    return play.put(*older, WEB).wait(count, lambda: play.bind(older.pop(0), "n1"))


def led_by(play, leader):
    play.leader = leader
    return play


FOUND = {
    "the scheduler is silent": (lambda: started().put(WEB).wait(90), 10),
    "it binds newer pods": (lambda: bind_new_pods(started().put(WEB), 90), 10),
    "it binds pods of higher priority at once": (lambda: bind_new_pods(started().put(WEB), 90, priority=9), 10),
    "the pod was there first": (lambda: started(WEB).wait(90), 0),
    "its gate was removed": (lambda: started(GATED).wait(90).put(WEB).wait(90), 100),
}


@pytest.mark.parametrize(("play", "since"), FOUND.values(), ids=FOUND)
def test_it_is_found_after_a_minute(play, since):
    played = play()
    finding = played.only("never-tried")
    assert [each.kind for each in played.findings()] == ["never-tried"]
    assert (finding.severity, finding.pod, finding.node) == ("warning", "default/web", "n1")
    assert (seconds(finding.since), seconds(finding.detected_at), finding.resolved_at) == (since, since + 60, None)


FAILED = thing("Event", "failed", "default", reason="FailedScheduling", eventTime="2026-03-01T12:00:10Z")
LOOK_ALIKES = {
    "it is gated": lambda: started().put(GATED),
    "it is terminating": lambda: started().put(WEB.terminating()),
    "it is another scheduler's": lambda: started().put(WEB.spec(schedulerName="volcano")),
    "its scheduler has no known Lease": lambda: started(scheduler_names=("mine",)).put(WEB.spec(schedulerName="mine")),
    "its device claim is missing": lambda: started().put(
        WEB.spec(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    ),
    "it waits for its gang": lambda: started().put(WEB.spec(workloadRef={"name": "gang"})),
    "it waits for a gang plugin's group": lambda: started().put(WEB.labelled({"scheduling.x-k8s.io/pod-group": "g"})),
    "an unknown plugin may hold it": lambda: started(
        scheduler=SchedulerConfig((Profile("default-scheduler", unknown_filters=("Gang",)),))
    ).put(WEB),
    "it waits for its volume": lambda: started(storage_class(), claim("data")).put(
        WEB.claims("data"), claim("data", selected="n1")
    ),
    "it may, and claims cannot be seen": lambda: started().cut("PersistentVolumeClaim").put(WEB.claims("data")),
    "it is behind a long backlog": lambda: work_off(started(), 100).bind(WEB, "n1"),
    "only an Event shows the attempt": lambda: started().put(
        WEB, FAILED.set("involvedObject", {"namespace": "default", "name": "web"})
    ),
    "only the log shows the attempt": lambda: started().put(WEB).log("web", "attempt"),
    "the scheduler is down": lambda: led_by(started(), None).put(WEB),
    "there is no Lease": lambda: started(lease=False).put(WEB),
    "the Pod watch is blind": lambda: started().put(WEB).wait(30).cut("Pod"),
    "a new leader takes it in time": lambda: led_by(started().put(WEB).wait(50), "second").wait(30).bind(WEB, "n1"),
}


@pytest.mark.parametrize("play", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_are_not_reported(play):
    assert play().wait(120).findings("never-tried") == []


ENDINGS = {
    "bound": (lambda play: play.bind(WEB, "n1"), "bound to n1"),
    "deleted": (lambda play: play.delete(WEB), "deleted"),
    "rejected": (lambda play: play.put(WEB.rejected()), "tried the pod"),
}


@pytest.mark.parametrize(("end", "words"), ENDINGS.values(), ids=ENDINGS)
def test_it_resolves(end, words):
    played = end(started().put(WEB).wait(90))
    assert seconds(played.only("never-tried").resolved_at) == 100
    assert words in played.only("never-tried").summary
    assert not played.findings("scheduler-backlog")


def test_a_year_between_two_files_is_crossed_in_few_steps(monkeypatch):
    play, steps = started(lease=False).put(WEB), []
    detector = play.processor.subscribers["never-tried"]
    look = detector.on_timer
    monkeypatch.setattr(detector, "on_timer", lambda key: (steps.append(key), look(key)))
    play.now += 365 * 24 * 60 * MINUTE
    play.wait(1)
    assert 0 < len(steps) < 500


def test_an_older_pod_whose_rejection_was_written_late_has_not_overtaken_it():
    older = pod("older").requests(cpu=9)
    play = started().put(older).wait(1).put(WEB)
    burst = [pod(f"urgent-{number}").spec(priority=5) for number in range(100)]
    play.put(*burst)

    def bind_one():
        play.bind(burst.pop(), "n1")

    play.wait(20, bind_one).put(older.rejected()).wait(30, bind_one)
    play.put(older.rejected("1 Insufficient cpu, 1 Too many pods")).wait(30, bind_one)
    assert [each.pod for each in play.findings("never-tried")] == []
