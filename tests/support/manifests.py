"""The lab's small objects, and those of TAS."""

from pipeline.lab.manifests import HOSTNAME, namespace, node, pod

__all__ = ["HOSTNAME", "TAS_CRD", "namespace", "node", "pod", "tas_policy"]

TAS_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "taspolicies.telemetry.intel.com"},
    "spec": {
        "group": "telemetry.intel.com",
        "scope": "Namespaced",
        "names": {"kind": "TASPolicy", "plural": "taspolicies", "singular": "taspolicy"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


def tas_policy(name, metric, *, namespace="default", strategy="deschedule", operator="GreaterThan", target=1):
    rule = {"metricname": metric, "operator": operator, "target": target}
    return {
        "apiVersion": "telemetry.intel.com/v1alpha1",
        "kind": "TASPolicy",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"strategies": {strategy: {"rules": [rule]}}},
    }
