"""What runs in the soak's cluster."""

from pipeline.lab import manifests
from pipeline.lab.manifests import HOSTNAME, REQUIRED, ZONE, manifest
from tests.soak.kubelet import DRIVER

NAMESPACE = "shop"
BATCH_TAINT = {"key": "batch", "effect": "NoSchedule"}
PRIORITIES = {"filler": -10, "urgent": 1000}
DEPLOYMENTS = {"web": 12, "api": 9, "cache": 4, "ingress": 3, "filler": 14}


def _template(app, cpu, **spec):
    spec.setdefault("nodeSelector", {"tier": "apps"})
    pod = manifests.pod(app, {"app": app}, requests={"cpu": cpu, "memory": "128Mi"}, **spec)
    return {"metadata": {"labels": {"app": app}}, "spec": pod["spec"]}


def _selector(app):
    return {"matchLabels": {"app": app}}


def _spread(app, **fields):
    constraint = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return [constraint | {"labelSelector": _selector(app), **fields}]


def _controller(kind, app, template, **spec):
    return manifest("apps/v1", kind, app, NAMESPACE, spec={"selector": _selector(app), "template": template, **spec})


def _deployments():
    apart = {"podAntiAffinity": {REQUIRED: [{"labelSelector": _selector("cache"), "topologyKey": HOSTNAME}]}}
    templates = {
        "web": _template("web", "500m", topologySpreadConstraints=_spread("web")),
        "api": _template("api", "1", topologySpreadConstraints=_spread("api", matchLabelKeys=["pod-template-hash"])),
        "cache": _template("cache", "1", affinity=apart),
        "ingress": _template("ingress", "250m"),
        "filler": _template("filler", "2500m", priorityClassName="filler"),
    }
    templates["ingress"]["spec"]["containers"][0]["ports"] = [{"containerPort": 443, "hostPort": 443}]
    return [_controller("Deployment", app, templates[app], replicas=count) for app, count in DEPLOYMENTS.items()]


def _database():
    size = {"requests": {"storage": "1Gi"}}
    claim = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": size}
    return _controller(
        "StatefulSet",
        "db",
        _template("db", "500m"),
        replicas=3,
        serviceName="db",
        podManagementPolicy="Parallel",
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim}],
        persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"},
    )


def standing_objects():
    agent = _template("agent", "50m", nodeSelector={}, tolerations=[{"operator": "Exists"}], priorityClassName="urgent")
    budget = {"selector": _selector("api"), "maxUnavailable": 2}
    disks = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
    return [
        *map(manifests.namespace, (NAMESPACE, "batch")),
        *(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value) for name, value in PRIORITIES.items()),
        manifest("storage.k8s.io/v1", "StorageClass", "disk", **disks),
        manifest("policy/v1", "PodDisruptionBudget", "api", NAMESPACE, spec=budget),
        _controller("DaemonSet", "agent", agent),
        *_deployments(),
        _database(),
    ]


def urgent_job(name, pods):
    template = _template("urgent", "5", priorityClassName="urgent", restartPolicy="Never")
    spec = {"parallelism": pods, "completions": pods, "template": template, "ttlSecondsAfterFinished": 5}
    return manifest("batch/v1", "Job", name, NAMESPACE, spec=spec)


def gated_pod(name):
    spec = _template("gated", "500m", schedulingGates=[{"name": "example.com/quota"}])["spec"]
    return manifest("v1", "Pod", name, NAMESPACE, spec=spec)


def batch_pod(name):
    spec = _template("batch", "250m", nodeSelector={"tier": "batch"}, tolerations=[BATCH_TAINT])["spec"]
    return manifest("v1", "Pod", name, "batch", spec=spec)
