"""Kueue's Workloads by their queues, and the quota that they hold."""

from collections import Counter, defaultdict

from streams.cache.indexes import MultiMap
from streams.kueue.api.common import FlavorResource
from streams.kueue.api.pod_set import PodSetTemplate
from streams.kueue.api.workload import KueueWorkload


class WorkloadIndex:
    def __init__(self) -> None:
        self.queued: MultiMap[str, str] = MultiMap()  # by LocalQueue
        self.holders: MultiMap[str, str] = MultiMap()  # by ClusterQueue
        self.usage: dict[str, Counter[FlavorResource]] = defaultdict(Counter)  # by ClusterQueue
        self.preempting: MultiMap[str, str] = MultiMap()  # by LocalQueue
        self.awaiting_pods_ready: set[str] = set()
        self.lacking_ready_pods: set[str] = set()
        # Kueue's configuration shows only in what it has counted.
        self.counted: MultiMap[tuple[str, PodSetTemplate], str] = MultiMap()  # by namespace and template
        self.uncharged: MultiMap[str, str] = MultiMap()  # by resource

    def count(self, workload: KueueWorkload, by: int) -> None:
        if workload.phase == "queued":
            self.queued.count(workload.local_queue, workload.key, by)
            if workload.is_preempting:
                self.preempting.count(workload.local_queue, workload.key, by)
        elif workload.cluster_queue:
            self.holders.count(workload.cluster_queue, workload.key, by)
            for flavor, resource, amount in workload.usage:
                self.usage[workload.cluster_queue][flavor, resource] += by * amount
            if workload.cluster_queue not in self.holders:
                self.usage.pop(workload.cluster_queue, None)
        if workload.awaits_pods_ready or workload.lacks_ready_pods:
            keys = self.awaiting_pods_ready if workload.awaits_pods_ready else self.lacking_ready_pods
            (keys.add if by > 0 else keys.discard)(workload.key)
        for pod_set in workload.pod_sets:
            if pod_set.counted is not None and pod_set.count:
                self.counted.count((workload.namespace, pod_set.template), workload.key, by)
        for resource in workload.uncharged:
            self.uncharged.count(resource, workload.key, by)
