"""A finding, in the form that users see. Its JSON fields are public."""

import hashlib
from typing import Final, Literal

import msgspec

Severity = Literal["info", "warning", "critical"]
SEVERITIES: Final[tuple[Severity, ...]] = ("info", "warning", "critical")

KINDS: Final = (
    "requeue-miss",
    "stale-policy",
    "policy-bypass",
    "bad-placement",
    "label-keys",
    "scheduler-down",
    "stale-cache",
    "never-tried",
    "kubelet-rejection",
    "volume-overcommit",
    "rollout-skew",
    "stuck-preemption",
    "stuck-volume",
    "admission-miss",
    "autoscaler-down",
    "stuck-scale-up",
    # These are always `info`.
    "orphaned-label",
    "missing-policy",
    "unexplained-rejection",
    "late-retry",
    "scheduler-backlog",
    "stalled-workload",
)

MUTE_ANNOTATION: Final = "schedaudit.io/mute"
# Why a pod waits, as the view `waits` and a stalled workload have it.
CauseName = Literal[
    "admission",
    "gated",
    "scheduler-fault",
    "preemption",
    "queue",
    "autoscaler-fault",
    "node-startup",
    "autoscaler-limit",
    "no-node",
    "constraint",
    "volume",
    "devices",
    "policy",
    "fragmentation",
    "capacity",
    "unknown",
]


class Evidence(msgspec.Struct, frozen=True):
    time: str
    text: str


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str
    severity: Severity
    cluster: str
    pod: str | None = None
    node: str | None = None
    policy: str | None = None
    reason: str | None = None
    cause: str | None = None
    since: str
    detected_at: str
    resolved_at: str | None = None
    summary: str
    advice: str
    evidence: tuple[Evidence, ...] = ()
    pod_uid: str | None = None
    muted: bool = False  # the pod or its namespace opted out of alerts with MUTE_ANNOTATION
    workload: str | None = None  # Kind/namespace/name
    wait_cause: str | None = None  # of a stalled workload, as in the view `waits`

    @property
    def namespace(self) -> str:
        """The namespace of the pod, else of the workload or the policy. A finding about the whole cluster has none."""
        return (self.pod or (self.workload or "").partition("/")[2] or self.policy or "").rpartition("/")[0]


def at_least(severity: str, threshold: str) -> bool:
    return SEVERITIES.index(severity) >= SEVERITIES.index(threshold)


def finding_id(cluster: str, kind: str, subject: str, trigger: str) -> str:
    """Return a finding's id.

    `subject` is a uid and `trigger` an object version, so the id does not depend on when events arrived.
    """
    return hashlib.sha256("\0".join((cluster, kind, subject, trigger)).encode()).hexdigest()[:16]


STUCK_PREEMPTION: Final = "stuck-preemption"
STALE_NOMINATION: Final = "stale-nomination"  # one of its reasons
AUTOSCALER_DOWN: Final = "autoscaler-down"
STUCK_SCALE_UP: Final = "stuck-scale-up"
