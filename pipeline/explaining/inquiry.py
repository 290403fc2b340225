"""Answers `why` from the history: finds the moment to judge, restores the state then, and asks it."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.explaining.from_log import explain_from_log
from pipeline.explaining.pod_life import PodLife, read_disruption, read_life
from pipeline.sources.logged_pods import LoggedPod, logged_pods
from pipeline.store.read.history import History
from streams import events
from streams.findings import Finding
from streams.model import Diagnoser, Processor, kueue_workloads_of, pods_of, workload_of
from streams.objects import KUEUE_WORKLOAD, KueueWorkload
from streams.settings import Config
from streams.timestamps import format_time, parse_time
from streams.verdicts import UNKNOWN, Explanation


class Inquiry:
    """Questions about one cluster at one time, which is by default the end of its history."""

    def __init__(self, history: History, cluster: str, time: int | None, config: Config) -> None:
        self.history = history
        self.cluster = cluster
        self._time = time
        self._config = config
        self._first_diagnosed: dict[Hashable, str] = {}  # by workload and diagnosis
        self._start, self._end = history.span(cluster)
        if time is not None and time < self._start:
            begins = format_time(self._start)
            raise UserError(f"the history of {cluster} begins at {begins}, after {format_time(time)}")
        # Past the end of the history, the answer is for its end, and says so.
        self.moment = self._end if time is None else min(time, self._end)

    @cached_property
    def processor(self) -> Processor:
        return self._processor_at(self._time)

    @cached_property
    def open_findings(self) -> list[Finding]:
        found = self.history.findings(self.cluster, since=self.moment, until=self.moment)
        return [each for each in found if is_open(each, self.moment)]

    @cached_property
    def diagnoser(self) -> Diagnoser:
        return self.processor.diagnoser(self.open_findings)

    def unbound_pods(self, namespace: str | None) -> Iterator[Explanation]:
        for key in self.processor.unbound_pods():
            if namespace in (None, key.partition("/")[0]):
                yield self._pending(key)
        if "Pod" not in self.processor.cluster.watches.first_seen:
            for key, pod in sorted(self._logged_pods(namespace).items()):
                if not pod.node:
                    yield explain_from_log(key, pod, self.moment)

    def pod_or_workload(self, name: str, namespace: str | None) -> Iterator[Explanation]:
        """Takes POD, NAMESPACE/POD, KIND/NAME or KIND/NAMESPACE/NAME."""
        first, *rest = name.split("/", 2)
        if len(rest) == 2:
            return self.workload(first, rest[0], rest[1])
        key = name if rest else f"{namespace or 'default'}/{name}"
        if self._time is not None and key in self.processor.cluster.pending:  # which saves a search of the whole log
            return iter([self._pending(key)])
        life = read_life(self.history, self.cluster, key, self._time)
        if rest and not life and self.processor.workloads().find(first, namespace or "default", rest[0]):
            return self.workload(first, namespace or "default", rest[0])
        return iter([self._with_life(key, life)])

    def one_pod(self, key: str) -> Explanation:
        return self._with_life(key, read_life(self.history, self.cluster, key, self._time))

    def _with_life(self, key: str, life: PodLife | None) -> Explanation:
        time = self._time_to_judge(life) if life else self._time
        processor = self.processor if time == self._time else self._processor_at(time)
        if time == self._time and key in processor.cluster.pending:
            return self._pending(key)
        explanation = processor.explain(key)
        if life is None and (logged := self._logged_pods(*key.split("/", 1)).get(key)):
            return explain_from_log(key, logged, self.moment)
        if explanation is None or life is None:
            when = "" if self._time is None else f" at {format_time(self._time)}"
            raise UserError(f"the history of {self.cluster} has no pod {key}{when}")
        return replace(
            explanation,
            at=format_time(self.moment if time is None else min(time, self._end)),
            workload=workload_of(processor.cluster, processor.cluster.pods[key]),
            diagnosis=life.fate(
                self.history.findings(self.cluster, pod=key, until=self.moment),
                read_disruption(self.history, self.cluster, life),
            ),
        )

    def workload(self, kind: str, namespace: str, name: str) -> Iterator[Explanation]:
        """An answer for each pending pod. One without a pod leads where pods are missing, or none is pending."""
        state, workloads = self.processor.cluster, self.processor.workloads()
        workload = workloads.find(kind, namespace, name)
        if workload is None:
            raise UserError(f"{self.cluster} has no workload {kind}/{namespace}/{name} at {format_time(self.moment)}")
        pods = pods_of(state, workload)
        about_workload = list(map(self._admission, kueue_workloads_of(state, workload)))
        if not about_workload and (text := workloads.diagnose(workload, pods)):
            about_workload = [Explanation("", format_time(self.moment), UNKNOWN, (), workload=workload, diagnosis=text)]
        return chain(about_workload, (self._pending(pod.key) for pod in pods if pod.is_pending))

    def _admission(self, workload: KueueWorkload) -> Explanation:
        found, name = self.diagnoser.diagnose_admission(workload), f"{KUEUE_WORKLOAD.name}/{workload.key}"
        at, said = format_time(self.moment), workload.refusal
        return Explanation(
            "", at, found.verdict, (), said, workload=name, diagnosis=found.text, remedies=found.remedies
        )

    def _pending(self, key: str) -> Explanation:
        explanation, state = self.processor.explain(key), self.processor.cluster
        assert explanation
        diagnosis, workload = self.diagnoser.diagnose(explanation), workload_of(state, state.pods[key])
        first = self._first_diagnosed.setdefault((workload, diagnosis.group), key) if workload else key
        return replace(
            explanation,
            at=format_time(self.moment),
            workload=workload,
            same_as=None if first == key else first,
            diagnosis=diagnosis.text,
            remedies=diagnosis.remedies,
            nodes=tuple(replace(node, other_pool=node.node in diagnosis.other_pools) for node in explanation.nodes),
        )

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

    def _processor_at(self, time: int | None) -> Processor:
        processor = self.history.processor_at(self.cluster, time, detect=False)
        if self._config != Config():
            processor.apply(events.with_payload(processor.time, events.CONFIG, self._config))
        return processor


def is_open(finding: Finding, time: int) -> bool:
    has_ended = finding.resolved_at is not None and parse_time(finding.resolved_at) <= time
    return parse_time(finding.detected_at) <= time and not has_ended
