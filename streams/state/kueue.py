"""Kueue's Workloads by their queues, and the quota that they hold."""

from collections import Counter, defaultdict

from streams.kinds.kueue.api import FlavorResource
from streams.kinds.kueue.workload import KueueWorkload
from streams.state.indexes import MultiMap


class WorkloadIndex:
    def __init__(self) -> None:
        self.queued: MultiMap[str, str] = MultiMap()  # by LocalQueue
        self.holders: MultiMap[str, str] = MultiMap()  # by ClusterQueue
        self.usage: dict[str, Counter[FlavorResource]] = defaultdict(Counter)  # by ClusterQueue
        self.preempting: MultiMap[str, str] = MultiMap()  # by LocalQueue
        self.possible_blockers: set[str] = set()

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
        if workload.may_block_others:
            (self.possible_blockers.add if by > 0 else self.possible_blockers.discard)(workload.key)
