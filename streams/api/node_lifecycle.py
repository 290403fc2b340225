"""Tells from its taints and labels whether a node is starting, ailing or being removed."""

from typing import Final

from streams.api.node import Node, Taint

NODE_POOL_LABEL: Final = "karpenter.sh/nodepool"
CLOUD_TAINT: Final = "node.cloudprovider.kubernetes.io/uninitialized"
_INITIALIZED_LABEL = "karpenter.sh/initialized"
_AUTOSCALER_STARTUP_TAINTS = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_STARTUP_TAINTS = (
    *_AUTOSCALER_STARTUP_TAINTS,
    CLOUD_TAINT,
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
    "readiness.k8s.io/",
)
_REMOVAL_TAINTS = (
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
)


def is_startup_taint(taint: Taint) -> bool:
    """Return whether a node has the taint only until some agent or controller has prepared the node."""
    return taint.key.startswith(_STARTUP_TAINTS) or taint.key.endswith("agent-not-ready")


def is_lifecycle_taint(taint: Taint) -> bool:
    """Return whether the taint is set while a node starts, ails or is about to go. Pods should not tolerate it."""
    return is_startup_taint(taint) or taint.key.startswith(
        ("node.kubernetes.io/", "node.cluster.x-k8s.io/", *_REMOVAL_TAINTS)
    )


def is_being_removed(node: Node) -> bool:
    return any(taint.key.startswith(_REMOVAL_TAINTS) for taint in node.taints)


def is_started_by_autoscaler(node: Node) -> bool:
    """Return whether an autoscaler has added the node, and is still waiting for it to be ready for pods."""
    if NODE_POOL_LABEL in node.labels:
        return _INITIALIZED_LABEL not in node.labels
    return any(taint.key.startswith(_AUTOSCALER_STARTUP_TAINTS) for taint in node.taints)
