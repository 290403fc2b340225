"""Opens and resolves the detectors' findings, and holds a warning back until its grounds have been seen."""

from collections.abc import Iterable

from streams.api.pod import Pod
from streams.cache.workloads import workload_of
from streams.detectors.evidence import Grounds, find_doubts
from streams.projections.context import NoState, Subscriber
from streams.projections.notifications import Listener
from streams.projections.open_findings import Closing, Draft, HeldFinding, slot_of
from streams.projections.scheduler_log import Entry
from streams.timestamps import MINUTE

# A finding about a past decision has nothing to wait for, and clears after this long.
_LINGER = 5 * MINUTE
# Findings that say why a pod was rejected, or why it waits, better than a miss or an unexplained rejection would.
_BETTER_EXPLANATIONS = ("stale-policy", "stale-cache")


class Reporter(Subscriber[NoState]):
    """The one place where findings are opened and resolved.

    Its timers are those of the findings that clear by themselves.
    """

    name = "expiry"
    state_type = NoState

    def on_tick(self) -> None:
        self._release_held()

    def on_blind(self) -> None:
        self._release_held()

    def has_better_explanation(self, pod: Pod) -> bool:
        """Return whether a finding already says why the scheduler does not place the pod."""
        findings = self.context.findings
        return any(findings.get(kind, pod.uid) or findings.held_draft(kind, pod.uid) for kind in _BETTER_EXPLANATIONS)

    def inform(self, draft: Draft, pod: Pod | str | None, *, subject: str = "", lingers: bool = False) -> None:
        """Open a finding of severity `info`, which needs no grounds."""
        self._open(draft._replace(severity="info"), pod, subject, lingers)

    def reword(self, kind: str, subject: str, summary: str, advice: str) -> None:
        """Give the subject's open finding a new summary and new advice."""
        self.context.findings.amend(self.context.now, slot_of(kind, subject), summary=summary, advice=advice)

    def renew(self, draft: Draft, subject: str) -> None:
        """Give the subject's open finding the draft's words and causes, and its words for when it has resolved."""
        findings, slot = self.context.findings, slot_of(draft.kind, subject)
        fields = {name: getattr(draft, name) for name in ("summary", "advice", "reason", "cause", "wait_cause")}
        findings.amend(self.context.now, slot, **fields)
        findings.closings[slot] = Closing(draft.recap, draft.follow_up)

    def report(
        self, draft: Draft, pod: Pod | None, grounds: Grounds, *, subject: str = "", lingers: bool = False
    ) -> bool:
        """Open a warning if its grounds have been seen to hold, and else an `info` finding. Return whether it is new.

        On a live cluster a warning is held until the watches are proved current. If it resolves first, nobody hears.
        """
        draft = draft.doubted(self.context.now, "; ".join(find_doubts(self.cluster, grounds, pod)) or None)
        as_of = self.context.now - self.context.setup.proof_time if grounds.as_of is None else grounds.as_of
        subject = subject or (pod.uid if pod else "")
        if draft.severity == "info" or self.context.watches.is_current(grounds.kinds, as_of):
            return self._open(draft, pod, subject, lingers)
        held = HeldFinding(draft, pod, subject, lingers, tuple(sorted(grounds.kinds)), as_of)
        return self.context.findings.held.setdefault(slot_of(draft.kind, subject), held) is held

    def withdraw_held(self, kind: str, reason: str) -> None:
        held = self.context.findings.held.items()
        self.context.findings.held = {
            slot: it for slot, it in held if (it.draft.kind, it.draft.reason) != (kind, reason)
        }

    def _release_held(self) -> None:
        """Open the held findings whose watches have been proved current, and as `info` those whose watches failed."""
        for slot, held in list(self.context.findings.held.items()):
            late = next((kind for kind in held.kinds if self.context.watches.why_blind(kind)), None)
            if late or self.context.watches.is_current(held.kinds, held.as_of):
                self.context.findings.held.pop(slot, None)
                draft = held.draft.doubted(self.context.now, late and f"{late} objects could not be seen in time")
                self._open(draft, held.pod, held.subject, held.lingers)

    def _open(self, draft: Draft, pod: Pod | str | None, subject: str, lingers: bool) -> bool:
        """Open a finding, unless the subject has one of that kind already. A warning replaces an `info`."""
        subject = subject or (pod.uid if isinstance(pod, Pod) else pod or "")
        if current := self.context.findings.get(draft.kind, subject):
            if current.severity != "info" or draft.severity == "info":
                return False
            self.supersede(draft.kind, subject, draft.kind)
        if isinstance(pod, Pod) and draft.workload is None:
            draft = draft._replace(workload=workload_of(self.cluster, pod))
        if draft.severity == "info":
            draft = draft._replace(trigger=f"{draft.trigger} info")
        self.context.findings.raise_finding(self.context.now, subject, draft, pod, self._is_muted(draft, pod))
        self._announce()
        if lingers:
            self.clear_after(draft.kind, subject, _LINGER)
        return True

    def clear_after(self, kind: str, subject: str, duration: int) -> None:
        self.set_timer(self.context.now + duration, slot_of(kind, subject))

    def supersede(self, kind: str, subject: str, firmer_kind: str) -> None:
        slot = slot_of(kind, subject)
        if slot in self.context.findings.open:
            self.cancel_timer(slot)
            self.context.findings.supersede(self.context.now, slot, firmer_kind)
            self._announce()

    def resolve(self, kind: str, subject: str, ending: str, more: Iterable[Entry] = ()) -> None:
        slot = slot_of(kind, subject)
        self.context.findings.held.pop(slot, None)
        if slot in self.context.findings.open:
            self.cancel_timer(slot)
            self.context.findings.resolve(self.context.now, slot, ending, more)
            self._announce()

    def on_timer(self, key: str) -> None:
        if finding := self.context.findings.open.get(key):
            pod = self.cluster.pods.get(finding.pod or "")
            is_pod_gone = finding.pod_uid is not None and (pod is None or pod.uid != finding.pod_uid)
            self.context.findings.expire(self.context.now, key, is_pod_gone=is_pod_gone)
            self._announce()

    def _announce(self) -> None:
        self.context.notify(Listener.on_finding, self.context.findings.changes[-1])

    def _is_muted(self, draft: Draft, pod: Pod | str | None) -> bool:
        name = pod.namespace if isinstance(pod, Pod) else draft.workload.split("/")[1] if draft.workload else ""
        namespace = self.cluster.namespaces.get(name)
        return draft.muted or (isinstance(pod, Pod) and pod.muted) or (namespace is not None and namespace.muted)
