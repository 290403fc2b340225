"""The state, settings, timers and findings that the detectors share."""

from collections.abc import Callable, Iterable

from msgspec import Struct, field

from streams.detection.change_log import ChangeLog
from streams.detection.deadlines import Deadlines
from streams.detection.journal import Entry, Journal
from streams.detection.open_findings import Draft, OpenFindings, slot_of
from streams.detection.refusals import Refusals
from streams.detection.scheduler_queues import SchedulerQueues
from streams.findings import Finding
from streams.kinds.pod import Pod
from streams.policy.history import PolicyHistory
from streams.rows.row import Row
from streams.settings import Config
from streams.state import ClusterState
from streams.state.repeats import Repeats
from streams.state.setup import Setup
from streams.state.visibility import Visibility
from streams.state.workloads import workload_of
from streams.timestamps import MINUTE

# A finding about a past decision has nothing to wait for, and clears after this long.
LINGER = 5 * MINUTE
EXPIRY = "expiry"


class Leadership(Struct):
    """The scheduler's Lease, by the time at which its changes were received."""

    renewed: int | None = None
    elected: int = 0
    disregarded: bool = False  # a Lease that nobody renews while the scheduler works is a leftover


class Context(Struct):
    """Everything here but `state`, `setup`, `deadlines`, `rows` and `on_finding` goes into a snapshot as it is."""

    state: ClusterState
    setup: Setup
    deadlines: Deadlines
    findings: OpenFindings
    visibility: Visibility
    repeats: Repeats
    history: PolicyHistory
    journal: Journal
    leadership: Leadership
    failed: set[str]  # pods for which a detector raised an exception, or whose latest version could not be read
    now: int = 0
    errors: int = 0
    change_log: ChangeLog = field(default_factory=ChangeLog)
    refusals: Refusals = field(default_factory=Refusals)
    queues: SchedulerQueues = field(default_factory=SchedulerQueues)
    rows: list[Row] = []  # for SQL, from the event that is being folded
    on_finding: Callable[[Finding], None] | None = None

    @classmethod
    def empty(cls, cluster: str) -> "Context":
        parts = (OpenFindings(cluster), Visibility(), Repeats(), PolicyHistory(), Journal(), Leadership())
        return cls(ClusterState(), Setup(Config(), ()), Deadlines(), *parts, set())

    def fail(self, pod: str) -> None:
        self.errors += 1
        if pod in self.state.pods:
            self.failed.add(pod)

    def finding(self, kind: str, subject: str) -> Finding | None:
        """The subject's open finding of that kind."""
        return self.findings.get(slot_of(kind, subject))

    def is_open(self, kind: str, subject: str) -> bool:
        return slot_of(kind, subject) in self.findings.open

    def report(self, draft: Draft, pod: Pod | str | None, *, subject: str = "", lingers: bool = False) -> None:
        """Opens a finding, unless the subject has one of that kind already. A warning replaces an `info`."""
        subject = subject or (pod.uid if isinstance(pod, Pod) else pod or "")
        slot = slot_of(draft.kind, subject)
        if current := self.findings.get(slot):
            if current.severity != "info" or draft.severity == "info":
                return
            self.supersede(draft.kind, subject, draft.kind)
        if isinstance(pod, Pod) and draft.workload is None:
            draft = draft._replace(workload=workload_of(self.state, pod))
        if draft.severity == "info":
            draft = draft._replace(trigger=f"{draft.trigger} info")
        self.findings.raise_finding(self.now, subject, draft, pod, self._is_muted(draft, pod))
        self._announce()
        if lingers:
            self.clear_after(draft.kind, subject, LINGER)

    def clear_after(self, kind: str, subject: str, duration: int) -> None:
        self.deadlines.set(EXPIRY, slot_of(kind, subject), self.now + duration)

    def supersede(self, kind: str, subject: str, firmer_kind: str) -> None:
        slot = slot_of(kind, subject)
        if slot in self.findings.open:
            self.deadlines.cancel(EXPIRY, slot)
            self.findings.supersede(self.now, slot, firmer_kind)
            self._announce()

    def resolve(self, kind: str, subject: str, ending: str, more: Iterable[Entry] = ()) -> None:
        slot = slot_of(kind, subject)
        if slot in self.findings.open:
            self.deadlines.cancel(EXPIRY, slot)
            self.findings.resolve(self.now, slot, ending, more)
            self._announce()

    def expire(self, slot: str) -> None:
        if finding := self.findings.get(slot):
            pod = self.state.pods.get(finding.pod or "")
            is_pod_gone = finding.pod_uid is not None and (pod is None or pod.uid != finding.pod_uid)
            self.findings.expire(self.now, slot, is_pod_gone=is_pod_gone)
            self._announce()

    def version_of(self, pod: Pod) -> str:
        return self.repeats.version_of("Pod", pod.key)

    def sees_lease(self) -> bool:
        known = self.leadership.renewed is not None and not self.leadership.disregarded
        return known and self.visibility.why_blind("Lease") is None

    def _announce(self) -> None:
        if self.on_finding:
            self.on_finding(self.findings.changes[-1])

    def _is_muted(self, draft: Draft, pod: Pod | str | None) -> bool:
        name = pod.namespace if isinstance(pod, Pod) else draft.workload.split("/")[1] if draft.workload else ""
        namespace = self.state.namespaces.get(name)
        return draft.muted or (isinstance(pod, Pod) and pod.muted) or (namespace is not None and namespace.muted)
