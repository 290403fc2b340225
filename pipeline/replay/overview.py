"""What leads a timeline: the cluster's stuck workloads, or a pod's wait by cause and why its node won."""

from collections import Counter, deque
from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.explaining.wait_profile import WaitProfile, WaitTotal, seconds_by
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import PodOverview, StuckWorkload, Wait
from pipeline.store.read.history import History
from streams.model import Processor
from streams.settings import Config
from streams.timestamps import SECOND, format_time

MAX_WORKLOADS = 8
_FAULT = "scheduler-fault"
_STUCK = 30 * SECOND  # or half of a shorter timeline


def pod_overview(history: History, scope: TimelineScope) -> PodOverview:
    assert scope.pod
    answer = StoredInquiry(history, scope.cluster, scope.pod_last_seen, Config()).one_pod(scope.pod)
    rows = WaitProfile(history, scope.cluster, None, None, None).query("of_pod", uid=scope.pod_uid or "")
    waits = tuple(Wait(format_time(began), format_time(ended), *rest) for began, ended, *rest in rows)
    return PodOverview(answer.at, answer.diagnosis, scope.is_pending, answer.workload, answer.ranking, waits)


class StuckWorkloads:
    """Each is diagnosed as the fold passes the middle of the longest wait that has its main cause."""

    def __init__(self, history: History, scope: TimelineScope) -> None:
        self._history, self._scope = history, scope
        totals: dict[str, list[WaitTotal]] = {}
        for total in WaitProfile(history, scope.cluster, None, scope.since, scope.until).totals:
            totals.setdefault(total.workload, []).append(total)
        least = min(_STUCK, (scope.until - scope.since) // 2)
        stuck = [each for each in totals.values() if max(total.length for total in each) >= least]
        stuck.sort(key=lambda each: (not _is_fault(max(each, key=_rank)), -sum(total.seconds for total in each)))
        shown = _of_every_cause(stuck)
        self.left_off = len(stuck) - len(shown)
        self._workloads = {each[0].workload: _stuck_workload(each) for each in shown}
        worst = (max(each, key=_rank) for each in shown)
        self._due = deque(sorted((total.middle, total.workload) for total in worst))

    def diagnose_before(self, time: int, processor: Processor) -> None:
        """The processor has every event before `time`, and no other."""
        while self._due and self._due[0][0] < time:
            moment, name = self._due.popleft()
            workload = self._workloads[name]
            if workload.pod in processor.cluster.pending:
                diagnoser = processor.diagnoser(self._history.open_findings(self._scope.cluster, moment))
                self._workloads[name] = replace(workload, diagnosis=diagnoser.diagnose_pod(workload.pod).text)

    def __iter__(self) -> Iterator[StuckWorkload]:
        yield from self._workloads.values()
        # Pods that were refused at creation never waited.
        for finding in self._scope.findings:
            is_refused = (finding.kind, finding.reason) == ("stalled-workload", "refused")
            if is_refused and finding.workload and finding.workload not in self._workloads:
                at = max(finding.detected_at, format_time(self._scope.since))
                yield StuckWorkload(finding.workload, 0, {}, None, at, finding.summary)


def _of_every_cause(workloads: list[list[WaitTotal]]) -> list[list[WaitTotal]]:
    """The first few, in their order. One shortage holds up many, so each cause has its turn before any has a second."""
    seen: Counter[str] = Counter()
    turns = []
    for index, totals in enumerate(workloads):
        cause = max(totals, key=_rank).cause
        seen[cause] += 1
        turns.append((0 if cause == _FAULT else seen[cause], index))
    return [workloads[index] for index in sorted(index for _, index in sorted(turns)[:MAX_WORKLOADS])]


def _is_fault(total: WaitTotal) -> bool:
    return total.cause == _FAULT


def _rank(total: WaitTotal) -> tuple[bool, float]:
    return _is_fault(total), total.seconds


def _stuck_workload(totals: list[WaitTotal]) -> StuckWorkload:
    worst, pods = max(totals, key=_rank), {pod for total in totals for pod in total.pods}
    return StuckWorkload(worst.workload, len(pods), seconds_by("cause", totals), worst.pod, format_time(worst.middle))
