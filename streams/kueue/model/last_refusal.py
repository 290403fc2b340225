"""Compares the clauses of Kueue's last refusal of a Workload with what the model sees."""

from collections.abc import Sequence

from msgspec import Struct

from streams.kueue.api.cluster_queue import ClusterQueue
from streams.kueue.api.refusals import Clause
from streams.kueue.api.resource_flavor import ResourceFlavor
from streams.kueue.api.workload import KueueWorkload
from streams.kueue.model.admission import AdmissionModel
from streams.kueue.model.flavors import unmatched_labels, untolerated_taints


class UnexplainedClause(Struct):
    """A clause for which the model saw no reason, and its subject as it was then."""

    clause: Clause
    subject: str
    available: int  # of the quota that it is about


class LastRefusal:
    """A Workload's last refusal, in the cluster of one model."""

    def __init__(self, model: AdmissionModel, workload: KueueWorkload, queue: ClusterQueue) -> None:
        self._model, self._workload, self._queue = model, workload, queue

    def is_explained(self, clause: Clause) -> bool:
        """Return whether the model has the same objection."""
        model, workload, queue = self._model, self._workload, self._queue
        spec = [pod_set.template.spec for pod_set in workload.pod_sets]
        flavors = self._flavors(clause)
        match clause.objection:
            case "taint":
                return any(untolerated_taints(rule, flavor) for rule in spec for flavor in flavors)
            case "affinity":
                return any(
                    unmatched_labels(rule, flavor, model.group_label_keys(queue, flavor.key))
                    for rule in spec
                    for flavor in flavors
                )
            case "quota":
                requested = model.total_requests(workload, queue)
                return any(requested[resource] > amount for resource, amount in self._available(clause))
            case "uncovered":
                return bool(model.refused_resources(workload, queue))
            case "limit-range":
                return any(model.defaulted(workload, pod_set).violation() for pod_set in workload.pod_sets)
            case "namespace":
                return not model.takes_namespace(queue, workload)
        return False

    def unexplained(self, clause: Clause) -> UnexplainedClause:
        """Return the clause with the present state of its subject."""
        return UnexplainedClause(clause, self._subject(clause), sum(amount for _, amount in self._available(clause)))

    def still_stands(self, then: UnexplainedClause) -> bool:
        """Return whether the clause's subject is as it was. Quota that has only shrunk is no change."""
        now = self.unexplained(then.clause)
        return now.subject == then.subject and now.available <= then.available

    def _flavors(self, clause: Clause) -> Sequence[ResourceFlavor]:
        names = (name for group in self._queue.groups for name in group.flavors if clause.flavor in ("", name))
        return [self._model.flavors[name] for name in names if name in self._model.flavors]

    def _available(self, clause: Clause) -> list[tuple[str, int]]:
        if clause.objection != "quota" or self._model.quotas.root(self._queue.key) is None:
            return []
        return [
            (quota.resource, self._model.quotas.available(self._queue.key, (quota.flavor, quota.resource)))
            for quota in self._queue.quotas
            if clause.flavor in ("", quota.flavor) and clause.resource in ("", quota.resource)
        ]

    def _subject(self, clause: Clause) -> str:
        match clause.objection:
            case "taint":
                return repr([(flavor.taints, flavor.tolerations) for flavor in self._flavors(clause)])
            case "affinity":
                return repr([sorted(flavor.node_labels.items()) for flavor in self._flavors(clause)])
            case "uncovered":
                return repr([group.resources for group in self._queue.groups])
            case "limit-range":
                return repr(self._model.limit_ranges[self._workload.namespace])
            case "namespace":
                return repr((self._queue.namespaces, sorted(self._model.namespace_labels(self._workload).items())))
        return ""
