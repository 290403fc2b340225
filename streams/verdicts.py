"""The model's answers about a pod, in the form that `why` prints."""

from collections.abc import Sequence
from typing import Final, Literal

import msgspec

Verdict = Literal["fits", "no-fit", "unknown"]
FITS: Final = "fits"
NO_FIT: Final = "no-fit"
UNKNOWN: Final = "unknown"
# Whether something under way will place or start a pod.
Outlook = Literal["resolving", "stuck", "unknown"]
RESOLVING: Final = "resolving"
STUCK: Final = "stuck"
UNWATCHED: Final = "unwatched"  # in the place of a reason for blindness, for an optional kind that was never shown

# Why a verdict is unknown: a closed set, so that it can label a metric.
Doubt = Literal["blind", "unmodelled", "no-metrics", "other-scheduler", "unexplained-rejection", "error"]


class Reason(msgspec.Struct, frozen=True, omit_defaults=True):
    plugin: str
    message: str
    fix: str = ""  # the smallest change that removes this reason
    shortfall: float = 0.0  # for a resource, the share of the request for which there is no room
    doubt: Doubt | None = None  # set where this is a reason for not knowing, rather than for not fitting
    holders: tuple[str, ...] = ()  # the pods that hold the port, volume, device or domain
    summary: str = ""  # the message without what is particular to the node, where it has any such part


class NodeVerdict(msgspec.Struct, frozen=True, omit_defaults=True):
    node: str
    verdict: Verdict
    reasons: tuple[Reason, ...]
    scores: dict[str, int] | None = None  # by plugin, with its weight applied, for a node that fits
    victims: tuple[str, ...] = ()  # the pods that preemption would evict to make room here
    despite_preemption: tuple[Reason, ...] = ()  # what would be left with every pod of lower priority gone
    other_pool: bool = (
        False  # the pod was not meant for this node, as its selector, a taint or the node's equipment shows
    )


class Remedy(msgspec.Struct, frozen=True):
    text: str
    frees: int  # how many pending pods it placed when it was tried on the model


class Explanation(msgspec.Struct, frozen=True):
    pod: str  # empty in the answer for a workload that has no pod to explain
    at: str
    verdict: Verdict
    nodes: tuple[NodeVerdict, ...]
    scheduler_message: str | None = None  # its last rejection
    notes: tuple[str, ...] = ()  # what holds for the pod on every node, such as a scheduling gate
    ranking: str | None = None  # why its node won, or which node would
    ranking_is_indicative: bool = False  # the scheduler may have seen other scores, and `ranking` says why
    preemption: str | None = None  # for a pod that fits nowhere: what preemption would do, or why it cannot help
    preemption_node: str | None = None  # the node that it would choose
    workload: str | None = None
    diagnosis: str = ""
    remedies: tuple[Remedy, ...] = ()  # best first
    same_as: str | None = None  # an earlier pod of the same workload in this answer, which has the same diagnosis
    outlook: Outlook | None = None  # None if it does not wait
    cause: str | None = None  # as in the view `waits`
    context: str | None = None  # the kubeconfig's, where the answer comes from a live cluster

    @property
    def doubt(self) -> str:
        """Why the verdict is unknown. What holds for every node comes after the filters' own reasons."""
        doubts = (node.reasons[-1].message for node in self.nodes if node.verdict == UNKNOWN)
        return next(doubts, "not every node can be seen")


class Coverage(msgspec.Struct, frozen=True):
    """What can be judged right now, so that silence does not pass for health."""

    pending: dict[str, int]  # unbound pods by verdict; "waiting" counts those gated, assumed or not yet tried
    unknown: dict[str, int]  # the unknown ones by Doubt
    blind: dict[str, str]  # kind, or "Metric/NAME", to why it cannot be seen
    last_seen: dict[str, int]  # kind to the time of its latest event
    lease_seen: bool
    errors: int  # exceptions in detectors, and objects that could not be read
    kubernetes_version: str
    unwatched: dict[str, str] = {}  # as `blind`, for the optional kinds that the source has not shown at all


def distance(reasons: Sequence[Reason]) -> tuple[int, float]:
    """Return how far a node is from fitting, to sort by: the count of reasons, and then how much room is lacking."""
    return len(reasons), sum([reason.shortfall or 1 for reason in reasons])


def urgency(answer: Explanation) -> int:
    """Return a key that sorts what is stuck first, and what will resolve by itself last."""
    return (STUCK, UNKNOWN, None, RESOLVING).index(answer.outlook)
