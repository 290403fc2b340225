"""Random flavors, cohorts, queues and Workloads for Kueue. Amounts are small, so that quota often runs out exactly."""

from pipeline.lab.generators.dice import GPU, NAMESPACES, ZONES
from tests.support import kueue_manifests as kueue

_FLAVORS = {("cpu", "memory"): ("on-demand", "spot", "reserved"), (GPU,): ("large", "small")}
_TAINT_KEYS = ("spot", "dedicated")
_COHORTS = ("root", "left", "right")
QUEUES = tuple(f"q{number}" for number in range(6))


def _quantity(resource, units):
    return f"{units}Gi" if resource == "memory" else str(units)


def _toleration(dice):
    exact = {"key": dice.choice(_TAINT_KEYS), "value": dice.one("a", "b")}
    return dice.one(exact, {"key": exact["key"], "operator": "Exists"}) | dice.maybe(0.3, effect="NoSchedule")


def _flavor(dice, name):
    effect = dice.one("NoSchedule", "NoExecute", "PreferNoSchedule")
    return kueue.flavor(
        name,
        nodeLabels=dice.maybe(0.6, zone=dice.choice(ZONES)) | dice.maybe(0.4, size=dice.one("1", "8")),
        **dice.maybe(
            0.4, nodeTaints=[{"key": dice.choice(_TAINT_KEYS), "value": dice.one("a", "b"), "effect": effect}]
        ),
        **dice.maybe(0.2, tolerations=[_toleration(dice)]),
    )


def _resource_groups(dice, *, has_parent, counts_pods=False):
    def quota(resource):
        nominal = dice.one(0, 2, 4, 8, 12, 16)
        limits = dice.maybe(0.4, borrowingLimit=_quantity(resource, dice.randint(0, 6)))
        limits |= dice.maybe(0.4, lendingLimit=_quantity(resource, dice.randint(0, nominal)))
        return {"name": resource, "nominalQuota": _quantity(resource, nominal)} | (limits if has_parent else {})

    groups = []
    for resources, flavors in list(_FLAVORS.items())[: dice.one(1, *[2] * 9)]:
        covered = [*resources, *(["pods"] if counts_pods and "cpu" in resources else [])]
        quotas = [{"name": name, "resources": list(map(quota, covered))} for name in dice.some(flavors, len(flavors))]
        groups.append({"coveredResources": covered, "flavors": quotas})
    return groups


def _cluster_queue(dice, name):
    parent = dice.maybe(0.85, cohortName=dice.one(*_COHORTS, *_COHORTS, "implicit"))
    return kueue.cluster_queue(
        name,
        _resource_groups(dice, has_parent=bool(parent), counts_pods=dice.chance(0.2)),
        queueingStrategy=dice.one("BestEffortFIFO", "StrictFIFO"),
        flavorFungibility={"whenCanBorrow": dice.one("MayStopSearch", "TryNextFlavor")},
        **parent,
        **dice.maybe(0.15, namespaceSelector={"matchLabels": {"team": "x"}}),
        **dice.maybe(0.04, stopPolicy="Hold"),
    )


def _limit_range(dice, namespace):
    container = dice.maybe(0.5, max={"cpu": dice.one("2", "3")}) | dice.maybe(0.3, min={"memory": "1Gi"})
    container |= dice.maybe(0.5, defaultRequest={"cpu": "1"}) | dice.maybe(0.3, default={"memory": "2Gi"})
    pod = {"type": "Pod", "max": {"cpu": "4"}} | dice.maybe(0.3, min={"cpu": "1"})
    limits = [{"type": "Container"} | container, *([pod] if dice.chance(0.5) else [])]
    return kueue.limit_range("limits", *limits, namespace=namespace)


def random_queues(dice):
    """In an order in which they can be created."""
    for name, labels in NAMESPACES.items():
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        if dice.chance(0.3):
            yield _limit_range(dice, name)
    yield from (_flavor(dice, name) for names in _FLAVORS.values() for name in names)
    for index, name in enumerate(_COHORTS):
        parent = dice.maybe(0.85, parentName=dice.choice(_COHORTS[:index])) if index else {}
        yield kueue.cohort(name, _resource_groups(dice, has_parent=bool(parent)) if dice.chance(0.6) else (), **parent)
    for name in QUEUES:
        yield _cluster_queue(dice, name)
        yield from (kueue.local_queue(name, name, namespace) for namespace in NAMESPACES)


def _container(dice, name):
    amounts = dice.maybe(0.85, cpu=dice.one("0", "500m", "1", "1", "2", "3"))
    amounts |= dice.maybe(0.6, memory=dice.one("512Mi", "1Gi", "1Gi", "2Gi", "3Gi"))
    amounts |= {GPU: str(dice.randint(1, 2))} if dice.chance(0.2) else {}
    sides = dice.one(["requests"], ["requests"], ["limits"], ["requests", "limits"])
    return {"name": name, "image": "app:1", "resources": dict.fromkeys(sides, amounts)}


def _node_affinity(dice):
    def requirement():
        zones = {"key": "zone", "operator": dice.one("In", "NotIn"), "values": dice.some(ZONES, 2)}
        others = [{"key": "size", "operator": "Gt", "values": ["4"]}, {"key": "rack", "operator": "Exists"}]
        return dice.one(zones, zones, *others, {"key": "size", "operator": "DoesNotExist"})

    terms = [{"matchExpressions": [requirement() for _ in range(dice.randint(1, 2))]} for _ in range(dice.one(1, 2))]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _pod_set(dice, name):
    count, starter = dice.one(1, 1, 2, 3, 4), _container(dice, "init") | dice.maybe(0.5, restartPolicy="Always")
    pod_set = kueue.pod_set(
        {},
        count,
        name,
        containers=[_container(dice, f"app-{number}") for number in range(dice.one(1, 1, 1, 2))],
        tolerations=[_toleration(dice) for _ in range(dice.one(0, 1, 2))],
        **dice.maybe(0.15, initContainers=[starter]),
        **dice.maybe(0.1, overhead={"cpu": "500m"}),
        **dice.maybe(0.2, nodeSelector={dice.one("zone", "rack"): dice.choice(ZONES)}),
        **dice.maybe(0.25, affinity=_node_affinity(dice)),
    )
    return pod_set | dice.maybe(0.15 * (name == "main"), minCount=dice.randint(1, count))


def random_workload(dice, name, queue):
    pod_sets = [_pod_set(dice, each) for each in ("main", "workers")[: dice.one(1, 1, 2)]]
    namespace, priority = dice.choice(list(NAMESPACES)), dice.randint(0, 10_000)
    return kueue.workload(name, queue, *pod_sets, namespace=namespace, priority=priority)
