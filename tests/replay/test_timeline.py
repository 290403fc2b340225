"""What goes into a timeline, and that its verdicts are the engine's."""

import dataclasses
from collections import Counter

import pytest

from pipeline.errors import UserError
from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.replay import entry_log, scope
from pipeline.replay.build import build_timeline
from pipeline.replay.timeline import FieldChange
from pipeline.store.read.history import History
from pipeline.store.read.query import run_query
from pipeline.store.write.retention import parse_retention
from pipeline.store.write.writer import ClusterWriter
from streams.events import EVERY_KIND, LIST_BEGIN, LIST_END, TICK, Event, Tick, with_payload
from streams.processor import Processor
from streams.settings import Config
from streams.timestamps import SECOND, format_time, parse_time
from tests.support.made_up import START, Recording, at
from tests.support.replays import SIX_KINDS, audit, audit_recording, last_warning, spans, texts, timeline_of


def of_finding(history, cluster, **window):
    return timeline_of(history, cluster, last_warning(history, cluster).id, **window)


def answers_by_frame(timeline):
    answers = {}
    for frame in timeline.frames:
        answers = {name: answer for name, answer in answers.items() if name not in frame.gone}
        answers |= {name: (each.verdict, each.reasons) for each in frame.changed for name in each.names}
        yield frame, answers


def assert_frames_are_the_engines(history, timeline):
    frames = [(frame, answers) for frame, answers in answers_by_frame(timeline) if answers]
    assert frames
    for frame, answers in frames:
        explanation = history.processor_at(timeline.cluster, parse_time(frame.time)).explain(timeline.pod)
        assert answers == {node.node: (node.verdict, node.reasons) for node in explanation.nodes}


def test_a_miss_is_told_in_order(history):
    timeline = of_finding(history, "miss-blocker-deleted")
    turns = [entry.topic for entry in timeline.entries if entry.topic not in ("change", "scheduler") or entry.cause]
    assert turns == ["verdict", "rejected", "change", "verdict", "finding", "bound", "resolved"]
    assert texts(timeline, "verdict") == ["Fits no node: InterPodAffinity", "Fits n1"]
    (cause,) = (entry for entry in timeline.entries if entry.cause)
    assert (cause.subject, cause.time) == (timeline.finding.cause, timeline.finding.since)
    assert FieldChange("spec.nodeName", "n1", None) in cause.diff
    assert any("would not requeue default/web after AssignedPodDelete" in text for text in texts(timeline, "scheduler"))


def test_the_missed_stretch_runs_from_the_cause_to_the_binding(history):
    timeline = of_finding(history, "miss-blocker-deleted")
    _, missed, _ = lane = spans(timeline, "pod")
    assert [span.state for span in lane] == ["no-fit", "missed", "bound"]
    assert (missed.since, missed.until) == (timeline.finding.since, timeline.finding.resolved_at)


@pytest.mark.parametrize("cluster", [name for kind, (name, _) in SIX_KINDS.items() if kind != "scheduler-down"])
def test_every_frame_is_what_why_would_say(history, cluster):
    assert_frames_are_the_engines(history, of_finding(history, cluster))


def test_a_metric_is_drawn_against_its_threshold(history):
    timeline = of_finding(history, "miss-metric-recovered")
    (lane,) = (lane for lane in timeline.lanes if lane.kind == "metric")
    assert [value for _, value in lane.series[0].points] == [95, 40]
    assert [threshold.value for threshold in lane.thresholds] == [60]
    assert [entry.diff for entry in timeline.entries if entry.cause] == [(FieldChange("n1", "95", "40"),)]


def test_a_policys_edit_is_a_diff_against_a_version_from_before_the_window(history):
    timeline = of_finding(history, "policy-relaxed-old-rule-applied")
    assert timeline.entries[0].diff == (FieldChange("spec.strategies.dontschedule.rules[0].target", "60", "90"),)
    assert [span.state for span in spans(timeline, "policy")] == ["present", "stale"]
    assert [each.value for lane in timeline.lanes for each in lane.thresholds] == [60, 90]


