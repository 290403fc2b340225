"""What `why`, `replay` and SQL say of pods that were preempted or evicted, and which Events are read for that."""

import msgspec
import pytest

from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.sources.objects import object_event
from pipeline.store.read.history import History
from pipeline.store.read.query import run_query
from streams.api.event import read_notice
from streams.settings import Config
from tests.support.history import Story, api_object, node, pod, stamp
from tests.support.replays import audit_recording, texts, timeline_of

PREEMPTED = "by default/boss (priority 1000 against its 0), which needed cpu"


def event(reason, message, reporter="", about="web", **fields):
    subject = {"kind": "Pod", "namespace": "default", "name": about, "uid": f"uid-{about}"}
    fields |= {"reason": reason, "message": message, "source": {"component": reporter}, "lastTimestamp": stamp(9)}
    return api_object("Event", f"{about}.1", "default", involvedObject=subject, **fields)


def stored(built):
    return object_event(0, "ADDED", msgspec.Raw(msgspec.json.encode(built)))


def test_a_victim_is_explained_by_why_replay_and_sql(tmp_path):
    history = audit_recording(tmp_path, "why-preempted", ["watch.jsonl.gz"])
    assert PREEMPTED in StoredInquiry(history, "why-preempted", None, Config()).one_pod("default/victim").diagnosis
    for subject in ("default/victim", "default/boss"):
        assert f"default/victim was preempted {PREEMPTED}" in texts(timeline_of(history, "why-preempted", subject))
    rows = run_query(tmp_path, "SELECT * EXCLUDE (cluster, time, victim_uid) FROM preemptions").rows
    assert rows == [("n1", "default/victim", None, 0, "default/boss", 1000)]


NOTICES = [
    (event("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached"), None),
    (event("TaintManagerEviction", "Marking for deletion Pod default/web"), "evicted"),
    (event("TaintManagerEviction", "Cancelling deletion of Pod default/web"), None),
    (event("RemoveDuplicates", "pod evicted", action="Descheduled"), "evicted"),
    (event("EvictionFailed", "pod eviction failed", action="Descheduled"), None),
]


@pytest.mark.parametrize(("built", "topic"), NOTICES, ids=[each["message"] for each, _ in NOTICES])
def test_an_event_is_kept_and_read(built, topic):
    notice = read_notice(stored(built).object)
    assert (notice and notice.topic) == topic


# By pod: its DisruptionTarget's reason, an Event about it, and what `why` says.
EVICTIONS = {
    "drained": ("EvictionByEvictionAPI", None, "through the Eviction API, as in a drain"),
    "consolidated": (
        "EvictionByEvictionAPI",
        ("Evicted", "Evicted pod: Underutilized", "karpenter"),
        "by karpenter (Evicted pod: Underutilized)",
    ),
    "scaled-down": (None, ("ScaleDown", "deleting pod", "cluster-autoscaler"), "by cluster-autoscaler (deleting pod)"),
    "tainted": ("DeletionByTaintManager", None, "by the taint manager, for a NoExecute taint on its node"),
    "pressed": ("TerminationByKubelet", None, "by its kubelet (low on memory)"),
    "deleted": (None, None, None),
}


def test_why_says_what_evicted_a_pod(tmp_path):
    story = Story(node("n1"), *(pod(name, "n1", cpu="0") for name in EVICTIONS)).at(10)
    for name, (reason, reported, _) in EVICTIONS.items():
        last = pod(name, "n1", cpu="0", metadata={"deletionTimestamp": stamp(40)})
        if reason:
            condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "low on memory"}
            last["status"]["conditions"].append(condition)
        if reported:
            story.add(event(*reported, about=name))
        story.modify(last).delete(last)
    inquiry = StoredInquiry(History(story.write(tmp_path)), "default", None, Config())
    for name, (_, _, clause) in EVICTIONS.items():
        diagnosis = inquiry.one_pod(f"default/{name}").diagnosis
        assert (
            f"was evicted at 12:00:10 UTC {clause}, and was deleted" in diagnosis
            if clause
            else "evicted" not in diagnosis
        )
