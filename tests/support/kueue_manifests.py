"""Short builders of Kueue's objects."""


def _object(kind, name, spec, namespace=None):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}


def flavor(name, **spec):
    return _object("ResourceFlavor", name, spec)


def cpu_quota(flavor, nominal, **limits):
    resources = [{"name": "cpu", "nominalQuota": str(nominal), **limits}]
    return [{"coveredResources": ["cpu"], "flavors": [{"name": flavor, "resources": resources}]}]


def cluster_queue(name, groups, **spec):
    return _object("ClusterQueue", name, {"namespaceSelector": {}, "resourceGroups": groups} | spec)


def cohort(name, groups=(), **spec):
    return _object("Cohort", name, {"resourceGroups": list(groups)} | spec)


def local_queue(name, cluster_queue, namespace="default", **spec):
    return _object("LocalQueue", name, {"clusterQueue": cluster_queue} | spec, namespace)


def pod_set(requests, count=1, name="main", **pod_spec):
    containers = [{"name": "app", "image": "app:1", "resources": {"requests": requests}}]
    return {"name": name, "count": count, "template": {"spec": {"containers": containers} | pod_spec}}


def workload(name, queue, *pod_sets, namespace="default", **spec):
    return _object("Workload", name, {"queueName": queue, "podSets": list(pod_sets)} | spec, namespace)


def limit_range(name, *limits, namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": list(limits)}}


def definition(kind, version):
    """A CRD for a watched kind that takes any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": f"{kind.plural}.{kind.group}"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }
