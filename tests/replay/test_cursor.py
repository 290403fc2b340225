"""At any moment, a timeline's verdicts are those of `why --at`, or it says that it has none."""

import random

import pytest

from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.replay import verdict_recorder
from pipeline.replay.page import render_page
from streams.settings import Config
from streams.timestamps import format_time, parse_time
from tests.support.browser import tab
from tests.support.replays import audit_recording, timeline_of

pytestmark = pytest.mark.slow

BUSY = "busy-cluster-one-miss"
CROWDED = {"since": parse_time("2026-12-25T06:07:05Z"), "until": parse_time("2026-12-25T06:07:25Z")}


def moments_of(timeline, count):
    """Any times, and those at which a verdict turns, with the instant before."""
    rng, since = random.Random(1), parse_time(timeline.since)
    turns = [parse_time(frame.time) for frame in timeline.frames]
    turns = rng.sample(turns, min(count, len(turns)))
    anywhere = (rng.randint(since, parse_time(timeline.until)) for _ in range(count))
    return sorted({*anywhere, *turns, *(max(since, time - 1) for time in turns)})


def shown_at(timeline, moment):
    """None where the timeline says that it has not judged the moment."""
    answers, last = {}, None
    for last in (frame for frame in timeline.frames if frame.time <= format_time(moment)):
        answers = {name: answer for name, answer in answers.items() if name not in last.gone}
        answers |= {name: (each.verdict, each.reasons) for each in last.changed for name in each.names}
    return None if last.unjudged else answers


def engines_answers(processor, timeline):
    if timeline.pod:
        nodes = processor.explain(timeline.pod, sorted(processor.cluster.nodes)).nodes
        return {each.node: (each.verdict, each.reasons) for each in nodes}
    if timeline.node:
        verdicts = ((key, processor.explain(key, [timeline.node]).nodes) for key in processor.unbound_pods())
        return {key: (each.verdict, each.reasons) for key, nodes in verdicts for each in nodes}
    return {key: (processor.verdict(key), ()) for key in processor.unbound_pods()}


def compare(history, timeline, count):
    """Returns how many moments were judged, and how many not."""
    moments, judged, unjudged = moments_of(timeline, count), 0, 0
    processor = history.processor_at(timeline.cluster, moments[0], detect=False)
    events = list(history.events(timeline.cluster, since=moments[0] + 1, until=moments[-1], skip_inert=True))[::-1]
    for moment in moments:
        while events and events[-1].time <= moment:
            processor.apply(events.pop())
        if (shown := shown_at(timeline, moment)) is None:
            unjudged += 1
        elif timeline.pod is None or timeline.pod in processor.cluster.pending:
            assert shown == engines_answers(processor, timeline), format_time(moment)
            judged += 1
    return judged, unjudged


SUBJECTS = {"the cluster": {}, "a node": {"node": "work-52"}, "a pod": {"subject": "default/job-583"}}


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
def test_every_moment_of_a_busy_cluster(busy, subject):
    judged, unjudged = compare(busy, timeline_of(busy, BUSY, **subject, **CROWDED), 25)
    assert (judged > 60, unjudged) == (True, 0)


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
def test_no_verdict_is_held_over_changes_that_were_not_judged(busy, subject, monkeypatch):
    monkeypatch.setattr(verdict_recorder, "_ALLOWANCE", 150)
    judged, unjudged = compare(busy, timeline_of(busy, BUSY, **subject, **CROWDED), 15)
    assert judged
    assert unjudged


@pytest.mark.parametrize(
    "cluster",
    [
        "miss-namespace-labelled",
        "miss-nominee-deleted",
        "miss-replica-terminating",
        "miss-stray-device-slice-deleted",
        "quiet-pod-watch-blind",
        "quiet-room-held-by-assumed-pod",
    ],
)
def test_changes_that_reach_beyond_one_node(tmp_path, cluster):
    history = audit_recording(tmp_path, cluster, ["watch.jsonl.gz"])
    whole = timeline_of(history, cluster)
    pod = next(lane.label for lane in whole.lanes if lane.kind == "pod")
    node = next(name for name in whole.mentions if "/" not in name)
    for timeline in (whole, timeline_of(history, cluster, pod), timeline_of(history, cluster, node=node)):
        assert compare(history, timeline, 30)[0]


@pytest.mark.browser
def test_the_page_shows_what_why_says(browser, busy, tmp_path):
    path = tmp_path / "busy.html"
    timeline = timeline_of(busy, BUSY, **CROWDED)
    path.write_text(render_page(timeline))
    with tab(browser) as page:
        for at in ("2026-12-25T06:07:08.000000Z", "2026-12-25T06:07:17.000000Z"):
            answers = list(StoredInquiry(busy, BUSY, parse_time(at), Config()).unbound_pods(None))
            fitting = [each.pod for each in answers if each.verdict == "fits"]
            page.goto(f"{path.as_uri()}?at={at}")
            lead = f"{len(answers)} pending pods, {len(fitting)} with room on some node"
            assert page.inner_text("#verdicts .lead") == lead
            assert "default/web" in fitting
            assert "default/web" in page.inner_text("#verdicts .group.fits")
            said = [each.text for each in timeline.entries if each.topic in ("bound", "rejected") and each.time <= at]
            assert page.inner_text("#said .lead") == said[-1].partition(": ")[0]
