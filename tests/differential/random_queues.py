"""Random flavors, cohorts, queues and Workloads for Kueue. Amounts are small, so that quota often runs out exactly."""

from pipeline.lab.generators.rng import GPU, NAMESPACES, ZONES
from tests.support import kueue_manifests as kueue

_FLAVORS = {("cpu", "memory"): ("on-demand", "spot", "reserved"), (GPU,): ("large", "small")}
_TAINT_KEYS = ("spot", "dedicated")
_COHORTS = ("root", "left", "right")
QUEUES = tuple(f"q{number}" for number in range(6))


def _quantity(resource, units):
    return f"{units}Gi" if resource == "memory" else str(units)


def _toleration(rng):
    exact = {"key": rng.choice(_TAINT_KEYS), "value": rng.one("a", "b")}
    return rng.one(exact, {"key": exact["key"], "operator": "Exists"}) | rng.maybe(0.3, effect="NoSchedule")


def _flavor(rng, name):
    effect = rng.one("NoSchedule", "NoExecute", "PreferNoSchedule")
    return kueue.flavor(
        name,
        nodeLabels=rng.maybe(0.6, zone=rng.choice(ZONES)) | rng.maybe(0.4, size=rng.one("1", "8")),
        **rng.maybe(0.4, nodeTaints=[{"key": rng.choice(_TAINT_KEYS), "value": rng.one("a", "b"), "effect": effect}]),
        **rng.maybe(0.2, tolerations=[_toleration(rng)]),
    )


def _resource_groups(rng, *, has_parent, counts_pods=False):
    def quota(resource):
        nominal = rng.one(0, 2, 4, 8, 12, 16)
        limits = rng.maybe(0.4, borrowingLimit=_quantity(resource, rng.randint(0, 6)))
        limits |= rng.maybe(0.4, lendingLimit=_quantity(resource, rng.randint(0, nominal)))
        return {"name": resource, "nominalQuota": _quantity(resource, nominal)} | (limits if has_parent else {})

    groups = []
    for resources, flavors in list(_FLAVORS.items())[: rng.one(1, *[2] * 9)]:
        covered = [*resources, *(["pods"] if counts_pods and "cpu" in resources else [])]
        quotas = [{"name": name, "resources": list(map(quota, covered))} for name in rng.some(flavors, len(flavors))]
        groups.append({"coveredResources": covered, "flavors": quotas})
    return groups


def _cluster_queue(rng, name):
    parent = rng.maybe(0.85, cohortName=rng.one(*_COHORTS, *_COHORTS, "implicit"))
    return kueue.cluster_queue(
        name,
        _resource_groups(rng, has_parent=bool(parent), counts_pods=rng.chance(0.2)),
        queueingStrategy=rng.one("BestEffortFIFO", "StrictFIFO"),
        flavorFungibility={"whenCanBorrow": rng.one("MayStopSearch", "TryNextFlavor")},
        **parent,
        **rng.maybe(0.15, namespaceSelector={"matchLabels": {"team": "x"}}),
        **rng.maybe(0.04, stopPolicy="Hold"),
    )


def _limit_range(rng, namespace):
    container = rng.maybe(0.5, max={"cpu": rng.one("2", "3")}) | rng.maybe(0.3, min={"memory": "1Gi"})
    container |= rng.maybe(0.5, defaultRequest={"cpu": "1"}) | rng.maybe(0.3, default={"memory": "2Gi"})
    pod = {"type": "Pod", "max": {"cpu": "4"}} | rng.maybe(0.3, min={"cpu": "1"})
    limits = [{"type": "Container"} | container, *([pod] if rng.chance(0.5) else [])]
    return kueue.limit_range("limits", *limits, namespace=namespace)


def random_queues(rng):
    """In an order in which they can be created."""
    for name, labels in NAMESPACES.items():
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        if rng.chance(0.3):
            yield _limit_range(rng, name)
    yield from (_flavor(rng, name) for names in _FLAVORS.values() for name in names)
    for index, name in enumerate(_COHORTS):
        parent = rng.maybe(0.85, parentName=rng.choice(_COHORTS[:index])) if index else {}
        yield kueue.cohort(name, _resource_groups(rng, has_parent=bool(parent)) if rng.chance(0.6) else (), **parent)
    for name in QUEUES:
        yield _cluster_queue(rng, name)
        yield from (kueue.local_queue(name, name, namespace) for namespace in NAMESPACES)


def _container(rng, name):
    amounts = rng.maybe(0.85, cpu=rng.one("0", "500m", "1", "1", "2", "3"))
    amounts |= rng.maybe(0.6, memory=rng.one("512Mi", "1Gi", "1Gi", "2Gi", "3Gi"))
    amounts |= {GPU: str(rng.randint(1, 2))} if rng.chance(0.2) else {}
    sides = rng.one(["requests"], ["requests"], ["limits"], ["requests", "limits"])
    return {"name": name, "image": "app:1", "resources": dict.fromkeys(sides, amounts)}


def _node_affinity(rng):
    def requirement():
        zones = {"key": "zone", "operator": rng.one("In", "NotIn"), "values": rng.some(ZONES, 2)}
        others = [{"key": "size", "operator": "Gt", "values": ["4"]}, {"key": "rack", "operator": "Exists"}]
        return rng.one(zones, zones, *others, {"key": "size", "operator": "DoesNotExist"})

    terms = [{"matchExpressions": [requirement() for _ in range(rng.randint(1, 2))]} for _ in range(rng.one(1, 2))]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _pod_set(rng, name):
    count, starter = rng.one(1, 1, 2, 3, 4), _container(rng, "init") | rng.maybe(0.5, restartPolicy="Always")
    pod_set = kueue.pod_set(
        {},
        count,
        name,
        containers=[_container(rng, f"app-{number}") for number in range(rng.one(1, 1, 1, 2))],
        tolerations=[_toleration(rng) for _ in range(rng.one(0, 1, 2))],
        **rng.maybe(0.15, initContainers=[starter]),
        **rng.maybe(0.1, overhead={"cpu": "500m"}),
        **rng.maybe(0.2, nodeSelector={rng.one("zone", "rack"): rng.choice(ZONES)}),
        **rng.maybe(0.25, affinity=_node_affinity(rng)),
    )
    return pod_set | rng.maybe(0.15 * (name == "main"), minCount=rng.randint(1, count))


def random_workload(rng, name, queue):
    pod_sets = [_pod_set(rng, each) for each in ("main", "workers")[: rng.one(1, 1, 2)]]
    namespace, priority = rng.choice(list(NAMESPACES)), rng.randint(0, 10_000)
    return kueue.workload(name, queue, *pod_sets, namespace=namespace, priority=priority)
