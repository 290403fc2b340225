"""Says what a Workload of Kueue waits for, who holds the quota, and what would have it admitted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from streams.api.limit_range import LIMIT_RANGE
from streams.api.record import Record
from streams.cache.cluster import ClusterState
from streams.cache.workloads import chain_from
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE, ClusterQueue
from streams.kueue.api.common import KUEUE_LEASE
from streams.kueue.api.local_queue import LOCAL_QUEUE
from streams.kueue.api.resource_flavor import RESOURCE_FLAVOR
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.model.admission import AdmissionModel
from streams.kueue.model.verdict import AdmissionVerdict, FlavorMisfit, Shortage
from streams.projections.context import Context
from streams.quantity import format_amount
from streams.timestamps import MINUTE, format_clock, parse_time
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Remedy, Verdict
from streams.wording import abridged

_FLAVORS_SHOWN = 2
_LEASE_LAPSED = MINUTE  # its duration is 15 s, but Kueue's clock is not ours

Edit = tuple[str, str, Record | None]  # a kind, a key, and what takes the object's place


class AdmissionDiagnosis(NamedTuple):
    verdict: Verdict
    text: str
    remedies: tuple[Remedy, ...] = ()
    is_missed: bool = False  # it fits, and Kueue does not try it again


def names_of(cluster: ClusterState, workload: KueueWorkload) -> list[str]:
    """Return its own name as a workload, then those of its owners and of theirs."""
    owners = (owner.replace("/", f"/{workload.namespace}/", 1) for owner in workload.owners)
    return [f"{KUEUE_WORKLOAD.name}/{workload.key}", *(name for owner in owners for name in chain_from(cluster, owner))]


def kueue_workloads_of(cluster: ClusterState, name: str) -> list[KueueWorkload]:
    """Return the Workload of that name, or else those that wait on behalf of the Job or pod of that name."""
    kind, namespace, _ = name.split("/", 2)
    return [
        workload
        for _, workload in sorted(cluster.table(KUEUE_WORKLOAD).items())
        if workload.namespace == namespace
        and (workload.is_waiting or kind == KUEUE_WORKLOAD.name)
        and name in names_of(cluster, workload)
    ]


class AdmissionDiagnoser:
    """The source of `why`'s answers about Workloads. The cluster must not change while it is in use."""

    def __init__(self, context: Context) -> None:
        self._context, self._cluster = context, context.cluster
        self._workloads = self._cluster.table(KUEUE_WORKLOAD)
        self._model = AdmissionModel(self._cluster, as_reported=True)

    def diagnose(self, workload: KueueWorkload) -> AdmissionDiagnosis:
        found = self._out_of_queue(workload) or self._unseen(workload) or self._in_queue(workload)
        return found._replace(text=f"Workload {workload.key} {found.text}")

    def _out_of_queue(self, workload: KueueWorkload) -> AdmissionDiagnosis | None:
        queue = f"ClusterQueue {workload.cluster_queue}"
        if workload.phase == "finished":
            return AdmissionDiagnosis(UNKNOWN, "has finished.")
        if workload.phase == "admitted":
            held = abridged([f"{_amount(name, amount)} in flavor {flavor}" for flavor, name, amount in workload.usage])
            return AdmissionDiagnosis(FITS, f"was admitted by {queue}, and holds {held or 'no quota'}.")
        if workload.phase == "reserved":
            checks = abridged(workload.awaited_checks)
            awaited = f"the admission check {checks}" if checks else "Kueue to complete its admission"
            return AdmissionDiagnosis(FITS, f"has its quota in {queue}, and waits for {awaited}.")
        if workload.hold:
            return AdmissionDiagnosis(NO_FIT, f"{workload.hold}, so Kueue does not try it.")
        if workload.requeue_at > self._context.now:
            return AdmissionDiagnosis(NO_FIT, f"was evicted, and backs off until {format_clock(workload.requeue_at)}.")
        return None

    def _unseen(self, workload: KueueWorkload) -> AdmissionDiagnosis | None:
        for kind in self._model.kinds_read(workload):
            if why := self._context.watches.why_blind(kind):
                return _unjudged(workload, f"{kind} objects cannot be seen ({why})")
        # Kueue refuses only what has these, so a dump has left them out.
        for needed in (LOCAL_QUEUE.name, CLUSTER_QUEUE.name, RESOURCE_FLAVOR.name) if workload.refusal else ():
            if not self._cluster.tables[needed]:
                return _unjudged(workload, f"the input has no {needed} at all")
        return None

    def _in_queue(self, workload: KueueWorkload) -> AdmissionDiagnosis:
        verdict, queue = self._model.verdict(workload), self._model.queue_of(workload)
        if verdict.verdict == UNKNOWN:
            return _unjudged(workload, verdict.reason)
        if verdict.verdict == FITS:
            assert queue
            if not self._model.fits_despite(workload, queue, workload.unknown_clauses):
                return _unjudged(workload, "its refusal speaks of something that is not modelled")
            return AdmissionDiagnosis(
                FITS, f"is admissible in ClusterQueue {queue.key}, {self._delay(workload, queue)}"
            )
        text = f"cannot be admitted: {self._obstacle(verdict, queue)}."
        if workload.is_preempting:
            return AdmissionDiagnosis(NO_FIT, f"{text} Kueue is preempting other Workloads for it.")
        if verdict.behind:
            head = self._workloads[verdict.behind]
            if (first := self._model.verdict(head)).verdict == NO_FIT:
                text += f" That one cannot be admitted: {self._obstacle(first, queue)}."
        remedies = tuple(self._remedies(workload, verdict, queue))
        return AdmissionDiagnosis(NO_FIT, f"{text} {remedies[0].text}." if remedies else text, remedies)

    def _delay(self, workload: KueueWorkload, queue: ClusterQueue) -> str:
        renewals = [parse_time(lease.renewed) for lease in self._cluster.table(KUEUE_LEASE).values() if lease.renewed]
        is_seen = not self._context.watches.why_blind(KUEUE_LEASE.name)
        if is_seen and renewals and max(renewals) < self._context.now - _LEASE_LAPSED:
            return f"but Kueue has not renewed its Lease since {format_clock(max(renewals))}. Check that it is running."
        if self._cluster.kueue.awaiting_pods_ready:
            blockers = abridged(sorted(self._cluster.kueue.lacking_ready_pods)) or "the Workloads that hold quota"
            return f"but Kueue admits nothing until the pods of {blockers} are ready (waitForPodsReady.blockAdmission)."
        if workload.refusal is not None:
            return f"and waits to be tried again; if that lasts, restart Kueue. It last said: {workload.refusal}"
        ahead = self._model.place_in_line(workload, queue)
        return f"and waits for its turn{f', behind {ahead:,} others' if ahead > 1 else ''}."

    def _obstacle(self, verdict: AdmissionVerdict, queue: ClusterQueue | None) -> str:
        if queue is None or not verdict.misfits:
            return verdict.reason
        misfits = _nearest_first(verdict.misfits)
        clauses = [self._describe(misfit, queue) for misfit in misfits[:_FLAVORS_SHOWN]]
        if others := misfits[_FLAVORS_SHOWN:]:
            clauses.append(f"nor can it have {abridged([misfit.flavor for misfit in others])}")
        return f"in ClusterQueue {queue.key}, {'; '.join(clauses)}"

    def _describe(self, misfit: FlavorMisfit, queue: ClusterQueue) -> str:
        if misfit.unmatched:
            return f"flavor {misfit.flavor} does not match {misfit.unmatched}"
        if misfit.taints:
            return f"flavor {misfit.flavor} has the untolerated taint {misfit.taints[0]}"
        shortage = max(misfit.shortages, key=lambda shortage: shortage.requested > shortage.capacity)
        resource, requested, available, capacity = shortage
        needs = f"it needs {_amount(resource, requested)} in flavor {misfit.flavor}"
        most = format_amount(resource, capacity)
        if requested > capacity:
            return f"{needs}, and can never have more than {most}"
        holders = self._holders(queue, misfit.flavor, resource) or "Workloads that cannot be seen"
        return f"{needs}, and {format_amount(resource, available)} of {most} are free, with quota held by {holders}"

    def _holders(self, queue: ClusterQueue, flavor: str, resource: str) -> str:
        """Return the Workloads that hold quota in the queue or in those that it could borrow from, largest first."""
        held: Counter[str] = Counter()
        for name in self._model.quotas.queues_around(queue.key):
            place = "" if name == queue.key else f" in ClusterQueue {name}"
            for key in sorted(self._cluster.kueue.holders.get(name, ())):
                for *what, amount in self._workloads[key].usage:
                    if what == [flavor, resource] and amount:
                        held[f"{key} ({format_amount(resource, amount)}{place})"] = amount
        return abridged([holder for holder, _ in held.most_common()])

    def _remedies(
        self, workload: KueueWorkload, verdict: AdmissionVerdict, queue: ClusterQueue | None
    ) -> Iterator[Remedy]:
        for text, edits in self._proposals(verdict, queue):
            with self._cluster.fork() as fork:
                for kind, key, record in edits:
                    fork.put(kind, key, record)
                helps = AdmissionModel(self._cluster, as_reported=True).verdict(workload).verdict == FITS
            if helps:
                yield Remedy(text[0].upper() + text[1:], sum(pod_set.count for pod_set in workload.pod_sets))

    def _proposals(self, verdict: AdmissionVerdict, queue: ClusterQueue | None) -> Iterator[tuple[str, list[Edit]]]:
        if keys := verdict.limit_ranges:
            yield f"loosen LimitRange {abridged(keys)}", [(LIMIT_RANGE.name, key, None) for key in keys]
        for misfit in _nearest_first(misfit for misfit in verdict.misfits if not misfit.unmatched):
            assert queue
            flavor = self._cluster.table(RESOURCE_FLAVOR)[misfit.flavor]
            steps = [f"tolerate the taint {taint}" for taint in misfit.taints]
            if misfit.shortages:
                more = " and ".join(
                    _amount(shortage.resource, shortage.requested - shortage.available) for shortage in misfit.shortages
                )
                steps.append(f"raise the nominalQuota of flavor {flavor.key} in ClusterQueue {queue.key} by {more}")
            edits: list[Edit] = [
                (RESOURCE_FLAVOR.name, flavor.key, replace(flavor, taints=())),
                (CLUSTER_QUEUE.name, queue.key, _with_more_quota(queue, flavor.key, misfit.shortages)),
            ]
            yield " and ".join(steps), edits


def _with_more_quota(queue: ClusterQueue, flavor: str, shortages: Iterable[Shortage]) -> ClusterQueue:
    more = {(flavor, shortage.resource): shortage.requested - shortage.available for shortage in shortages}
    quotas = (
        replace(quota, nominal=quota.nominal + more.get((quota.flavor, quota.resource), 0)) for quota in queue.quotas
    )
    return replace(queue, quotas=tuple(quotas))


def _nearest_first(misfits: Iterable[FlavorMisfit]) -> list[FlavorMisfit]:
    """Return the misfits, the nearest first. A flavor that only lacks quota is one that the Workload was meant for."""
    return sorted(misfits, key=lambda misfit: (bool(misfit.unmatched), bool(misfit.taints), len(misfit.shortages)))


def _unjudged(workload: KueueWorkload, why: str) -> AdmissionDiagnosis:
    said = f" Kueue last said: {workload.refusal}" if workload.refusal else ""
    return AdmissionDiagnosis(UNKNOWN, f"waits for admission, and cannot be judged: {why}.{said}")


def _amount(resource: str, amount: int) -> str:
    return f"{format_amount(resource, amount)} {resource}"
