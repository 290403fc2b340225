"""A small, rather full cluster of real workloads and disruption budgets, in which a drain often runs into trouble."""

from pipeline.lab import manifests
from pipeline.lab.generators.rng import ZONES
from pipeline.lab.manifests import HOSTNAME, REQUIRED, ZONE, manifest

NODES = tuple(f"n{number}" for number in range(7))
_WORKLOADS = 9
_BARE_PODS = 3


def add_workloads(rng, plane):
    """Returns the number of pods that each workload, by its label `app`, is to have."""
    # Sizes and priorities all differ, so that neither the queue's order nor a tie in scores is left to chance.
    sizes = zip(rng.sample(range(3000, 7000, 450), len(NODES)), rng.sample(range(8, 40, 3), len(NODES)), strict=True)
    for number, (name, (cpu, memory)) in enumerate(zip(NODES, sizes, strict=True)):
        labels = {ZONE: ZONES[number % len(ZONES)], "disk": rng.one("ssd", "hdd")}
        plane.add_node(name, labels, cpu=f"{cpu}m", memory=f"{memory}Gi")
    # A dump with volumes and no class would seem to have left the classes out.
    plane.create(manifest("storage.k8s.io/v1", "StorageClass", "unused", provisioner="disk.example.com"))
    wanted = {"agent": len(NODES)}
    _add(plane, "DaemonSet", "agent", _template(plane, "agent", 1000, cpu=100))
    for number, priority in enumerate(rng.sample(range(100), _WORKLOADS)):
        app, replicas = f"app-{number}", rng.randint(1, 5)
        template = _template(plane, app, priority, rng.randrange(200, 1500, 100), **_constraint(rng, app))
        if rng.chance(0.3):
            _add_stateful_set(rng, plane, app, template, replicas)
        else:
            _add(plane, "Deployment", app, template, replicas=replicas)
        for copy in range(rng.one(0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2)):
            _add_budget(rng, plane, f"{app}-{copy}", app, replicas)
        wanted[app] = replicas
    for number in range(_BARE_PODS):
        plane.create(manifests.pod(f"bare-{number}", requests={"cpu": "200m"}, nodeName=rng.choice(NODES)))
    return wanted


def _template(plane, app, priority, cpu, **spec):
    plane.create(manifest("scheduling.k8s.io/v1", "PriorityClass", app, value=priority, preemptionPolicy="Never"))
    pod = manifests.pod(app, {"app": app}, requests={"cpu": f"{cpu}m", "memory": "1Gi"}, priorityClassName=app, **spec)
    return {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}


def _constraint(rng, app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": rng.one(HOSTNAME, HOSTNAME, ZONE)}
    return rng.one(
        {},
        {},
        {"nodeSelector": {"disk": "ssd"}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
        {"topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
    )


def _add(plane, kind, app, template, **fields):
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template, **fields}
    plane.create(manifest("apps/v1", kind, app, "default", spec=spec))


def _add_stateful_set(rng, plane, app, template, replicas):
    """Each replica has a volume that one zone, or one node, can reach."""
    terms = {"storageClassName": "", "accessModes": ["ReadWriteOnce"]}
    claim = terms | {"resources": {"requests": {"storage": "1Gi"}}}
    for name in (f"data-{app}-{ordinal}" for ordinal in range(replicas)):
        key, value = rng.one(*[(ZONE, rng.choice(ZONES))] * 4, (HOSTNAME, rng.choice(NODES)))
        reach = {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}
        volume = terms | {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": reach}}
        volume |= {"csi": {"driver": "disk.example.com", "volumeHandle": name}}
        plane.create(manifest("v1", "PersistentVolume", name, spec=volume))
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        spec = claim | {"volumeName": name}
        plane.create(manifest("v1", "PersistentVolumeClaim", name, "default", metadata=bound, spec=spec))
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    fields = {"podManagementPolicy": "Parallel", "serviceName": app, "volumeClaimTemplates": claims}
    _add(plane, "StatefulSet", app, template, replicas=replicas, **fields)


def _add_budget(rng, plane, name, app, replicas):
    limit = rng.one(
        {"maxUnavailable": rng.one(0, 1, 1, 1, 2, "30%")},
        {"minAvailable": rng.one(1, replicas - 1, replicas - 1, replicas, "50%")},
    )
    policy = rng.maybe(0.3 * (rng.minor >= 27), unhealthyPodEvictionPolicy="AlwaysAllow")
    spec = {"selector": {"matchLabels": {"app": app}}} | limit | policy
    plane.create(manifest("policy/v1", "PodDisruptionBudget", name, "default", spec=spec))
