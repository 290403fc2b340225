"""What a page says is true at the moment that it shows, whatever its stretch and whatever came later."""

import dataclasses
import re

import pytest
from msgspec.structs import replace

from pipeline.replay import entry_log, scope
from pipeline.replay.build import build_timeline
from pipeline.replay.faults import with_faults
from pipeline.replay.page import render_page
from pipeline.replay.timeline import Lane
from streams.findings import KINDS
from tests.support.browser import follow, parameters
from tests.support.history import NO_ROOM, Story, node, pod
from tests.support.made_up import Recording, at
from tests.support.replays import audit, audit_recording, last_warning, spans
from tests.support.serving import serving

pytestmark = pytest.mark.browser

FAULTS = {
    "fault-ghost-pods-hold-room": ("pod", "stale cache"),
    "fault-kubelet-out-of-cpu": ("pod", "Refused by the kubelet on n1"),
    "fault-preemption-loop": ("pod", "Its preemption is stuck"),
    "kueue-flavor-taint-removed": ("workload", "though it is admissible"),
    "fault-volume-limit-known-too-late": ("node", "More volumes"),
}
FAULT = ":is(.span.missed, .span.wrong, .span.down)"


def replicas():
    """db-0 is made twice, and the second waits from 60 s to 200 s. db-1 waits from 150 s on, and so the stall lasts."""
    recording, replica = Recording(), {"cpu": "3", "owner": "StatefulSet/db"}
    recording.node(0.1, "n1")
    recording.node(0.1, "n2")
    recording.pod(0.2, "hog", cpu="2", nodeName="n2")
    recording.pod(5, "db-0", uid="first", nodeName="n1", **replica)
    recording.pod(50, "db-0", "DELETED", uid="first", nodeName="n1", **replica)
    recording.pod(55, "squatter", cpu="2", nodeName="n1")
    message = "0/2 nodes are available: 2 Insufficient cpu."
    recording.waiting_pod(58, "early", message, cpu="3")
    recording.pod(199.9, "early", "DELETED", cpu="3")
    recording.waiting_pod(60, "db-0", message, uid="second", **replica)
    recording.waiting_pod(150, "db-1", message, **replica | {"cpu": "8"})
    recording.pod(199, "squatter", "DELETED", cpu="2", nodeName="n1")
    recording.pod(200, "db-0", "MODIFIED", uid="second", nodeName="n1", **replica)
    recording.pod(230, "hog", "DELETED", cpu="2", nodeName="n2")  # so n2 would fit from here on
    for number in range(6):
        recording.pod(240 + number, f"job-{number}", cpu="10m")
        recording.pod(242 + number, f"job-{number}", "MODIFIED", cpu="10m", nodeName="n2")
    return recording


@pytest.fixture(scope="module")
def moments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moments")
    for name in FAULTS:
        audit_recording(folder / "store", name, ["watch.jsonl.gz"])
    story = Story(node("n1")).at(1).add(pod("web", cpu="8")).modify(pod("web", cpu="8", rejected=NO_ROOM))
    story.tick_until(10).at(70).tick_until(80).write(folder / "store", "silent")
    return audit(folder / "store", "db", replicas().write(folder / "db.jsonl", until=400))


@pytest.fixture(scope="module")
def address(moments):
    with serving(moments.store) as served:
        yield f"http://{served}"


def test_an_open_stall_names_no_pod_that_was_bound_since(page, address, moments):
    (stall,) = moments.findings("db", kinds=["stalled-workload"], open_only=True)
    page.goto(f"{address}/?cluster=db&kind=stalled-workload")
    assert "db-0" not in page.inner_text("table")
    follow(page, "text=Why?")
    assert page.locator(".pods a").all_inner_texts() == ["default/db-1"]
    for path in (f"findings/{stall.id}?", "replay?cluster=db&"):
        page.goto(f"{address}/{path}since=12:05&until=12:06")
        assert "db-0" not in page.inner_text("h1") + page.inner_text(".story > :first-child")


def test_zooming_changes_neither_a_pods_fate_nor_the_verdicts_at_the_cursor(page, address):
    page.goto(f"{address}/pods/default/db-0?cluster=db&at=12:02:00")
    fate = page.inner_text(".advice")
    assert fate.startswith("default/db-0 was bound to n1 at 12:03:20")
    follow(page, "#zoom >> text=Zoom in")
    assert parameters(page)["until"] < at(200)
    assert page.inner_text(".advice") == fate
    page.goto(f"{address}/pods/default/db-0?cluster=db&at=12:05:00")
    verdicts = page.inner_text("#verdicts")
    assert (page.inner_text("#clock"), page.locator("#verdicts .no-fit b").all_inner_texts()) == (
        "12:05:00.000",
        ["n2"],
    )
    follow(page, "#zoom >> text=Zoom in")
    assert parameters(page)["since"] > at(230)
    assert page.inner_text("#verdicts") == verdicts


def test_a_link_keeps_its_pod_and_its_moment_or_says_that_it_cannot(page, address):
    for path in ("replay", "nodes/n1"):
        page.goto(f"{address}/{path}?cluster=db&at=12:00:30")
        follow(page, "#labels >> text=default/db-0")
        assert (page.input_value("[name=uid]"), page.inner_text("#clock")) == ("second", "12:00:30.000")
    page.goto(f"{address}/pods/default/db-0?cluster=db")
    page.keyboard.press("Home")  # to when the first still had the name
    page.reload()
    assert (page.input_value("[name=uid]"), page.inner_text("#clock")) == ("second", "12:00:45.000")
    page.goto(f"{address}/pods/default/db-0?cluster=db&at=12:00:30")
    assert page.input_value("[name=uid]") == "first"
    assert not page.is_visible("#outside")
    page.goto(f"{address}/pods/default/db-0?cluster=db&at=13:00:00")
    assert page.inner_text("#outside").startswith("2026-03-01 13:00:00 lies outside this timeline")


