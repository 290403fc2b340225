"""The words of Kubernetes and of policy engines. Only these pass unchanged, and only where their sort is expected."""

import re
from typing import Final

from streams.model import FILTERS
from streams.objects import ENGINES, GATES, WATCHED_KINDS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Whole keys, since anyone may put a name of their own under one of these domains.
KEYS: Final = _words(
    """metadata.name kubernetes.io/metadata.name kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch
    topology.kubernetes.io/zone topology.kubernetes.io/region failure-domain.beta.kubernetes.io/zone
    failure-domain.beta.kubernetes.io/region node.kubernetes.io/instance-type node-role.kubernetes.io/control-plane
    node.kubernetes.io/not-ready node.kubernetes.io/unreachable node.kubernetes.io/unschedulable
    node.kubernetes.io/memory-pressure node.kubernetes.io/disk-pressure node.kubernetes.io/pid-pressure
    node.kubernetes.io/network-unavailable node.kubernetes.io/out-of-service
    node.cloudprovider.kubernetes.io/uninitialized pod-template-hash controller-revision-hash
    rollouts-pod-template-hash pod-template-generation resource.kubernetes.io/admin-access
    karpenter.sh/nodepool karpenter.sh/registered karpenter.sh/initialized karpenter.sh/capacity-type
    karpenter.sh/unregistered karpenter.sh/disrupted karpenter.sh/disruption karpenter.k8s.aws/instance-category
    karpenter.k8s.aws/instance-family karpenter.k8s.aws/instance-generation karpenter.k8s.aws/instance-size
    topology.ebs.csi.aws.com/zone topology.disk.csi.azure.com/zone node.cilium.io/agent-not-ready
    ToBeDeletedByClusterAutoscaler"""
).union(*(engine.label_keys for engine in ENGINES))
RESOURCES: Final = re.compile(
    r"cpu|memory|pods|nodes|storage|ephemeral-storage|hugepages-\d{1,4}[KMG]i"
    r"|attachable-volumes-(aws-ebs|gce-pd|azure-disk|cinder)|"
    + "|".join(re.escape(engine.resource) for engine in ENGINES)
)
# These pass in every name and value, so that a name and a label that holds it stay equal.
NAMES: Final = _words(
    """default kube-system kube-public kube-node-lease kube-scheduler default-scheduler karpenter-leader-election
    gke.io/optimize-utilization-scheduler rbd kubernetes.io/no-provisioner
    kubernetes.io/aws-ebs kubernetes.io/gce-pd kubernetes.io/azure-disk kubernetes.io/cinder
    ebs.csi.aws.com pd.csi.storage.gke.io disk.csi.azure.com cinder.csi.openstack.org"""
).union({""}, *(engine.label_values for engine in ENGINES))
CONSTANTS: Final = _words(
    """Active Backoff DynamicResources
    disconnected unauthorized forbidden unserved expired throttled refused unreadable ended gap late lost missing
    omitted overflow retired stale starting truncated *"""
).union(
    {"", "AllAlpha", "AllBeta", *GATES, *WATCHED_KINDS, *(plugin.name for plugin in FILTERS)},
    *(kind.constants.split() for kind in WATCHED_KINDS.values()),
)
# What the scheduler's names for its queue's events are made of, as in "AssignedPodDelete".
QUEUE_EVENT: Final = re.compile(
    r"(Assigned|assigned|Unscheduled|Unschedulable|Pod|Node|Pvc?|Persistent|Volume|Claim|Storage|Class|CSI|Driver"
    r"|Capacity|Attachment|Add|Update|Delete|Change|Taint|Label|Allocatable|Condition|Annotation|Spec|Toleration"
    r"|Scale|Down|Timeout|Schedule|Scheduling|Gates|Eliminated|Attempt|Failure|Backoff|Complete|Force|Activate"
    r"|Target|Declared|Feature|Resource|Slice|Device|Generated|Pop|From|Q|/)*"
)
