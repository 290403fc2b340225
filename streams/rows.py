"""The rows that the fold derives for SQL. They are stored with their events, and a refold makes them again."""

from typing import Annotated, ClassVar, Final

from msgspec import Struct

Time = Annotated[int, "TIMESTAMPTZ"]  # microseconds


class Row(Struct, frozen=True, gc=False):
    """One row of the view `internal.TABLE_rows`, stored with the event whose fold made it.

    A field is a column: str, int, float or bool, perhaps with None, or Annotated with its SQL type. Where retention
    cuts the log, a row with a field `uid` stays if that object is still there, and any other stays if its event does.
    """

    table: ClassVar[str]


_StatedTime = Annotated[str | None, "TIMESTAMP"]  # as the API server wrote it


class PodRow(Row, frozen=True):
    table = "pod"

    owner: str | None
    created: _StatedTime
    policy: str | None
    node: str | None
    scheduler: str | None
    priority: int | None
    phase: str | None
    requested: Annotated[dict[str, float], "MAP(VARCHAR, DOUBLE)"]
    cpu: float
    memory: int
    condition: str | None  # "Scheduled", or the reason why it is not
    condition_message: str | None
    condition_since: _StatedTime
    workload: str | None


_Texts = Annotated[list[str], "VARCHAR[]"]
_Amounts = Annotated[dict[str, float], "MAP(VARCHAR, DOUBLE)"]


class DeviceRow(Row, frozen=True):
    """A device in a version of a ResourceSlice."""

    table = "device"

    uid: str  # the slice's
    driver: str
    pool: str
    generation: int
    device: str
    node: str | None
    attributes: Annotated[dict[str, str], "MAP(VARCHAR, VARCHAR)"]
    capacity: _Amounts


class AllocationRow(Row, frozen=True):
    """A device that a version of a ResourceClaim holds."""

    table = "allocation"

    uid: str  # the claim's
    driver: str
    pool: str
    device: str
    pods: _Texts
    share: _Amounts
    is_shared: bool


class PreemptionRow(Row, frozen=True):
    table = "preemption"

    preempted: Time
    node: str | None
    victim: str
    victim_uid: str
    victim_workload: str | None = None
    victim_priority: int | None = None
    preemptor: str | None = None
    preemptor_priority: int | None = None
    needed: str | None = None  # what the preemptor lacked on the node, such as "cpu"
    is_reported: bool = False  # the scheduler's Event named the preemptor; otherwise its nomination did
    past_budget: bool = False

    @property
    def clause(self) -> str:
        """The words that follow the victim's name and "was preempted"."""
        if self.preemptor is None:
            return "by a pod of higher priority"
        text = f"by {self.preemptor}"
        if self.preemptor_priority is not None and self.victim_priority is not None:
            text += f" (priority {self.preemptor_priority} against its {self.victim_priority})"
        return f"{text}, which needed {self.needed}" if self.needed else text


class Eviction(Struct, frozen=True, gc=False):
    """A pod's eviction by anyone but the scheduler. The view `evictions` describes the fields."""

    began: int
    pod: str
    uid: str
    workload: str | None
    node: str | None
    by: str
    reason: str | None
    past_budget: bool

    @property
    def clause(self) -> str:
        """The words that follow the pod's name and "was evicted"."""
        text = _EVICTORS.get(self.by, f"by {self.by}")
        if self.reason:
            text += f" ({self.reason})"
        return f"{text} without regard to its disruption budget" if self.past_budget else text


_EVICTORS = {
    "drain": "in a drain of its node",
    "eviction-api": "through the Eviction API",
    "taint-manager": "for a NoExecute taint",
    "kubelet": "by its kubelet",
    "karpenter": "by Karpenter",
    "descheduler": "by the descheduler",
    "other": "by a controller",
}


class EvictionRow(Row, frozen=True):
    """What is known of an eviction so far. It is one column, since each column slows every write and these are rare."""

    table = "eviction"

    eviction: Annotated[
        Eviction,
        'STRUCT(began BIGINT, pod VARCHAR, uid VARCHAR, workload VARCHAR, node VARCHAR, "by" VARCHAR, '
        "reason VARCHAR, past_budget BOOLEAN)",
    ]


class FindingWords(Struct, frozen=True, gc=False):
    id: str
    summary: str
    advice: str


class FindingRow(Row, frozen=True):
    """What an open finding says from now on. The files of findings keep only its last words."""

    table = "finding"

    words: Annotated[FindingWords, "STRUCT(id VARCHAR, summary VARCHAR, advice VARCHAR)"]


class WaitRow(Row, frozen=True):
    """The cause of a wait from `began` on, whatever the rows with lower numbers said of that time.

    A pod that was watched from its creation starts in `queue` with no row, and its binding or deletion ends its wait.
    So most pods have no row at all. What waits without being a pod has a `workload`, and its rows say everything.
    """

    table = "wait"

    uid: str
    number: int  # counts the rows of one uid
    began: Time
    cause: str | None  # None where the wait is over
    detail: str = ""
    workload: str | None = None


class CountedReason(Struct, frozen=True, gc=False):
    reason: str
    nodes: int | None


class AttemptRow(Row, frozen=True):
    """One trace of a failed scheduling attempt. An attempt may leave one in each source."""

    table = "attempt"

    attempted: Time
    namespace: str
    name: str
    pod_uid: str | None
    source: str  # "log", "event" or "condition"
    occurrence: str | None  # of an Event, which a list may show again: its uid and count
    nodes: int | None
    reasons: Annotated[list[CountedReason], "STRUCT(reason VARCHAR, nodes BIGINT)[]"]
    preemption: str | None
    message: str


class GapRow(Row, frozen=True):
    """An interval in which a kind could not be seen. It gets a further row when it ends."""

    table = "gap"

    kind: str
    reason: str
    began: Time
    ended: Time | None = None
    message: str = ""
    lost: bool = False


ROW_TYPES: Final[tuple[type[Row], ...]] = (
    PodRow,
    PreemptionRow,
    EvictionRow,
    FindingRow,
    DeviceRow,
    AllocationRow,
    WaitRow,
    AttemptRow,
    GapRow,
)