def test_what_cannot_be_seen_is_not_counted_as_none(page, site, address, history):
    blind = spans(
        build_timeline(history, scope.cluster_scope(history, "quiet-pod-watch-blind", None, None, None)), "recorder"
    )
    moment = next(span.since for span in reversed(blind) if span.state == "blind")
    page.goto(f"http://{site}/replay?cluster=quiet-pod-watch-blind&at={moment}")
    assert page.inner_text("#verdicts .lead").startswith("Pods cannot be seen")
    follow(page, "text=Diagnose the pods pending")
    assert page.inner_text("h1").endswith("when last seen")
    for path in ("replay?", "pods/default/web?", "replay?since=12:00:39&until=12:00:41&"):
        page.goto(f"{address}/{path}cluster=silent&at=12:00:40")
        assert page.inner_text("#verdicts") == "Nothing is known: the recorder was not running"
    follow(page, "text=Diagnose the pods pending")
    assert "Nothing was being recorded" in page.inner_text(".notice")


def test_in_an_outage_no_pod_is_green_and_the_recovery_has_not_happened(page, site, history):
    outage = last_warning(history, "scheduler-down")
    assert "That lasted" in outage.summary
    page.goto(f"http://{site}/pods?cluster=scheduler-down&at=05:50:50")
    assert page.locator(".diagnosis .tag").all_inner_texts() == ["scheduler-down"]
    assert page.inner_text(".outlook") == "stuck"
    assert "has not renewed its Lease" in page.inner_text(".outage")
    assert not re.search("lasted|was renewed", page.inner_text("main"))
    page.goto(f"http://{site}/pods?cluster=scheduler-down&at=05:50:10")  # it has begun, and is yet to be reported
    assert (page.inner_text(".diagnosis .tag"), page.locator(".outage").count()) == ("scheduler-down", 0)


def test_what_is_stuck_comes_before_what_resolves(page, address):
    page.goto(f"{address}/pods?cluster=db&at=12:03:19.5")  # the two oldest pods fit by now
    assert page.locator(".pods a").all_inner_texts() == ["default/db-1", "default/db-0", "default/early"]
    assert page.locator(".outlook").all_inner_texts() == ["stuck", "resolving"]


def test_kueues_workloads_are_listed_as_waiting(page, address):
    page.goto(f"{address}/waits?cluster=kueue-flavor-taint-removed")
    follow(page, "#workloads .diagnose")
    assert page.inner_text("h1") == "0 pending pods, and 1 Workload waiting in Kueue"
    assert "Workload default/train" in page.inner_text(".diagnosis")


@pytest.mark.parametrize("cluster", FAULTS)
def test_each_fault_is_in_its_lane(page, address, moments, cluster):
    lane, words = FAULTS[cluster]
    page.goto(f"{address}/findings/{last_warning(moments, cluster).id}")
    assert words in page.get_attribute(f".track.{lane} {FAULT}", "title")
    page.goto(f"{address}/replay?cluster={cluster}")
    assert words in page.get_attribute(f"#tracks {FAULT}", "title")


@pytest.mark.parametrize("severity", ["info", "warning"])
def test_a_finding_of_any_kind_is_drawn_as_a_fault_unless_it_is_info(moments, severity):
    cluster = "fault-ghost-pods-hold-room"
    real, whole = last_warning(moments, cluster), scope.cluster_scope(moments, cluster, None, None, None)
    lanes = [Lane("pod", real.pod, f"Pod/{real.pod}"), Lane("other", "", "other")]
    for kind in {*KINDS, "stuck-scale-up"} - scope.OUTAGES.keys():
        with_one = dataclasses.replace(whole, findings=[replace(real, kind=kind, severity=severity)])
        assert len(with_faults(lanes, with_one)[0].spans) == (severity != "info"), kind
    for kind, lane in scope.OUTAGES.items():
        with_one = dataclasses.replace(whole, findings=[replace(real, kind=kind, severity=severity, pod=None)])
        assert ("down" in {span.state for span in spans(build_timeline(moments, with_one), lane)}) == (
            severity != "info"
        )


def test_a_nodes_page_tells_of_its_preemptions_in_and_out_of_the_stretch(page, address):
    page.goto(f"{address}/nodes/n1?cluster=fault-preemption-loop&until=12:05:40")
    assert page.inner_text("#entries").count("was preempted by default/urgent") == 2
    assert page.inner_text("#preemptions h2").lower().startswith("13 preemptions")
    follow(page, "#preemptions a")
    assert "was preempted by default/urgent" in page.inner_text("#entries")
    assert page.inner_text("#clock").startswith("12:06:01")


def test_zooming_in_on_the_schedulers_other_work_lists_it(page, address):
    page.goto(f"{address}/replay?cluster=db")
    follow(page, ".entry:has-text('other work') >> text=Zoom in")
    assert "Bound default/job-0 to n2" in page.inner_text("#entries")
    assert page.locator(".tag.omitted").count() == 0


def test_a_page_that_was_cut_short_advises_no_flag(page, moments, monkeypatch):
    monkeypatch.setattr(entry_log, "MAX_ENTRIES", 2)
    monkeypatch.setattr(scope, "MAX_BYTES", 1)
    page.set_content(render_page(build_timeline(moments, scope.cluster_scope(moments, "db", None, None, None))))
    assert "may begin earlier" in page.inner_text("footer")
    assert "--" not in page.inner_text("footer")
