"""Builders of Karpenter's objects, and a scenario in which Karpenter runs."""

from streams.timestamps import SECOND, format_time
from tests.support.builders import event_about, expression, node, thing
from tests.support.scenario import START, Scenario

POOL = "karpenter.sh/nodepool"
ZONE = "topology.kubernetes.io/zone"
STARTUP_TAINT = {"key": "setup.example.com/pending", "effect": "NoSchedule"}
SYSTEM = node("system").tainted("CriticalAddonsOnly")


def stamp(seconds):
    return format_time(START + seconds * SECOND)


def pool(name="general", *requirements, labels=None, taints=(), **limits):
    spec = {"requirements": list(requirements), "startupTaints": [STARTUP_TAINT]}
    spec["taints"] = [{"key": key, "effect": "NoSchedule"} for key in taints]
    template = {"metadata": {"labels": labels or {}}, "spec": spec}
    return thing("NodePool", name, spec={"template": template, "limits": limits})


def zones(*names):
    return expression(ZONE, "In", *names)


def node_claim(name, created=0, steps=("Launched",), cpu=4, asks=1, zone="a", initialized=0):
    """Return a claim of the pool that its name begins with, which has taken these steps."""
    size = {"cpu": cpu, "memory": "16Gi", "pods": 110}
    conditions = [{"type": step, "status": "True", "lastTransitionTime": stamp(initialized)} for step in steps]
    status = {"conditions": conditions, "capacity": size, "allocatable": size, "providerID": name} if steps else {}
    status |= {"nodeName": f"node-{name}"} if "Registered" in steps else {}
    spec = {"startupTaints": [STARTUP_TAINT], "resources": {"requests": {"cpu": asks}}}
    built = thing("NodeClaim", name, spec=spec, status=status).set("metadata.creationTimestamp", stamp(created))
    return built.labelled({POOL: name.rpartition("-")[0], ZONE: zone})


def starting(name, created=0, **fields):
    """Return a claim that has registered, and its node, which has the startup taint."""
    claim = node_claim(name, created, ("Launched", "Registered"), **fields)
    return claim, _node_of(claim).append("spec.taints", STARTUP_TAINT)


def in_service(name, created=-600, **fields):
    claim = node_claim(name, created, ("Launched", "Registered", "Initialized"), initialized=created + 60, **fields)
    return claim, _node_of(claim).labelled({"karpenter.sh/initialized": "true"})


def _node_of(claim):
    built = (
        node(claim["status"]["nodeName"]).labelled(claim["metadata"]["labels"]).offers(claim["status"]["allocatable"])
    )
    return built.spec(providerID=claim["metadata"]["name"]).set(
        "metadata.creationTimestamp", claim["metadata"]["creationTimestamp"]
    )


def failure(pod, *clauses):
    return event_about(pod, "FailedScheduling", f"Failed to schedule pod, {'; '.join(clauses)}")


class Autoscaled(Scenario):
    """A cluster with one node for add-ons, in which Karpenter renews its Lease while `is_up`."""

    def __init__(self, *objects):
        self.is_up, self.now = True, START
        super().__init__(SYSTEM, self._karpenter_lease(), *objects)

    def renew(self):
        return (super().renew().put(self._karpenter_lease())) if self.is_up else super().renew()

    def pend(self, *pods):
        """Create the pods now, and have the scheduler reject them."""
        for pod in pods:
            now = format_time(self.now)
            created = pod.set("metadata.creationTimestamp", now)
            rejected = created.rejected("1 node(s) had untolerated taint(s)")
            rejected["status"]["conditions"][0]["lastTransitionTime"] = now
            self.put(created, rejected)
        return self

    def _karpenter_lease(self):
        spec = {"holderIdentity": "leader", "leaseDurationSeconds": 15, "renewTime": format_time(self.now)}
        return thing("KarpenterLease", "karpenter-leader-election", "karpenter", spec=spec)