def test_the_nodes_that_keep_a_deleted_policys_label_have_lanes(history):
    timeline = of_finding(history, "policy-deleted-labels-remain")
    first = {lane.label: lane.spans[0].text for lane in timeline.lanes if lane.kind == "node"}
    assert first == {
        "n1": "Schedulable",
        "n2": "Labelled demo-policy=violating",
        "n3": "Labelled demo-policy=violating",
    }


def test_a_blind_stretch_makes_the_verdict_unknown(history):
    timeline = timeline_of(history, "quiet-pod-watch-blind", "default/web")
    blind = [span for span in spans(timeline, "recorder") if span.state == "blind"]
    assert parse_time(blind[-1].until) - parse_time(blind[0].since) == pytest.approx(60 * SECOND, abs=2 * SECOND)
    assert list(dict.fromkeys(span.state for span in spans(timeline, "pod")))[-2:] == [
        "unknown",
        "bound",
    ]
    assert texts(timeline, "bound") == ["Bound default/web to n2, at some time before this list"]
    assert texts(timeline, "gap")[-1] == "Sees everything again"


def test_a_recorder_that_stood_still_was_blind(tmp_path):
    listed = [Event(START, LIST_BEGIN, EVERY_KIND), Event(START, LIST_END, EVERY_KIND)]
    ticks = [with_payload(START + seconds * SECOND, TICK, Tick()) for seconds in (1, 2, 3, 40, 41, 42)]
    with ClusterWriter.open(tmp_path, "live") as writer:
        writer.append([*listed, *ticks])
        writer.commit()
    timeline = timeline_of(History(tmp_path), "live")
    assert [(span.state, span.since, span.until) for span in spans(timeline, "recorder")] == [("blind", at(3), at(40))]


def test_an_outage_shows_the_pod_that_waited_it_out(history):
    timeline = of_finding(history, "scheduler-down")
    assert [span.state for span in spans(timeline, "scheduler")] == ["present", "down", "present"]
    assert texts(timeline, "verdict") == ["default/web does not fit any node", "default/web fits a node"]


def test_a_binding_that_was_right_when_it_was_decided_is_not_called_wrong(tmp_path):
    cluster = "quiet-tainted-while-volume-is-made"
    history = audit_recording(tmp_path, cluster)
    (pod,) = history.processor_at(cluster).cluster.pods
    assert spans(timeline_of(history, cluster, pod), "pod")[-1].state == "bound"


def test_an_audit_log_tells_who_made_the_change(tmp_path):
    history = audit_recording(tmp_path, "miss-blocker-deleted", ["audit.log.gz"])
    assert all(entry.actor for entry in of_finding(history, "miss-blocker-deleted").entries if entry.cause)
    assert sum(entry.cause for entry in of_finding(history, "miss-blocker-deleted").entries) == 1


def test_a_dump_is_a_timeline_of_one_moment(tmp_path):
    history = audit_recording(tmp_path, "policy-deleted-labels-remain", ["dump.yaml.gz"])
    timeline = timeline_of(history, "policy-deleted-labels-remain", "default/demo-3")
    assert timeline.since == timeline.until
    assert_frames_are_the_engines(history, timeline)


def test_churn_is_left_out_and_counted(busy):
    timeline = of_finding(busy, "busy-cluster-one-miss")
    assert {entry.subject for entry in timeline.entries} == {"Node/n1", "Pod/default/guard", "Pod/default/web"}
    window = {"since": parse_time(timeline.since), "until": parse_time(timeline.until)}
    pod_events = sum(1 for _ in busy.events(timeline.cluster, kinds=["Pod"], **window))
    told = sum(entry.topic in ("change", "rejected") and entry.subject[:4] == "Pod/" for entry in timeline.entries)
    assert timeline.left_out["Pod"] == pod_events - told > 3_000
    assert not timeline.limits


