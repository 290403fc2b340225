"""What `replay` shows. The terminal and the page only draw it, and `-o json` prints it, so its fields are public."""

from typing import Literal

import msgspec

from streams.findings import Finding
from streams.verdicts import Reason, Verdict

Topic = Literal[
    "change",  # of an object or a metric
    "rejected",
    "bound",
    "scheduler",  # anything else that it did or logged
    "verdict",
    "gap",
    "finding",
    "resolved",
    "omitted",  # stands for moments that are not listed
]
LaneKind = Literal[
    "pod", "node", "workload", "cause", "policy", "metric", "scheduler", "autoscaler", "recorder", "other"
]
State = Literal[Verdict, "missed", "bound", "wrong", "present", "absent", "stale", "down", "blind", "unjudged"]


class FieldChange(msgspec.Struct, frozen=True):
    path: str
    before: str | None
    after: str | None


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    time: str
    topic: Topic
    subject: str  # Kind/name or Kind/namespace/name, as in a finding's `cause`
    text: str
    diff: tuple[FieldChange, ...] = ()
    actor: str = ""
    finding: str = ""  # the id of the finding that opened or resolved
    cause: bool = False  # this is the change that the finding names
    earlier: bool = False  # it happened before `time`, from which on the timeline knows of it
    until: str = ""  # the last of the omitted moments
    omits: dict[Topic, int] = {}


class Answer(msgspec.Struct, frozen=True):
    verdict: Verdict
    reasons: tuple[Reason, ...]
    names: tuple[str, ...]


class Frame(msgspec.Struct, frozen=True, omit_defaults=True):
    """The engine's verdicts at one time, as far as they differ from the frame before."""

    time: str
    headline: str
    verdict: Verdict | None = None
    notes: tuple[str, ...] = ()
    changed: tuple[Answer, ...] = ()
    gone: tuple[str, ...] = ()
    unjudged: bool = False  # the verdicts may have changed, and are not known again until the next frame


class Span(msgspec.Struct, frozen=True):
    since: str
    until: str
    state: State
    text: str


class Series(msgspec.Struct, frozen=True):
    node: str
    points: tuple[tuple[str, float], ...]


class ThresholdLine(msgspec.Struct, frozen=True):
    since: str
    until: str
    value: float
    text: str


class Lane(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: LaneKind
    label: str
    subject: str  # entries with this subject belong to the lane
    spans: tuple[Span, ...] = ()
    series: tuple[Series, ...] = ()
    thresholds: tuple[ThresholdLine, ...] = ()
    uid: str | None = None  # of a lane's pod


class Wait(msgspec.Struct, frozen=True):
    """A row of the view `waits`."""

    began: str
    ended: str
    seconds: float
    cause: str
    detail: str
    scale_up: bool


class PodOverview(msgspec.Struct, frozen=True):
    """The pod's whole life, whatever the timeline's stretch."""

    at: str  # the time of its binding or deletion, or else the end of the history
    diagnosis: str
    is_pending: bool
    workload: str | None
    ranking: str | None
    waits: tuple[Wait, ...]


class StuckWorkload(msgspec.Struct, frozen=True):
    workload: str  # Pod/namespace/name for a pod that no controller made
    pods: int
    causes: dict[str, float]  # the seconds that its pods waited within the timeline, most first
    pod: str | None  # the one that was diagnosed
    at: str
    diagnosis: str = ""


class Timeline(msgspec.Struct, frozen=True, kw_only=True):
    cluster: str
    title: str
    pod: str | None
    node: str | None
    since: str
    until: str
    finding: Finding | None
    findings: tuple[Finding, ...]  # all that the entries name
    entries: tuple[Entry, ...]
    judged: Literal["nodes", "pods"]  # what the frames name: every node for one pod, or else the pending pods
    frames: tuple[Frame, ...]
    lanes: tuple[Lane, ...]
    left_out: dict[str, int]  # unrelated changes, by kind
    limits: tuple[str, ...]  # where the timeline was cut or thinned, in words
    overview: PodOverview | None = None  # in a pod's own timeline
    workloads: tuple[StuckWorkload, ...] = ()  # in the cluster's
    preemptions: tuple[Entry, ...] = ()  # in a node's, those of its whole history
    mentions: tuple[str, ...] = ()  # the nodes, and the pods as namespace/name, that its sentences name
