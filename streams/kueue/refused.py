"""Keeps the refused Workloads by queue, and sets aside those that lack quota, so that a review judges only a few."""

from collections.abc import Iterator
from heapq import heappop, heappush

from streams.kueue.api.workload import KueueWorkload
from streams.kueue.model.admission import AdmissionModel
from streams.kueue.model.verdict import AdmissionVerdict
from streams.verdicts import FITS


class RefusedWorkloads:
    """The Workloads that Kueue has refused.

    Like Kueue's inadmissible Workloads, one that lacks quota in every flavor rests until so much is free.
    """

    def __init__(self) -> None:
        self._active: dict[str, dict[str, KueueWorkload]] = {}  # by LocalQueue
        self._inadmissible: dict[str, KueueWorkload] = {}
        self._requests: dict[tuple[str, str], list[tuple[int, str]]] = {}  # a heap for each LocalQueue and resource

    def add(self, workload: KueueWorkload) -> None:
        self._active.setdefault(workload.local_queue, {})[workload.key] = workload

    def discard(self, workload: KueueWorkload) -> None:
        self._active.get(workload.local_queue, {}).pop(workload.key, None)
        self._inadmissible.pop(workload.key, None)

    def admissible(self, model: AdmissionModel) -> dict[str, KueueWorkload]:
        """Return those that Kueue would admit now, in the order of their keys."""
        self._activate(model)
        self._active = {queue: workloads for queue, workloads in self._active.items() if workloads}
        return dict(sorted(self._judged(model)))

    def _judged(self, model: AdmissionModel) -> Iterator[tuple[str, KueueWorkload]]:
        for workloads in self._active.values():
            for workload in () if model.closed_queue(next(iter(workloads.values()))) else list(workloads.values()):
                verdict = model.verdict(workload)
                if verdict.verdict == FITS:
                    yield workload.key, workload
                else:
                    self._set_aside(workload, verdict)

    def _set_aside(self, workload: KueueWorkload, verdict: AdmissionVerdict) -> None:
        # Otherwise its requests depend on other objects, or on the flavors that its other pod sets get.
        if len(workload.pod_sets) != 1 or workload.pod_sets[0].counted is None or not verdict.misfits:
            return
        short = ({(it.resource, it.requested) for it in misfit.shortages} for misfit in verdict.misfits)
        if everywhere := set.intersection(*short):
            resource, amount = min(everywhere)
            self._inadmissible[workload.key] = self._active[workload.local_queue].pop(workload.key)
            heappush(self._requests.setdefault((workload.local_queue, resource), []), (amount, workload.key))

    def _activate(self, model: AdmissionModel) -> None:
        for (local_queue, resource), heap in list(self._requests.items()):
            left = model.most_available(local_queue, resource)
            while heap and (left is None or heap[0][0] <= left or heap[0][1] not in self._inadmissible):
                if workload := self._inadmissible.pop(heappop(heap)[1], None):
                    self.add(workload)
            if not heap:
                del self._requests[local_queue, resource]
