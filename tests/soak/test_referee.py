"""The referee confirms each kind of true warning, and fails its look-alike. Each finding is from second 70 to 100."""

import gzip
import json

import pytest

from pipeline.lab import manifests
from pipeline.lab.manifests import ZONE, manifest
from streams.findings import Finding
from streams.timestamps import SECOND, format_time, parse_time, to_datetime
from tests.soak.recording import Recording
from tests.soak.referee import SELECTED_NODE, Referee
from tests.soak.scheduler_log import SchedulerLog

START = parse_time("2026-03-01T12:00:00Z")


def at(second):
    return format_time(START + second * SECOND)


def pod(name, status=None, metadata=None, **spec):
    made = manifests.pod(name, requests={"cpu": "3"}, **spec) | {"status": status or {}}
    return made | {"metadata": made["metadata"] | {"creationTimestamp": at(0)} | (metadata or {})}


def node(name, zone="a"):
    return manifests.node(name, {ZONE: zone}) | {"spec": {}}


def mounting(name, **spec):
    return pod(name, volumes=[{"persistentVolumeClaim": {"claimName": name}}], **spec)


def replica(name, owner, on):
    spread = [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    return pod(name, metadata={"ownerReferences": [{"name": owner}]}, nodeName=on, topologySpreadConstraints=spread)


def limit(count):
    return manifest("storage.k8s.io/v1", "CSINode", "n", spec={"drivers": [{"allocatable": {"count": count}}]})


def lease(second):
    spec = {"leaseDurationSeconds": 15}
    return second, manifest("coordination.k8s.io/v1", "Lease", "kube-scheduler", "kube-system", spec=spec)


def tried(second, name="p"):
    return second, f'"Attempting to schedule pod" pod="default/{name}"'


def moved(second, queue):
    return second, f'"Pod moved to an internal scheduling queue" pod="default/p" queue="{queue}"'


def bound(second, name="p"):
    return second, f'"Successfully bound pod to node" pod="default/{name}" node="n"'


def preempted(second):
    line = '"Preemptor Pod preempted victim Pod" preemptor="default/p" victim="default/v" node="n"'
    return [tried(second - 1), (second, line)]


WAITING = [(0, node("n")), (0, pod("p"))]
REJECTED = [*WAITING, tried(1), (1, '"Unable to schedule pod; no fit; waiting" pod="default/p"')]
PARKED = [*REJECTED, moved(2, "Unschedulable")]
FLUSHED = [moved(300, "Active"), tried(301), bound(302)]
GHOST = [*REJECTED, (-60, pod("v", nodeName="n")), (-40, pod("v"), "DELETED")]
FAILED = pod("p", {"phase": "Failed", "reason": "OutOfcpu"}, nodeName="n")
MOUNTED = [(0, mounting("a", nodeName="n")), (0, mounting("b", nodeName="n"))]
ROLLED = [(0, node("n")), (0, node("m", "b")), tried(10, "a"), tried(20, "b"), (11, replica("a", "web-2", "n"))]
OLD = [(0, replica("old", "web-1", "m")), (30, pod("old"), "DELETED")]
NOMINATED = [(0, node("n")), (0, pod("p", {"nominatedNodeName": "n"})), (0, pod("other"))]
PINNED = {"annotations": {SELECTED_NODE: "n"}}
CLAIMED = [(0, mounting("p")), (0, manifest("v1", "PersistentVolumeClaim", "p", "default", metadata=PINNED, spec={}))]


def victim(deadline):
    return [*WAITING, *preempted(5), (5, pod("v", metadata={"deletionTimestamp": at(deadline)}, nodeName="n"))]


MISS = {"kind": "requeue-miss"}
STALE = {"kind": "stale-cache", "cause": "Pod/default/v"}
REFUSED = {"kind": "kubelet-rejection", "reason": "OutOfcpu"}
SKEW = {"kind": "rollout-skew", "pod": None, "cause": "ReplicaSet/default/web-2"}
STUCK = {"kind": "stuck-preemption", "reason": "victim-stuck", "cause": "Pod/default/v"}
LOOP, NOMINATION = STUCK | {"reason": "loop"}, STUCK | {"reason": "stale-nomination"}
VOLUME = {"kind": "stuck-volume", "cause": "Node/n"}
OVERCOMMIT, DOWN = {"kind": "volume-overcommit", "pod": None}, {"kind": "scheduler-down", "pod": None}

CASES = {
    "a miss that the flush ends": (MISS, [*PARKED, *FLUSHED], "confirmed"),
    "a miss whose twin is bound": (MISS, [*PARKED, (110, pod("twin")), bound(111, "twin")], "confirmed"),
    "a miss with no proof of fit": (MISS, PARKED, "unconfirmed"),
    "a pod in the active queue": (MISS, [*PARKED, moved(70, "Active"), tried(120), bound(121)], "refuted"),
    "a binding in the rate limiter": (MISS, [*PARKED, moved(70, "Active"), tried(71), bound(121)], "refuted"),
    "a deletion that the scheduler missed": (STALE, GHOST, "confirmed"),
    "a deletion that it saw": (STALE, [*GHOST, (-40, '"Delete event for scheduled pod" pod="default/v"')], "refuted"),
    "a pod that it never saw": ({"kind": "never-tried"}, WAITING, "confirmed"),
    "a pod in a long queue": (
        {"kind": "never-tried"},
        [*WAITING, (1, '"Add event for unscheduled pod" pod="default/p"')],
        "refuted",
    ),
    "a placement of its own": ({"kind": "bad-placement"}, [*WAITING, bound(70)], "refuted"),
    "a pod that the kubelet refused": (REFUSED, [*WAITING, bound(69), (70, FAILED)], "confirmed"),
    "a refused pod that no scheduler bound": (REFUSED, [(70, FAILED)], "refuted"),
    "too many volumes": (OVERCOMMIT, [*MOUNTED, (0, limit(1))], "confirmed"),
    "volumes at the limit": (OVERCOMMIT, [*MOUNTED, (0, limit(2))], "refuted"),
    "skew from a rollout": (SKEW, [*ROLLED, *OLD, (21, replica("b", "web-2", "n"))], "confirmed"),
    "skew with no old replica": (SKEW, [*ROLLED, (21, replica("b", "web-2", "n"))], "refuted"),
    "an even rollout": (SKEW, [*ROLLED, *OLD, (21, replica("b", "web-2", "m"))], "refuted"),
    "a victim long overdue": (STUCK, victim(35), "confirmed"),
    "a victim within its grace": (STUCK, victim(200), "refuted"),
    "three preemptions": (LOOP, [*WAITING, *preempted(5), *preempted(15), *preempted(25)], "confirmed"),
    "three victims of one": (LOOP, [*WAITING, *preempted(5) * 3], "refuted"),
    "a nominee that cannot fit": (NOMINATION, [*NOMINATED, (0, pod("big", nodeName="n"))], "confirmed"),
    "a nominee with room": (NOMINATION, NOMINATED, "unconfirmed"),
    "a claim on a lost node": (VOLUME, CLAIMED, "confirmed"),
    "a slow provisioner": (VOLUME, [*CLAIMED, (0, node("n"))], "refuted"),
    "a Lease that ran out": (DOWN, [lease(70), lease(130)], "confirmed"),
    "a renewed Lease": (DOWN, [lease(70), lease(95), lease(130)], "refuted"),
    "a kind with no rule": ({"kind": "stale-policy"}, WAITING, "unconfirmed"),
}


@pytest.mark.parametrize(("fields", "happenings", "verdict"), CASES.values(), ids=CASES)
def test_the_ruling(tmp_path, fields, happenings, verdict):
    with gzip.open(tmp_path / "watch", "wt") as watch, gzip.open(tmp_path / "log", "wt") as log:
        for second, what, *type in sorted([*happenings, (400, node("last"))], key=lambda each: each[0]):
            if isinstance(what, str):
                print(f"I{to_datetime(START + second * SECOND):%m%d %H:%M:%S.%f} 1 file.go:1] {what}", file=log)
            else:
                print(json.dumps({"time": at(second), "type": (type or ["ADDED"])[0], "object": what}), file=watch)
    fields = {"pod": "default/p", "node": "n", "since": at(70), "detected_at": at(100)} | fields
    finding = Finding(id="", severity="warning", cluster="", summary="", advice="", **fields)
    ruling = Referee(finding, Recording(tmp_path / "watch"), SchedulerLog(tmp_path / "log", START)).ruling()
    assert ruling.verdict == verdict, ruling.why
