"""Answers `why` from one state of a cluster, wherever that came from."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from pipeline.errors import UserError
from streams.findings import Finding
from streams.model import Diagnoser, Processor, kueue_workloads_of, pods_of, with_dump_check, workload_of
from streams.objects import KUEUE_WORKLOAD, KueueWorkload, Pod
from streams.timestamps import format_time
from streams.verdicts import NO_FIT, STUCK, UNKNOWN, Explanation, urgency

_POD_KINDS = ("pod", "pods", "po")


class Inquiry(ABC):
    """Questions about one cluster at one moment."""

    context: str | None = None  # the kubeconfig's, for a live cluster
    namespace: str | None = None  # the one that is asked about, or else the context's, for a live cluster

    def __init__(self, cluster: str, moment: int) -> None:
        self.cluster = cluster
        self.moment = moment
        self._first_diagnosed: dict[Hashable, str] = {}  # by workload and diagnosis

    @cached_property
    @abstractmethod
    def processor(self) -> Processor:
        """The fold at that moment."""

    @cached_property
    def open_findings(self) -> list[Finding]:
        return []

    @cached_property
    def diagnoser(self) -> Diagnoser:
        return self.processor.diagnoser(self.open_findings)

    def unbound_pods(self, namespace: str | None, *, with_nodes: bool = True) -> Iterator[Explanation]:
        """Yield an answer for each. Without the nodes' verdicts, scores and victims, replicas share the work."""
        for key in self.processor.unbound_pods():
            if namespace in (None, key.partition("/")[0]):
                yield self._waiting(key, with_nodes=with_nodes)

    def short_workloads(self, namespace: str | None) -> Iterator[Explanation]:
        """Yield the most urgent answer for each workload, or pod without one, that is short of running pods."""
        for name in self.processor.workloads().short_of_pods(namespace):
            kind, its_namespace, its_name = name.split("/", 2)
            if kind == "Pod":
                yield self._waiting(f"{its_namespace}/{its_name}")
            else:
                yield min(self._about_workload(name, one_of_each=True), key=urgency)

    def pod_or_workload(self, name: str, namespace: str | None) -> Iterator[Explanation]:
        """Answer for NAME, NAMESPACE/NAME, KIND/NAME or KIND/NAMESPACE/NAME. Without a kind, a pod comes first."""
        first, *rest = name.split("/", 2)
        if len(rest) == 2:
            return self.workload(first, rest[0], rest[1])
        namespace = namespace or "default"
        key = name if rest else f"{namespace}/{name}"
        if found := self.find_pod(key):
            return iter([found])
        if rest and first.lower() in _POD_KINDS:
            return iter([self.one_pod(f"{namespace}/{rest[0]}")])
        workloads = self.processor.workloads()
        workload = (rest and workloads.find(first, namespace, rest[0])) or workloads.find(None, *key.split("/", 1))
        if not workload:
            raise self._no_such_pod(key)
        return self._about_workload(workload)

    def one_pod(self, key: str) -> Explanation:
        if found := self.find_pod(key):
            return found
        raise self._no_such_pod(key)

    def find_pod(self, key: str) -> Explanation | None:
        return self._waiting(key) if key in self.processor.cluster.pods else None

    def workload(self, kind: str, namespace: str, name: str) -> Iterator[Explanation]:
        if kind.lower() in _POD_KINDS:
            return iter([self.one_pod(f"{namespace}/{name}")])
        workload = self.processor.workloads().find(kind, namespace, name)
        if workload is None:
            raise UserError(f"{self.cluster} has no workload {kind}/{namespace}/{name} at {format_time(self.moment)}")
        return self._about_workload(workload)

    def _about_workload(self, workload: str, *, one_of_each: bool = False) -> Iterator[Explanation]:
        """Yield an answer for each pending pod, or for one of each revision and cause.

        One without a pod leads where pods are missing, or none is pending.
        """
        pods = pods_of(self.processor.cluster, workload)
        about_workload = list(map(self._admission, kueue_workloads_of(self.processor.cluster, workload)))
        if not about_workload and (found := self.diagnoser.diagnose_workload(workload, pods)):
            text = found.text if found.outlook else f"{found.text} {self._last_rollout(workload)}".rstrip()
            at = format_time(self.moment)
            about_workload = [
                Explanation("", at, UNKNOWN, (), workload=workload, diagnosis=text, outlook=found.outlook)
            ]
        pending = [pod for pod in pods if pod.is_pending]
        if one_of_each:
            firsts = {(pod.owner, pod.resources, self._wait_cause(pod)): pod for pod in reversed(pending)}
            pending = sorted(firsts.values(), key=lambda pod: pod.key)
        return chain(about_workload, (self._waiting(pod.key) for pod in pending))

    def _last_rollout(self, workload: str) -> str:
        """Return a sentence on how long the workload's last rollout waited, and for what. Only a history tells that."""
        return ""

    def _wait_cause(self, pod: Pod) -> str | None:
        return self._current_causes.get(pod.key) if pod.is_pending else None

    @cached_property
    def _current_causes(self) -> Mapping[str, str]:
        return self.processor.current_causes()

    def _no_such_pod(self, key: str) -> UserError:
        return UserError(f"{self.cluster} has no pod or workload {key}")

    def _admission(self, workload: KueueWorkload) -> Explanation:
        found, name = self.diagnoser.diagnose_admission(workload), f"{KUEUE_WORKLOAD.name}/{workload.key}"
        is_waiting = workload.is_waiting and workload.is_wanted
        return Explanation(
            "",
            format_time(self.moment),
            found.verdict,
            (),
            workload.refusal,
            workload=name,
            diagnosis=found.text,
            remedies=found.remedies,
            outlook=(STUCK if found.verdict == NO_FIT or found.is_missed else UNKNOWN) if is_waiting else None,
            cause="admission" if is_waiting else None,
        )

    def _waiting(self, key: str, *, with_nodes: bool = True) -> Explanation:
        state, context = self.processor.cluster, self.processor.context
        explanation = (
            self.processor.explain(key) if with_nodes else with_dump_check(context, self.diagnoser.explain_pod(key))
        )
        assert explanation
        diagnosis, workload = self.diagnoser.diagnose(explanation), workload_of(state, state.pods[key])
        first = self._first_diagnosed.setdefault((workload, diagnosis.group), key) if workload else key
        nodes = explanation.nodes if with_nodes else ()
        return replace(
            explanation,
            at=format_time(self.moment),
            workload=workload,
            same_as=None if first == key else first,
            diagnosis=diagnosis.text,
            remedies=diagnosis.remedies,
            outlook=diagnosis.outlook,
            cause=self._wait_cause(state.pods[key]),
            nodes=tuple(replace(node, other_pool=node.node in diagnosis.other_pools) for node in nodes),
        )
