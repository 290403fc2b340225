"""Stores and timelines for the tests of `replay` and `serve`."""

from pipeline.replay.build import build_timeline
from pipeline.replay.scope import choose_scope
from pipeline.sources.files import read_files
from pipeline.store.read.history import History
from pipeline.store.write.imports import import_files
from streams.settings import Config
from tests.support.command import RECORDINGS
from tests.support.made_up import Recording

# A recording of each kind of finding, and something that its timeline must tell.
SIX_KINDS = {
    "requeue-miss": ("miss-blocker-deleted", "Pod default/guard was deleted from n1"),
    "stale-policy": ("policy-relaxed-old-rule-applied", "TASPolicy default/cool was edited"),
    "policy-bypass": ("policy-bypassed-extender-down", "Skipped an extender for default/web"),
    "bad-placement": ("bound-against-constraints", "Bound default/db-1 to n1 (by batch-scheduler)"),
    "label-keys": ("label-keys-drift-and-typo", "Pod default/moved got the label tenant=blue"),
    "scheduler-down": ("scheduler-down", "became the leader"),
}
MARKUP = '</script><img src="missing.png" onerror="alert(1)"><b id="injected">[bold]{{7*7}}'


def audit(store, cluster, *paths, retention=None):
    import_files(store, cluster, read_files([str(path) for path in paths]), Config(), retention)
    return History(store)


def audit_recording(store, name, files=("watch.jsonl.gz", "scheduler.log.gz"), **options):
    return audit(store, name, *(RECORDINGS / name / file for file in files), **options)


def last_warning(history, cluster):
    return history.findings(cluster, severity="warning")[-1]


def timeline_of(history, cluster, subject=None, node=None, since=None, until=None):
    return build_timeline(history, choose_scope(history, cluster, subject, None, node, since, until))


def texts(timeline, *topics):
    return [entry.text for entry in timeline.entries if not topics or entry.topic in topics]


def spans(timeline, kind):
    return [span for lane in timeline.lanes if lane.kind == kind for span in lane.spans]


def marked_up_recording():
    """A miss in which a node's name, a label, a taint and the scheduler's message all hold markup or escapes."""
    recording, node = Recording(), f"n1{MARKUP}"
    taint = {"key": "why", "value": f"{MARKUP}\x1b[2J\u202e", "effect": "NoSchedule"}
    recording.node(0.1, node, taints=[taint])
    message = "0/1 nodes are available: 1 node(s) had untolerated taint {why: x}."
    recording.waiting_pod(10, "web", message, labels={"note": MARKUP})
    recording.node(20, node, "MODIFIED")
    recording.waiting_pod(12, "other", f"{MARKUP}\x1b[2J", cpu="100")
    return recording


def shop_recording():
    """Three workloads wait for three causes. Room comes for the replicas of `api` at 300 s, and never for the rest."""
    recording = Recording()
    recording.node(0.1, "n1")
    recording.node(0.1, "n2")
    recording.pod(0.2, "hog-1", cpu="4", nodeName="n1")
    recording.pod(0.2, "hog-2", cpu="3", nodeName="n2")
    recording.waiting_pod(
        10,
        "typo",
        "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector.",
        nodeSelector={"pool": "none"},
    )
    for number in range(2):
        replica = {"cpu": "2", "owner": "StatefulSet/api"}
        recording.waiting_pod(20 + number, f"api-{number}", "0/2 nodes are available: 2 Insufficient cpu.", **replica)
        recording.pod(301 + number, f"api-{number}", "MODIFIED", nodeName="n1", **replica)
    recording.pod(300, "hog-1", "DELETED", cpu="4", nodeName="n1")
    recording.waiting_pod(30, "vetoed", "0/2 nodes are available: 2 not on a Friday.", cpu="100m")
    return recording
