"""The state, settings, timers and findings that the detectors share."""

from collections.abc import Callable, Iterable

from msgspec import Struct, field

from streams.detection.change_log import ChangeLog
from streams.detection.deadlines import Deadlines
from streams.detection.evidence import Grounds, find_doubts
from streams.detection.journal import Entry, Journal
from streams.detection.open_findings import Draft, HeldFinding, OpenFindings, slot_of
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
    lease: str = ""  # the key of the one that is followed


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

    def is_reported(self, kind: str, subject: str) -> bool:
        """Return whether the subject has a warning of that kind, which is open or waits for the watches."""
        finding = self.finding(kind, subject)
        return (finding is not None and finding.severity != "info") or slot_of(kind, subject) in self.findings.held

    def held_draft(self, kind: str, subject: str) -> Draft | None:
        held = self.findings.held.get(slot_of(kind, subject))
        return held.draft if held else None

    def inform(self, draft: Draft, pod: Pod | str | None, *, subject: str = "", lingers: bool = False) -> None:
        """Open a finding of severity `info`, which needs no grounds."""
        self._open(draft._replace(severity="info"), pod, subject, lingers)

    def report(
        self, draft: Draft, pod: Pod | None, grounds: Grounds, *, subject: str = "", lingers: bool = False
    ) -> bool:
        """Open a warning if its grounds have been seen to hold, and else an `info` finding. Return whether it is new.

        On a live cluster a warning is held until the watches are proved current. If it resolves first, nobody hears.
        """
        draft = draft.doubted(self.now, "; ".join(find_doubts(self, grounds, pod)) or None)
        as_of = self.now - self.setup.proof_time if grounds.as_of is None else grounds.as_of
        subject = subject or (pod.uid if pod else "")
        if draft.severity == "info" or self.visibility.is_current(grounds.kinds, as_of):
            return self._open(draft, pod, subject, lingers)
        held = HeldFinding(draft, pod, subject, lingers, tuple(sorted(grounds.kinds)), as_of)
        return self.findings.held.setdefault(slot_of(draft.kind, subject), held) is held

    def withdraw_held(self, kind: str, reason: str) -> None:
        held = self.findings.held.items()
        self.findings.held = {slot: it for slot, it in held if (it.draft.kind, it.draft.reason) != (kind, reason)}

    def release_held(self) -> None:
        """Open the held findings whose watches have been proved current, and as `info` those whose watches failed."""
        for slot, held in list(self.findings.held.items()):
            late = next((kind for kind in held.kinds if self.visibility.why_blind(kind)), None)
            if late or self.visibility.is_current(held.kinds, held.as_of):
                self.findings.held.pop(slot, None)
                draft = held.draft.doubted(self.now, late and f"{late} objects could not be seen in time")
                self._open(draft, held.pod, held.subject, held.lingers)

    def _open(self, draft: Draft, pod: Pod | str | None, subject: str, lingers: bool) -> bool:
        """Open a finding, unless the subject has one of that kind already. A warning replaces an `info`."""
        subject = subject or (pod.uid if isinstance(pod, Pod) else pod or "")
        slot = slot_of(draft.kind, subject)
        if current := self.findings.get(slot):
            if current.severity != "info" or draft.severity == "info":
                return False
            self.supersede(draft.kind, subject, draft.kind)
        if isinstance(pod, Pod) and draft.workload is None:
            draft = draft._replace(workload=workload_of(self.state, pod))
        if draft.severity == "info":
            draft = draft._replace(trigger=f"{draft.trigger} info")
        self.findings.raise_finding(self.now, subject, draft, pod, self._is_muted(draft, pod))
        self._announce()
        if lingers:
            self.clear_after(draft.kind, subject, LINGER)
        return True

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
        self.findings.held.pop(slot, None)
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

    @property
    def lease_key(self) -> str:
        """The key of the Lease that is taken for the scheduler's."""
        followed = self.leadership.lease
        return followed if self.setup.may_be_lease(followed) else self.setup.scheduler.lease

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
