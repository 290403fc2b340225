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


KARPENTER = ("Evicted", "Evicted pod: Underutilized", "eks-auto-mode/compute")
BYPASS = ("Disrupted", "Deleting the pod to accommodate the terminationTime 12:00:40 of the node.", "karpenter")
API = "EvictionByEvictionAPI"
# By pod: its DisruptionTarget's reason, an Event about it, its row in the view, and what `why` and replay say.
EVICTIONS = {
    "drained": (API, None, ("drain", None, False), "in a drain of its node"),
    "resized": (API, None, ("eviction-api", None, False), "through the Eviction API"),
    "consolidated": (API, KARPENTER, ("karpenter", "Underutilized", False), "by Karpenter (Underutilized)"),
    "expired": (
        None,
        BYPASS,
        ("karpenter", "TerminationGracePeriod", True),
        "by Karpenter (TerminationGracePeriod) without regard to its disruption budget",
    ),
    "scaled-down": (
        None,
        ("ScaleDown", "deleting pod for node scale down", "cluster-autoscaler"),
        ("cluster-autoscaler", "ScaleDown", False),
        "by cluster-autoscaler (ScaleDown)",
    ),
    "balanced": (API, ("Descheduled", "pod evicted"), ("descheduler", None, False), "by the descheduler"),
    "tainted": (
        "DeletionByTaintManager",
        ("TaintManagerEviction", "Marking for deletion"),
        ("taint-manager", "hot:NoExecute", False),
        "for a NoExecute taint (hot:NoExecute)",
    ),
    "guarded": (
        "TerminationByKubelet",
        None,
        ("kubelet", "low on memory", True),
        "by its kubelet (low on memory) without regard to its disruption budget",
    ),
    "orphaned": ("DeletionByPodGC", None, None, None),
    "deleted": (None, None, None, None),
}


def running(name, reason=None, **metadata):
    built = pod(name, "cordoned" if name == "drained" else "n1", cpu="0", metadata={"labels": {"app": name}} | metadata)
    built["status"]["conditions"].append({"type": "Ready", "status": "True"})
    if reason:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "low on memory"}
        built["status"]["conditions"].append(condition)
    return built


def cluster_of(*names):
    budget = api_object("PodDisruptionBudget", "all", "default", spec={"selector": {"matchLabels": {"app": "guarded"}}})
    nodes = node("n1", taints=[{"key": "hot", "effect": "NoExecute"}]), node("cordoned", unschedulable=True)
    return Story(*nodes, budget, *map(running, names))


def evictions_in(store):
    found = run_query(store, 'SELECT pod, "by", reason, past_budget FROM evictions').rows
    return sorted((key.removeprefix("default/"), tuple(rest)) for key, *rest in found)


@pytest.mark.parametrize("event_comes", ["before", "after"])
def test_sql_why_and_replay_say_who_evicted_a_pod(event_comes, tmp_path):
    story = cluster_of(*EVICTIONS)
    for moment in ("before", "leaving", "after"):
        story.at(story.now + (8 if moment == "before" else 2))
        for name, (reason, reported, *_) in EVICTIONS.items():
            if moment == "leaving":
                last = running(name, reason, deletionTimestamp=stamp(40))
                story.modify(running(name, reason)).modify(last).delete(last)
            elif moment == event_comes and reported:
                story.add(event(*reported, about=name))
    history = History(story.write(tmp_path))
    assert evictions_in(tmp_path) == sorted((name, row) for name, (_, _, row, _) in EVICTIONS.items() if row)
    inquiry = StoredInquiry(history, "default", None, Config())
    for name in EVICTIONS if event_comes == "after" else ():
        diagnosis, clause = inquiry.one_pod(f"default/{name}").diagnosis, EVICTIONS[name][3]
        said = f"was evicted at 12:00:10 UTC {clause}, and was deleted"
        assert said in diagnosis if clause else "evicted" not in diagnosis
    told = f"default/expired was evicted {EVICTIONS['expired'][3]}"
    assert told in texts(timeline_of(history, "default", "default/expired"))
    assert told in texts(timeline_of(history, "default", node="n1"))


def test_an_event_about_a_pod_that_stays_or_was_already_leaving_is_no_eviction(tmp_path):
    story = cluster_of("stays", "rolled").at(1).modify(running("rolled", deletionTimestamp=stamp(30)))
    story.at(9).add(event("ScaleDown", "deleting pod", about="stays")).at(300)
    story.add(event(*BYPASS, about="rolled") | {"lastTimestamp": stamp(300)})
    story.modify(running("rolled", "DeletionByTaintManager", deletionTimestamp=stamp(30))).delete(running("rolled"))
    assert evictions_in(story.delete(running("stays")).write(tmp_path)) == []


def test_a_list_shows_earlier_evictions_once(tmp_path):
    failed = pod("pressed", "n1") | {"status": {"phase": "Failed", "reason": "Evicted", "message": "low on disk."}}
    reported = event(*KARPENTER, about="gone")
    story = Story(node("n1"), failed, reported).at(60).listing("Event", showing=[reported])
    assert evictions_in(story.write(tmp_path)) == [
        ("gone", ("karpenter", "Underutilized", False)),
        ("pressed", ("kubelet", "low on disk", False)),
    ]


def test_a_preemption_against_a_budget_is_in_the_view(tmp_path):
    story = cluster_of("guarded", "free").at(10)
    for name in ("guarded", "free"):
        story.modify(running(name, "PreemptionByScheduler", deletionTimestamp=stamp(40)))
    assert evictions_in(story.write(tmp_path)) == [
        ("free", ("scheduler", "Preempted", False)),
        ("guarded", ("scheduler", "Preempted", True)),
    ]


def test_a_pod_that_took_the_name_of_an_evicted_one_says_so(tmp_path):
    story = cluster_of("db").at(9).add(event(*KARPENTER, about="db")).modify(running("db", API)).delete(running("db"))
    history = History(story.at(12).add(pod("db", "n1", cpu="0", uid="second")).write(tmp_path))
    diagnosis = StoredInquiry(history, "default", None, Config()).one_pod("default/db").diagnosis
    assert diagnosis.endswith(
        ". The pod that had its name before was evicted at 12:00:09 UTC by Karpenter (Underutilized)."
    )
    timeline = timeline_of(history, "default", "default/db")
    assert "An earlier default/db was evicted by Karpenter (Underutilized)" in texts(timeline)