def test_each_turn_of_a_contending_pod_is_found(busy):
    """Room comes and goes for a job. Asking the engine after every event is the judge."""
    cluster, pod, processor, expected = "busy-cluster-one-miss", "default/job-423", Processor("judge"), []
    for event in busy.events(cluster, skip_inert=True):
        processor.apply(event)
        if pod in processor.cluster.pending and (not expected or expected[-1][1] != processor.verdict(pod)):
            expected.append((event.time, processor.verdict(pod)))
    assert len(expected) > 20
    since, until = expected[2][0], expected[12][0]
    timeline = timeline_of(busy, cluster, pod, since=since + 1, until=until)
    found = [entry.time for entry in timeline.entries if entry.topic == "verdict"]
    assert found[1:] == [format_time(time) for time, _ in expected[3:13]]


def test_a_nodes_timeline_has_its_own_comings_and_goings(busy):
    timeline = timeline_of(busy, "busy-cluster-one-miss", node="n1")
    assert "Pod default/guard was created on n1" in texts(timeline, "change")
    assert "default/web fits n1" in texts(timeline, "verdict")
    assert not any("job-" in text for text in texts(timeline, "change"))


def test_a_busy_clusters_timeline_follows_only_the_pod_with_a_finding(busy):
    timeline = timeline_of(busy, "busy-cluster-one-miss")
    assert [span.state for span in spans(timeline, "pod")] == ["no-fit", "missed"]
    assert not any("job-" in text for text in texts(timeline))


def test_a_large_cluster_says_where_it_is_not_judged(large):
    timeline = of_finding(large, "large")
    assert [entry.time for entry in timeline.entries if entry.topic == "verdict"] == [at(30), at(40)]
    assert "too fast to be judged one by one" in timeline.limits[0]
    detected = [frame for frame in timeline.frames if frame.time <= timeline.finding.detected_at][-1]
    assert (detected.headline, detected.unjudged) == ("Fits node-7", False)
    assert any(frame.unjudged for frame in timeline.frames)
    assert "unjudged" in {span.state for span in spans(timeline, "node")}


def test_a_window_shrinks_around_the_finding_unless_it_is_chosen(large, monkeypatch):
    monkeypatch.setattr(scope, "MAX_BYTES", 1)
    finding = last_warning(large, "large")
    near = scope.finding_scope(large, finding, None, None)
    assert START + 35 * SECOND < near.since < parse_time(finding.since)
    assert parse_time(finding.detected_at) <= near.until < START + 65 * SECOND
    assert len(near.limits) == 2
    chosen = scope.finding_scope(large, finding, START + SECOND, START + 100 * SECOND)
    assert (chosen.since, chosen.until, chosen.limits) == (START + SECOND, START + 100 * SECOND, ())


def test_a_window_that_begins_late_recalls_the_rejection(history):
    since = parse_time(last_warning(history, "miss-blocker-deleted").detected_at) + SECOND
    timeline = of_finding(history, "miss-blocker-deleted", since=since)
    assert texts(timeline, "rejected")[0].startswith("Had rejected default/web earlier: 0/1 nodes")
    assert texts(timeline, "finding") == ["schedaudit reported this finding (open since 05:48:24 UTC)"]
    assert [entry.topic for entry in timeline.entries if entry.earlier] == ["rejected", "verdict", "finding"]
    assert all(entry.time > timeline.since for entry in timeline.entries if not entry.earlier)


def test_too_many_moments_keep_the_finding_and_its_cause(history, monkeypatch):
    monkeypatch.setattr(entry_log, "MAX_ENTRIES", 5)
    timeline = of_finding(history, "miss-blocker-deleted")
    assert sum(entry.topic != "omitted" for entry in timeline.entries) == 5
    assert [entry.topic for entry in timeline.entries if entry.cause or entry.finding] == [
        "change",
        "finding",
        "resolved",
    ]
    assert "did not fit" in timeline.limits[-1]


