"""Answers `why` from the history: finds the moment to judge, restores the state then, and adds what the past tells."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.explaining.inquiry import Inquiry
from pipeline.explaining.pod_life import PodLife, read_disruption, read_life, read_replacement
from pipeline.explaining.rollout import describe_last_rollout
from pipeline.explaining.wait_profile import WaitProfile
from pipeline.sources.logged_pods import DUMP_NEEDED, LoggedPod, logged_pods
from pipeline.store.read.history import History
from streams import events
from streams.findings import Finding
from streams.model import Processor, workload_of
from streams.objects import Pod
from streams.settings import Config
from streams.timestamps import format_time, time_or
from streams.verdicts import UNKNOWN, Explanation


class StoredInquiry(Inquiry):
    """Questions about one cluster at one time, which is by default the end of its history."""

    runs_detectors = False

    def __init__(self, history: History, cluster: str, time: int | None, config: Config) -> None:
        self.history = history
        self._time = time
        self._config = config
        self._start, self._end = history.span(cluster)
        if time is not None and time < self._start:
            begins = format_time(self._start)
            raise UserError(f"the history of {cluster} begins at {begins}, after {format_time(time)}")
        # Past the end of the history, the answer is for its end, and says so.
        super().__init__(cluster, self._end if time is None else min(time, self._end))

    @cached_property
    def processor(self) -> Processor:
        return self._processor_at(self._time, detect=self.runs_detectors)

    @cached_property
    def open_findings(self) -> list[Finding]:
        return self.history.open_findings(self.cluster, self.moment)

    def unbound_pods(self, namespace: str | None, *, with_nodes: bool = True) -> Iterator[Explanation]:
        yield from super().unbound_pods(namespace, with_nodes=with_nodes)
        if "Pod" not in self.processor.cluster.watches.first_seen:
            for key, pod in sorted(self._logged_pods(namespace).items()):
                if not pod.node:
                    yield self._from_log(key, pod)

    def find_pod(self, key: str) -> Explanation | None:
        """Return the answer for the last pod that had the name. One that was bound is judged at its binding."""
        if self._time is not None and key in self.processor.cluster.pending:  # which saves a search of the whole log
            return self._waiting(key)
        life = read_life(self.history, self.cluster, key, self._time)
        if life is None:
            logged = self._logged_pods(*key.split("/", 1)).get(key)
            return self._from_log(key, logged) if logged else super().find_pod(key)
        time = self._time_to_judge(life)
        processor = self.processor if time == self._time else self._processor_at(time)
        if time == self._time and key in processor.cluster.pending:
            return self._waiting(key)
        explanation = processor.explain(key)
        explanation = explanation and replace(
            explanation,
            at=format_time(self.moment if time is None else min(time, self._end)),
            workload=workload_of(processor.cluster, processor.cluster.pods[key]),
            diagnosis=life.fate(
                self.history.findings(self.cluster, pod=key, until=self.moment),
                read_disruption(self.history, self.cluster, life),
            )
            + read_replacement(self.history, self.cluster, life),
        )
        may_wait = (life.pod.is_starting or life.pod.waiting) and key in self.processor.cluster.pods
        if explanation and may_wait and (found := self.diagnoser.diagnose_pod(key)).outlook:
            return replace(explanation, diagnosis=found.text, outlook=found.outlook)
        return explanation

    def _wait_cause(self, pod: Pod) -> str | None:
        """Return the cause that the view `waits` has, which knows what came of the wait."""
        if not pod.is_pending:
            return None
        first_seen = self.processor.cluster.watches.first_seen.get("Pod", self.moment)
        was_watched = self.moment > first_seen and time_or(pod.created, 0) >= first_seen
        return self._stored_causes.get(pod.uid) or ("queue" if was_watched else super()._wait_cause(pod))

    @cached_property
    def _stored_causes(self) -> dict[str, str]:
        return self.history.wait_causes(self.cluster, self.moment)

    def _last_rollout(self, workload: str) -> str:
        return describe_last_rollout(
            WaitProfile(self.history, self.cluster, None, None, self.moment), self.processor.cluster, workload
        )

    def _no_such_pod(self, key: str) -> UserError:
        when = "" if self._time is None else f" at {format_time(self._time)}"
        return UserError(f"the history of {self.cluster} has no pod {key}{when}")

    def _from_log(self, key: str, pod: LoggedPod) -> Explanation:
        """Return the answer for a pod of which the history has only the scheduler's log lines."""
        diagnosis = f"{key} {pod.outcome}. Only the scheduler's log shows it; {DUMP_NEEDED}"
        return Explanation(key, format_time(self.moment), UNKNOWN, (), pod.message or None, diagnosis=diagnosis)

    def _logged_pods(self, namespace: str | None, name: str | None = None) -> dict[str, LoggedPod]:
        return logged_pods(
            self.history.events(self.cluster, until=self.moment, types=[events.LOG], namespace=namespace, name=name)
        )

    def _time_to_judge(self, life: PodLife) -> int | None:
        """Unless a time is asked at which the pod exists: its binding, or just before it was deleted."""
        if life.deleted is None and (self._time is not None or not life.is_binding_seen):
            return self._time
        ends = [time for time in (life.bound, life.deleted and life.deleted - 1) if time is not None]
        return max(min(ends), self._start)

    def _processor_at(self, time: int | None, *, detect: bool = False) -> Processor:
        processor = self.history.processor_at(self.cluster, time, detect=detect)
        if self._config != Config():
            processor.apply(events.with_payload(processor.time, events.CONFIG, self._config))
        return processor
