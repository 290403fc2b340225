"""Brings about real Kueue's faults while `schedaudit run` watches, beside a look-alike that must raise nothing."""

import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support import kueue_manifests as build
from tests.support.command import eventually
from tests.support.control_plane import ControlPlane
from tests.support.kueue import Kueue
from tests.support.running import SEES_ALL, Running

_GRACE_SECONDS = 20
_TAINTED = {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}


class _Stage:
    """Each scene has a namespace, a flavor and a queue of its own name, so that none retries another's Workload."""

    def __init__(self, plane, kueue):
        self.plane, self.kueue = plane, kueue

    def queue(self, name, cpus=4, flavor=None, flavor_spec=None, **spec):
        self.plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        if flavor is None:
            self.plane.create(build.flavor(name, **flavor_spec or {}))
        queue = self.plane.create(build.cluster_queue(name, build.cpu_quota(flavor or name, cpus), **spec))
        self.kueue.wait_for(self.plane.create(build.local_queue(name, name, name)), "Active", "True")
        return queue

    def submit(self, queue, outcome, name="job", cpus=2, **pod_spec):
        pod_set = build.pod_set({"cpu": str(cpus)}, **pod_spec)
        workload = self.plane.create(build.workload(name, queue, pod_set, namespace=queue))
        self.kueue.wait_for(workload, "QuotaReserved", outcome)
        return workload


def _play(stage):
    """Returns the Workloads that should be missed."""
    plane = stage.plane
    for name, spec in {
        "untainted": _TAINTED,
        "tolerant": _TAINTED,
        "relabelled": {"nodeLabels": {"zone": "a"}},
    }.items():
        stage.queue(name, flavor_spec=spec)
    stage.queue("unlimited")
    limits = plane.create(build.limit_range("small", {"type": "Pod", "max": {"cpu": "1"}}, namespace="unlimited"))
    raised, lender = stage.queue("raised", 1), stage.queue("lender", 8, cohortName="shared")
    stage.queue("borrower", 0, flavor="lender", cohortName="shared")
    stage.submit("lender", "True")  # so that its queue outlives its deletion
    names = ("untainted", "tolerant", "relabelled", "unlimited")
    missed = [stage.submit(name, "False", nodeSelector={"zone": "b"}) for name in names]
    stage.submit("raised", "False")
    plane.delete(lender)
    time.sleep(5)  # until the retries that all this has set off are over

    plane.patch(build.flavor("untainted"), {"spec": {"nodeTaints": None}})
    plane.patch(build.flavor("tolerant"), {"spec": {"tolerations": [{"key": "spot", "operator": "Exists"}]}})
    plane.patch(build.flavor("relabelled"), {"spec": {"nodeLabels": {"zone": "b"}}})
    plane.delete(limits)
    plane.patch(raised, {"spec": {"resourceGroups": build.cpu_quota("raised", 4)}})
    plane.patch(lender, {"spec": {"resourceGroups": build.cpu_quota("lender", 2)}})
    time.sleep(5)
    stage.submit("raised", "True", name="later", cpus=1)  # with no Lease, only a decision shows Kueue at work
    time.sleep(_GRACE_SECONDS)
    stage.submit("borrower", "True", cpus=6)
    return missed


EXPECTED = [
    ["admission-miss", "Workload/relabelled/job", "ResourceFlavor/relabelled"],
    ["admission-miss", "Workload/tolerant/job", "ResourceFlavor/tolerant"],
    ["admission-miss", "Workload/unlimited/job", "LimitRange/unlimited/small"],
    ["admission-miss", "Workload/untainted/job", "ResourceFlavor/untainted"],
    ["stale-policy", "Workload/borrower/job", "ClusterQueue/lender"],
]


def play_faults(version, seed, _count, store=None):
    """Kueue is installed only once `run` is watching. A restart must admit what was missed, which proves the misses."""
    with tempfile.TemporaryDirectory() as folder, ControlPlane(version) as plane:
        flags = ("--kubeconfig", plane.kubeconfig, "--store", store or Path(folder, "store"), "-o", "json")
        with Running("run", *flags) as running:
            running.until(lambda: SEES_ALL in running.stderr, 300)
            with Kueue(plane) as kueue:
                missed = _play(_Stage(plane, kueue))
                eventually(lambda: len({each["id"] for each in running.lines}) >= len(EXPECTED), 90, "the findings")
                kueue.restart()
                for workload in missed:
                    kueue.wait_for(workload, "QuotaReserved", "True")
                running.until(lambda: sum(bool(each["resolved_at"]) for each in running.lines) >= len(missed))
            running.stop()
    return {"version": version, "seed": seed, "findings": list({each["id"]: each for each in running.lines}.values())}


def compare(case, tally):
    found = sorted(
        [each["kind"], each["workload"], each["cause"]] for each in case["findings"] if each["severity"] != "info"
    )
    tally.differences += [f"not found: {each}" for each in EXPECTED if each not in found]
    tally.differences += [f"a false alarm: {each}" for each in found if each not in EXPECTED]
    tally.pods += len(EXPECTED)
    tally.outcomes += Counter(each[0] for each in found)
    return tally
