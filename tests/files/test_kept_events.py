"""Which of the kubelet's and the provisioners' Events are recorded, and without what."""

import msgspec
import pytest

from pipeline.sources.objects import object_event
from streams.api.event import EVENT
from tests.support.builders import claim, event_about, node, pod
from tests.support.scenario import Scenario

P = pod("p")


def recorded(built):
    event = object_event(0, "ADDED", msgspec.Raw(msgspec.json.encode(dict(built))))
    return event and msgspec.json.decode(event.object)["message"]


@pytest.mark.parametrize(
    ("subject", "reason", "message", "is_kept"),
    [
        (P, "FailedMount", 'secret "tls" not found', True),
        (P, "FailedInSomeNewWay", "it is new", True),
        (P, "Failed", 'Failed to pull image "shop/web:1.x": not found', True),
        (P, "Failed", 'Error: exec: "run --now": executable file not found', False),
        (P, "FailedPostStartHook", "Exec lifecycle hook ([run]) failed", False),
        (P, "Unhealthy", "Readiness probe failed", False),
        (claim("data"), "AnyWarning", "it is odd", True),
        (node("n1"), "FailedDraining", "3 pods are waiting", False),
    ],
)
def test_what_is_kept(subject, reason, message, is_kept):
    assert recorded(event_about(subject, reason, message)) == (message if is_kept else None)


def test_mount_options_are_cut_and_the_output_stays():
    message = "mount failed\nMounting arguments: -t cifs -o user=me,hunter2 //files/a\nOutput: connection timed out"
    assert (
        recorded(event_about(P, "FailedMount", message))
        == "mount failed\nMounting arguments: ***\nOutput: connection timed out"
    )


def test_the_server_leaves_out_failed_probes():
    assert "reason!=Unhealthy" in EVENT.field_selector.split(",")


def test_a_running_pods_warning_changes_nothing():
    play = Scenario(node("n1"), P.on("n1").in_phase("Running")).put(event_about(P, "FailedMount", "late"))
    assert play.processor.context.recent_events.by_subject == {}


def test_events_go_some_time_after_their_pod():
    play = Scenario(node("n1"), P, lease=False).put(event_about(P, "FailedMount", "a")).delete(P).wait(601)
    play.put(pod("q"), event_about(pod("q"), "FailedMount", "b"))
    assert list(play.processor.context.recent_events.by_subject) == ["Pod/default/q"]
