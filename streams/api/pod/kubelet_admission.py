"""Tells a pod that its kubelet refused to admit from one that failed in another way."""

from typing import Final

OUT_OF: Final = "OutOf"  # a resource's name follows
REJECTED: Final = "Pod was rejected"  # how the message begins, from Kubernetes 1.26
# Only a refusal has one of these. Others, such as Evicted, are also given to pods that were running.
ADMISSION_REASONS: Final = frozenset(
    [
        "NodeAffinity",
        "NodePorts",
        "NodeName",
        "TaintToleration",
        "UnexpectedAdmissionError",
        "TopologyAffinityError",
        "SMTAlignmentError",
        "SysctlForbidden",
        "PodOSSelectorNodeLabelDoesNotMatch",
        "PodOSNotSupported",
        "PodFeatureUnsupported",
        "VolumeAttachmentLimitExceeded",
    ]
)


def is_refusal(reason: str, message: str) -> bool:
    """Return whether the status of a failed pod says that the kubelet refused it."""
    return reason in ADMISSION_REASONS or reason.startswith(OUT_OF) or message.startswith(REJECTED)
