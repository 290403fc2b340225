"""Judges a Workload as Kueue's scheduler does: its queues, its turn, its limits, and then flavors and quota."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Final

from streams.api.limit_range import LIMIT_RANGE, LimitRange
from streams.cache.cluster import ClusterState
from streams.cache.indexes import MultiMap
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE, ClusterQueue
from streams.kueue.api.local_queue import LOCAL_QUEUE
from streams.kueue.api.pod_set import PodSet
from streams.kueue.api.refusals import Clause
from streams.kueue.api.resource_flavor import RESOURCE_FLAVOR
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.model.flavors import Demand, FlavorAssignment
from streams.kueue.model.limit_ranges import Defaulted
from streams.kueue.model.quotas import Quotas
from streams.kueue.model.verdict import AdmissionVerdict, blocked, unknown
from streams.selectors import Labels, describe, matches
from streams.verdicts import FITS, NO_FIT

KINDS_READ: Final = ("Workload", "LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor", "LimitRange", "Namespace")
_PLACE = attrgetter("place_in_queue")


class AdmissionModel:
    """Kueue's admission in one state of the cluster, which must not change while it is in use.

    It never counts on preemption.
    """

    def __init__(self, cluster: ClusterState, *, as_reported: bool = False) -> None:
        self._cluster = cluster
        self._workloads = cluster.table(KUEUE_WORKLOAD)
        self.flavors = cluster.table(RESOURCE_FLAVOR)
        self.quotas = Quotas(cluster, as_reported=as_reported)
        self._by_signature: dict[Hashable, AdmissionVerdict] = {}
        self._lines: dict[str, list[KueueWorkload]] = {}
        self._hidden_orders: dict[str, bool] = {}
        self._heads: dict[str, KueueWorkload | None] = {}

    def queue_of(self, workload: KueueWorkload) -> ClusterQueue | None:
        local = self._cluster.table(LOCAL_QUEUE).get(workload.local_queue)
        return self._cluster.table(CLUSTER_QUEUE).get(workload.cluster_queue or (local.cluster_queue if local else ""))

    def most_available(self, local_queue: str, resource: str) -> int | None:
        """Return the most quota of a resource that one flavor has left for a LocalQueue, or None if none covers it."""
        local = self._cluster.table(LOCAL_QUEUE).get(local_queue)
        queue = self._cluster.table(CLUSTER_QUEUE).get(local.cluster_queue) if local else None
        if queue is None or self.quotas.root(queue.key) is None:
            return None
        flavors = (name for group in queue.groups if resource in group.resources for name in group.flavors)
        return max((self.quotas.available(queue.key, (name, resource)) for name in flavors), default=None)

    def kinds_read(self, workload: KueueWorkload) -> list[str]:
        queue = self.queue_of(workload)
        needed = {"Cohort": queue and queue.parent, "Namespace": queue and queue.namespaces}
        return [kind for kind in KINDS_READ if needed.get(kind, True)]

    def line(self, queue: str) -> list[KueueWorkload]:
        """Return the Workloads that wait in a ClusterQueue, in the order in which they are tried."""
        if queue not in self._lines:
            self._lines[queue] = sorted(self._waiting(queue, self._cluster.kueue.queued), key=_PLACE)
        return self._lines[queue]

    def place_in_line(self, workload: KueueWorkload, queue: ClusterQueue) -> int:
        """Return how many Workloads may be tried before it."""
        line = self.line(queue.key)
        if queue.orders_by_usage or workload.has_moved_in_queue:
            return len(line) - 1
        return bisect_left(line, workload.place_in_queue, key=_PLACE)

    def verdict(self, workload: KueueWorkload) -> AdmissionVerdict:
        """Return whether Kueue would admit a Workload that has no quota yet, and if not, why."""
        pod_class = workload.local_queue, workload.pod_sets, workload.unmodelled, workload.clauses
        if pod_class not in self._by_signature:
            self._by_signature[pod_class] = self.closed_queue(workload) or self._fit(workload)
        verdict, queue = self._by_signature[pod_class], self.queue_of(workload)
        return (queue and verdict.verdict == FITS and self._out_of_turn(workload, queue)) or verdict

    def fits_despite(self, workload: KueueWorkload, queue: ClusterQueue, clauses: Collection[Clause]) -> bool:
        """Return whether an admissible Workload would still be so without the flavors that the clauses are about."""
        closed = {clause.flavor for clause in clauses}
        label_keys = {name: keys for name, keys in self._label_keys(workload, queue).items() if name not in closed}
        return "" not in closed and self._assign(workload, queue, label_keys, {}).verdict == FITS

    def older_release_objects(self, workload: KueueWorkload, queue: ClusterQueue) -> str | None:
        """Return why an older Kueue would refuse an admissible Workload. No object tells which release runs."""
        if any(amount == 0 for amount in self._uncovered(workload, queue).values()):
            return "Kueue up to 0.15 refuses its request of zero for a resource that the queue does not cover"
        matched = {clause.flavor for clause in workload.clauses if clause.objection == "quota"}
        label_keys = {
            name: keys if name in matched else self.group_label_keys(queue, name)
            for name, keys in self._label_keys(workload, queue).items()
        }
        if self._assign(workload, queue, label_keys, {}).verdict != FITS:
            return "Kueue before 0.17.6 matches its selector on the label keys of all flavors, and refuses it"
        return None

    def group_label_keys(self, queue: ClusterQueue, flavor: str) -> set[str]:
        """Return the label keys of all flavors in this one's resource group."""
        names = (name for group in queue.groups if flavor in group.flavors for name in group.flavors)
        return {key for name in names if name in self.flavors for key in self.flavors[name].node_labels}

    def refused_resources(self, workload: KueueWorkload, queue: ClusterQueue) -> list[str]:
        """Return the resources that Kueue has called unavailable, and that the queue still does not cover."""
        named = {clause.resource for clause in workload.clauses if clause.objection == "uncovered"}
        return [name for name in self._uncovered(workload, queue) if name in named or "" in named]

    @cached_property
    def _local_queues(self) -> Mapping[str, list[str]]:
        by_cluster_queue = defaultdict(list)
        for local in self._cluster.table(LOCAL_QUEUE).values():
            if not local.inactive:
                by_cluster_queue[local.cluster_queue].append(local.key)
        return by_cluster_queue

    @cached_property
    def limit_ranges(self) -> Mapping[str, list[LimitRange]]:
        by_namespace = defaultdict(list)
        for _, limit_range in sorted(self._cluster.table(LIMIT_RANGE).items()):
            by_namespace[limit_range.namespace].append(limit_range)
        return by_namespace

    def _waiting(self, queue: str, index: MultiMap[str, str]) -> Iterator[KueueWorkload]:
        return (self._workloads[key] for local in self._local_queues[queue] for key in index.get(local, ()))

    def closed_queue(self, workload: KueueWorkload) -> AdmissionVerdict | None:
        """Return why no Workload of its LocalQueue can be admitted, if that is so."""
        local, queue = self._cluster.table(LOCAL_QUEUE).get(workload.local_queue), self.queue_of(workload)
        if local is None:
            is_named = not workload.local_queue.endswith("/")
            return blocked(f"its LocalQueue {workload.local_queue} does not exist" if is_named else "it names no queue")
        if queue is None:
            return blocked(f"its LocalQueue {local.key} leads to ClusterQueue {local.cluster_queue}, which is missing")
        if missing := [name for group in queue.groups for name in group.flavors if name not in self.flavors]:
            return blocked(f"its ClusterQueue {queue.key} names the flavor {missing[0]}, which does not exist")
        if self.quotas.root(queue.key) is None:
            return blocked(f"the cohorts above its ClusterQueue {queue.key} form a cycle")
        for kind, record in ((CLUSTER_QUEUE.name, queue), (LOCAL_QUEUE.name, local)):
            if record.inactive:
                return blocked(f"its {kind} {record.key} {record.inactive}")
        if queue.namespaces and workload.namespace not in self._cluster.namespaces:
            return unknown(f"the labels of its namespace are not known, and ClusterQueue {queue.key} selects by them")
        if not self.takes_namespace(queue, workload):
            return blocked(
                f"its ClusterQueue {queue.key} takes only namespaces that match {describe(queue.namespaces)}"
            )
        return None

    def takes_namespace(self, queue: ClusterQueue, workload: KueueWorkload) -> bool:
        return matches(queue.namespaces, self.namespace_labels(workload))

    def namespace_labels(self, workload: KueueWorkload) -> Labels:
        namespace = self._cluster.namespaces.get(workload.namespace)
        return namespace.labels if namespace else {}

    def _head(self, queue: ClusterQueue) -> KueueWorkload | None:
        """Return the Workload that Kueue tries again and again, and no other of the queue, until it is admitted."""
        if queue.key not in self._heads:
            index = self._cluster.kueue.queued if queue.is_strict else self._cluster.kueue.preempting
            taken = (other for other in self._waiting(queue.key, index) if self.takes_namespace(queue, other))
            self._heads[queue.key] = min(taken, key=_PLACE, default=None)
        return self._heads[queue.key]

    def _is_order_hidden(self, queue: ClusterQueue) -> bool:
        if queue.key not in self._hidden_orders:
            line = self.line(queue.key)
            has_moved = any(other.has_moved_in_queue for other in line)
            self._hidden_orders[queue.key] = len(line) > 1 and (queue.orders_by_usage or has_moved)
        return self._hidden_orders[queue.key]

    def _out_of_turn(self, workload: KueueWorkload, queue: ClusterQueue) -> AdmissionVerdict | None:
        head = self._head(queue)
        if queue.is_strict and self._is_order_hidden(queue):
            return unknown(f"its place in the StrictFIFO ClusterQueue {queue.key} cannot be told")
        if head is None or head.key == workload.key:
            return None
        why = "is StrictFIFO" if queue.is_strict else "waits for a preemption"
        return AdmissionVerdict(NO_FIT, f"its ClusterQueue {queue.key} {why}, and {head.key} is first", behind=head.key)

    def _fit(self, workload: KueueWorkload) -> AdmissionVerdict:
        queue = self.queue_of(workload)
        assert queue
        for pod_set in workload.pod_sets:
            template = self.defaulted(workload, pod_set)
            if template.is_ambiguous:
                return unknown("the LimitRanges of its namespace differ in a default")
            if violation := template.violation():
                return AdmissionVerdict(NO_FIT, violation.reason, violation.limit_ranges)
            if pod_set.template.resources.runtime_class_name and (pod_set.counted is None or template.has_pod_bounds):
                return unknown("its runtime class may add to its requests")
            if pod_set.template.spec.unmodelled:
                return unknown(f"it has {pod_set.template.spec.unmodelled[0]}")
        if workload.unmodelled:
            return unknown(workload.unmodelled)
        # Kueue may be set to let uncovered resources pass. Until it has spoken, its default is taken to hold.
        uncovered = self._uncovered(workload, queue)
        doubtful = [name for name, amount in uncovered.items() if amount and name not in self._cluster.kueue.uncharged]
        if refused := self.refused_resources(workload, queue) if workload.clauses else doubtful:
            return blocked(f"it requests {refused[0]}, of which ClusterQueue {queue.key} has no quota")
        label_keys = self._label_keys(workload, queue)
        verdict = self._assign(workload, queue, label_keys, {})
        if verdict.verdict != FITS:
            return verdict
        if doubtful:
            return unknown(f"ClusterQueue {queue.key} has no quota of {doubtful[0]}, which Kueue may be set to ignore")
        claims = self._rival_claims(queue)
        if claims and self._assign(workload, queue, label_keys, claims).verdict != FITS:
            return unknown("Kueue may keep the quota for the first Workload of another queue in its cohort")
        return verdict

    def _uncovered(self, workload: KueueWorkload, queue: ClusterQueue) -> dict[str, int]:
        requests = self.total_requests(workload, queue)
        covered = {resource for group in queue.groups for resource in group.resources}
        return {name: requests[name] for name in sorted(requests.keys() - covered)}

    def _label_keys(self, workload: KueueWorkload, queue: ClusterQueue) -> dict[str, Collection[str]]:
        """Return the keys on which a selector is matched, for each flavor of the queue.

        Those are the flavor's own, but before Kueue 0.17.6 they were its whole group's. So a mismatch that Kueue has
        reported lasts while either rule gives it.
        """
        mismatched = {clause.flavor for clause in workload.clauses if clause.objection == "affinity"}
        return {
            name: self.group_label_keys(queue, name) if name in mismatched else self.flavors[name].node_labels
            for group in queue.groups
            for name in group.flavors
        }

    def _assign(
        self,
        workload: KueueWorkload,
        queue: ClusterQueue,
        label_keys: Mapping[str, Collection[str]],
        set_aside: Mapping[str, int],
    ) -> AdmissionVerdict:
        def attempt(*, is_partial: bool) -> AdmissionVerdict:
            assignment = FlavorAssignment(queue, self.flavors, label_keys, self.quotas, set_aside)
            return assignment.attempt(self._demands(workload, queue, is_partial=is_partial))

        whole = attempt(is_partial=False)
        may_shrink = any(pod_set.min_count < pod_set.count for pod_set in workload.pod_sets)
        return attempt(is_partial=True) if may_shrink and whole.verdict != FITS else whole

    def _rival_claims(self, queue: ClusterQueue) -> Counter[str]:
        claims: Counter[str] = Counter()
        for name in self.quotas.queues_around(queue.key):
            rival = self._cluster.table(CLUSTER_QUEUE)[name]
            if name != queue.key and (head := self._head(rival)):
                claims.update(self.total_requests(head, rival))
        return claims

    def defaulted(self, workload: KueueWorkload, pod_set: PodSet) -> Defaulted:
        return Defaulted(pod_set.template.resources, self.limit_ranges[workload.namespace])

    def total_requests(self, workload: KueueWorkload, queue: ClusterQueue) -> Counter[str]:
        requests: Counter[str] = Counter()
        for demand in self._demands(workload, queue, is_partial=False):
            requests.update(demand.requests)
        return requests

    def _pod_requests(self, workload: KueueWorkload, pod_set: PodSet) -> Mapping[str, int]:
        """Return one pod's requests as Kueue counted them, if need be for another Workload with the same template.

        From 0.18, Kueue sets the twins of a refused Workload aside without writing their status.
        """
        twins = islice(self._cluster.kueue.counted.get((workload.namespace, pod_set.template), ()), 1)
        for other in (pod_set, *(other for key in twins for other in self._workloads[key].pod_sets)):
            if other.template is pod_set.template and other.counted is not None and other.count:
                return {name: amount // other.count for name, amount in other.counted}
        return self.defaulted(workload, pod_set).pod_requests()

    def _demands(self, workload: KueueWorkload, queue: ClusterQueue, *, is_partial: bool) -> Iterator[Demand]:
        for pod_set in workload.pod_sets:
            per_pod = self._pod_requests(workload, pod_set)
            count = pod_set.min_count if is_partial else pod_set.count
            requests = {name: amount * count for name, amount in per_pod.items() if name != "pods"}
            if any("pods" in group.resources for group in queue.groups):
                requests["pods"] = count
            yield Demand(pod_set.name, pod_set.template.spec, requests)
