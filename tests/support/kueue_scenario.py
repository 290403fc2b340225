"""Kueue's objects with the status that Kueue would write, for tests in virtual time."""

from streams.timestamps import format_time
from tests.support import kueue_manifests as manifests
from tests.support.builders import Built, thing
from tests.support.scenario import START, Scenario

TAINT = {"key": "spot", "effect": "NoSchedule"}
UNTOLERATED = "couldn't assign flavors to pod set main: untolerated taint {spot  NoSchedule <nil>} in flavor spot"
NO_QUOTA = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor spot, 1 more needed"
OVER_LIMIT = "resources didn't satisfy LimitRange constraints: requests must not be above the limitRange max"


def condition(type, status="True", reason="", **more):
    return {"type": type, "status": status, "reason": reason, **more}


class Workload(Built):
    def refused(self, message=UNTOLERATED, reason="Pending"):
        counted = [{"name": "main", "resources": self._total()}]
        refusal = condition("QuotaReserved", "False", reason, message=message, observedGeneration=1)
        return self.set("status", {"conditions": [refusal], "resourceRequests": counted})

    def admitted(self, queue="main", flavor="spot"):
        assignment = {"name": "main", "flavors": {"cpu": flavor}, "resourceUsage": self._total()}
        assignment["count"] = self["spec"]["podSets"][0]["count"]
        admission = {"clusterQueue": queue, "podSetAssignments": [assignment]}
        conditions = [condition("QuotaReserved"), condition("Admitted")]
        return self.set("status", {"conditions": conditions, "admission": admission})

    def having(self, *arguments):
        return self.append("status.conditions", condition(*arguments))

    def _total(self):
        (pod_set,) = self["spec"]["podSets"]
        requests = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
        return {name: pod_set["count"] * amount for name, amount in requests.items()}


def workload(name="train", cpu=2, count=1, queue="main", priority=0, also=None, **pod_spec):
    pod_set = manifests.pod_set({"cpu": cpu, **(also or {})}, count, **pod_spec)
    built = Workload(manifests.workload(name, queue, pod_set, priority=priority))
    return built.set("metadata.generation", 1).set("metadata.creationTimestamp", format_time(START))


def flavor(name="spot", **spec):
    return Built(manifests.flavor(name, **spec))


def cluster_queue(name="main", cpu=4, limits=None, **spec):
    built = Built(manifests.cluster_queue(name, manifests.cpu_quota("spot", cpu, **limits or {}), **spec))
    return built.set("status.conditions", [condition("Active")])


def two_flavor_queue():
    """With 4 cpu in each of the flavors "spot" and "gpu"."""
    (group,), (second,) = manifests.cpu_quota("spot", 4), manifests.cpu_quota("gpu", 4)
    return cluster_queue().spec(resourceGroups=[group | {"flavors": group["flavors"] + second["flavors"]}])


def local_queue(name="main", **spec):
    return Built(manifests.local_queue(name, name, **spec)).set("status.conditions", [condition("Active")])


def kueue_lease(now, holder="kueue-1"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": format_time(now)}
    return thing("KueueLease", "c1f6bfd2.kueue.x-k8s.io", "kueue-system", spec=spec)


class WithKueue(Scenario):
    """Kueue renews its Lease each second."""

    def wait(self, duration):
        return super().wait(duration, lambda: self.put(kueue_lease(self.now)))