def test_each_moment_that_does_not_fit_is_counted_where_it_was(busy, monkeypatch):
    arguments = busy, "busy-cluster-one-miss", "default/job-583"
    window = {"since": parse_time("2026-12-25T06:06:50Z"), "until": parse_time("2026-12-25T06:07:20Z")}
    whole = timeline_of(*arguments, **window).entries
    monkeypatch.setattr(entry_log, "MAX_ENTRIES", 20)
    position = 0
    for entry in timeline_of(*arguments, **window).entries:
        stood_for = whole[position : position + (sum(entry.omits.values()) or 1)]
        position += len(stood_for)
        if entry.omits:
            assert (entry.time, entry.until) == (stood_for[0].time, stood_for[-1].time)
            assert entry.omits == Counter(each.topic for each in stood_for)
        else:
            assert stood_for == (entry,)
    assert position == len(whole) > 100


def test_the_schedulers_work_on_other_pods_is_summed_up_as_sql_counts_it(busy):
    since, until = "2026-12-25T06:05:25Z", "2026-12-25T06:05:35Z"
    chosen = scope.cluster_scope(busy, "busy-cluster-one-miss", None, parse_time(since), parse_time(until))
    attempts = f"SELECT count(*) FROM attempts WHERE time BETWEEN '{since}' AND '{until}'"
    [(expected,)] = run_query(busy.store, attempts).rows
    summed = build_timeline(busy, dataclasses.replace(chosen, is_chosen=False))
    assert [entry.omits for entry in summed.entries] == [{"bound": 49, "rejected": expected}]
    assert Counter(entry.topic for entry in build_timeline(busy, chosen).entries) == summed.entries[0].omits


def test_a_clusters_timeline_leads_with_its_stuck_workloads(history):
    stuck = {each.workload: each for each in timeline_of(history, "shop").workloads}
    assert list(stuck) == ["StatefulSet/default/api", "Pod/default/typo", "Pod/default/vetoed"]
    api = stuck["StatefulSet/default/api"]
    assert (api.pods, next(iter(api.causes))) == (2, "capacity")
    assert api.diagnosis == StoredInquiry(history, "shop", parse_time(api.at), Config()).one_pod(api.pod).diagnosis


def test_pods_of_one_name_are_kept_apart(tmp_path):
    recording = Recording()
    recording.node(0.1, "n1")
    recording.waiting_pod(10, "db-0", "the first", uid="first", cpu="8")
    recording.pod(20, "db-0", "DELETED", uid="first", cpu="8")
    recording.waiting_pod(21, "db-0", "the second", uid="second", cpu="9")
    history = audit(tmp_path / "store", "c", recording.write(tmp_path / "watch.jsonl", until=40))
    assert texts(timeline_of(history, "c", "default/db-0"), "rejected") == ["Rejected default/db-0: the second"]
    earlier = timeline_of(history, "c", "default/db-0", until=START + 20 * SECOND)
    assert texts(earlier, "rejected") == ["Rejected default/db-0: the first"]
    assert texts(earlier, "change")[-1] == "Pod default/db-0 was deleted"
    linked = build_timeline(history, scope.pod_scope(history, "c", "default/db-0", None, None, at=START + 15 * SECOND))
    assert "was deleted at 12:00:20" in linked.overview.diagnosis
    assert sum(wait.seconds for wait in linked.overview.waits) == pytest.approx(10)


def test_what_retention_has_dropped_is_refused_and_the_rest_is_shown(tmp_path):
    cluster = "miss-blocker-deleted"
    history = audit_recording(tmp_path, cluster, retention=parse_retention(["2m"]))
    with pytest.raises(UserError, match="retention has dropped"):
        timeline_of(history, cluster, history.findings(cluster)[0].id)
    assert texts(timeline_of(history, cluster, "default/web"), "bound") == ["Bound default/web to n1"]
