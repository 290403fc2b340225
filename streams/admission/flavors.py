"""Gives each pod set a flavor for each of the queue's resource groups."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from streams.admission.quotas import Quotas
from streams.admission.verdict import ADMISSIBLE, AdmissionVerdict, FlavorMisfit, Shortage, blocked, unknown
from streams.kinds.kueue.api import FlavorResource, ResourceGroup
from streams.kinds.kueue.cluster_queue import ClusterQueue
from streams.kinds.kueue.resource_flavor import ResourceFlavor
from streams.kinds.pod_rules import Rules
from streams.selectors import Labels, describe
from streams.verdicts import NO_FIT


class Demand(NamedTuple):
    """What all pods of a pod set ask for."""

    pod_set: str
    rules: Rules
    requests: Mapping[str, int]


class FlavorAssignment:
    """One attempt for one Workload. `set_aside` is what others may claim first, by resource."""

    def __init__(
        self, queue: ClusterQueue, flavors: Mapping[str, ResourceFlavor], quotas: Quotas, set_aside: Mapping[str, int]
    ) -> None:
        self._queue, self._flavors, self._quotas, self._set_aside = queue, flavors, quotas, set_aside
        self._taken: Counter[FlavorResource] = Counter()
        self._had_choice = False
        self._borrows = False

    def attempt(self, demands: Iterable[Demand]) -> AdmissionVerdict:
        covered = {resource for group in self._queue.groups for resource in group.resources}
        for demand in demands:
            if lacking := sorted(name for name, amount in demand.requests.items() if amount and name not in covered):
                return blocked(f"it requests {lacking[0]}, of which ClusterQueue {self._queue.key} has no quota")
            for group in self._queue.groups:
                if failure := self._assign(demand, group):
                    return failure
        if self._borrows and self._queue.prefers_preemption:
            return unknown(f"it would borrow, and ClusterQueue {self._queue.key} prefers preemption to that")
        return ADMISSIBLE

    def _assign(self, demand: Demand, group: ResourceGroup) -> AdmissionVerdict | None:
        requests = {name: demand.requests[name] for name in group.resources if name in demand.requests}
        if not requests:
            return None
        misfits = {name: self._misfit(demand.rules, requests, name, self._taken) for name in group.flavors}
        fitting = [name for name, misfit in misfits.items() if misfit is None]
        if not fitting:
            fits_alone = any(self._misfit(demand.rules, requests, name, Counter()) is None for name in group.flavors)
            if fits_alone and self._had_choice:
                return unknown("whether all its pod sets fit depends on the flavors that Kueue tries for each")
            return AdmissionVerdict(NO_FIT, pod_set=demand.pod_set, misfits=tuple(filter(None, misfits.values())))
        own = [name for name in fitting if not self._would_borrow(requests, name)]
        chosen = own[0] if own and self._queue.avoids_borrowing else fitting[0]
        if self._flavors[chosen].has_topology:
            return unknown(f"flavor {chosen} has a topology")
        if self._had_choice and self._borrows and self._queue.avoids_borrowing:
            return unknown("its pod sets borrow, and Kueue may choose the flavors by how far up the cohorts they do")
        self._had_choice |= len(fitting) > 1
        self._borrows |= chosen not in own
        self._taken.update({(chosen, resource): amount for resource, amount in requests.items()})
        return None

    def _would_borrow(self, requests: Mapping[str, int], flavor: str) -> bool:
        return any(
            self._taken[flavor, resource] + amount > self._quotas.unused_nominal(self._queue.key, (flavor, resource))
            for resource, amount in requests.items()
        )

    def _misfit(
        self, rules: Rules, requests: Mapping[str, int], name: str, taken: Counter[FlavorResource]
    ) -> FlavorMisfit | None:
        flavor, queue = self._flavors[name], self._queue.key
        tolerations = (*rules.tolerations, *flavor.tolerations)
        taints = tuple(taint for taint in flavor.taints if not any(each.tolerates(taint) for each in tolerations))
        shortages = []
        for resource, amount in requests.items():
            what = name, resource
            available = max(0, self._quotas.available(queue, what) - self._set_aside.get(resource, 0))
            if taken[what] + amount > available:
                shortages.append(
                    Shortage(resource, taken[what] + amount, available, self._quotas.capacity(queue, what))
                )
        misfit = FlavorMisfit(name, taints, _unmatched(rules, flavor.node_labels), tuple(shortages))
        return None if misfit == FlavorMisfit(name) else misfit


def _unmatched(rules: Rules, labels: Labels) -> str:
    """Only the keys that the flavor has count, so a term with none of them matches."""
    terms = (rules.node_affinity.terms if rules.node_affinity else None) or ()
    selector, *alternatives = (
        tuple(each for each in requirements if each.key in labels and not each.matches(labels))
        for requirements in (rules.node_selector, *(term.match_expressions or () for term in terms))
    )
    unmet = selector or min(alternatives, key=len, default=())
    return describe(unmet) if unmet else ""
