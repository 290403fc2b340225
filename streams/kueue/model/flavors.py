"""Gives each pod set a flavor for each of the queue's resource groups."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from streams.api.node import Taint
from streams.api.pod.spec import PodSpec
from streams.kueue.api.cluster_queue import ClusterQueue
from streams.kueue.api.common import FlavorResource, ResourceGroup
from streams.kueue.api.resource_flavor import ResourceFlavor
from streams.kueue.model.quotas import Quotas
from streams.kueue.model.verdict import ADMISSIBLE, AdmissionVerdict, FlavorMisfit, Shortage, unknown
from streams.selectors import describe
from streams.verdicts import NO_FIT


class Demand(NamedTuple):
    """What all pods of a pod set ask for."""

    pod_set: str
    spec: PodSpec
    requests: Mapping[str, int]


class FlavorAssignment:
    """One attempt for one Workload.

    `label_keys` has the flavors to try, each with the keys on which a selector is matched. `set_aside` is what others
    may claim first, by resource.
    """

    def __init__(
        self,
        queue: ClusterQueue,
        flavors: Mapping[str, ResourceFlavor],
        label_keys: Mapping[str, Collection[str]],
        quotas: Quotas,
        set_aside: Mapping[str, int],
    ) -> None:
        self._queue, self._flavors, self._quotas, self._set_aside = queue, flavors, quotas, set_aside
        self._label_keys = label_keys
        self._taken: Counter[FlavorResource] = Counter()
        self._had_choice = False
        self._borrows = False

    def attempt(self, demands: Iterable[Demand]) -> AdmissionVerdict:
        for demand in demands:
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
        names = [name for name in group.flavors if name in self._label_keys]
        misfits = {name: self._misfit(demand.spec, requests, name, self._taken) for name in names}
        fitting = [name for name, misfit in misfits.items() if misfit is None]
        if not fitting:
            fits_alone = any(self._misfit(demand.spec, requests, name, Counter()) is None for name in names)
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
        self, spec: PodSpec, requests: Mapping[str, int], name: str, taken: Counter[FlavorResource]
    ) -> FlavorMisfit | None:
        flavor, queue = self._flavors[name], self._queue.key
        shortages = []
        for resource, amount in requests.items():
            what = name, resource
            available = max(0, self._quotas.available(queue, what) - self._set_aside.get(resource, 0))
            if taken[what] + amount > available:
                shortages.append(
                    Shortage(resource, taken[what] + amount, available, self._quotas.capacity(queue, what))
                )
        unmatched = unmatched_labels(spec, flavor, self._label_keys[name])
        misfit = FlavorMisfit(name, untolerated_taints(spec, flavor), unmatched, tuple(shortages))
        return None if misfit == FlavorMisfit(name) else misfit


def untolerated_taints(spec: PodSpec, flavor: ResourceFlavor) -> tuple[Taint, ...]:
    """Return the flavor's taints that neither the template nor the flavor itself tolerates."""
    tolerations = (*spec.tolerations, *flavor.tolerations)
    return tuple(taint for taint in flavor.taints if not any(toleration.tolerates(taint) for toleration in tolerations))


def unmatched_labels(spec: PodSpec, flavor: ResourceFlavor, keys: Collection[str]) -> str:
    """Return what the template asks of the flavor's labels in vain. A term with none of the `keys` matches."""
    terms = (spec.node_affinity.terms if spec.node_affinity else None) or ()
    selector, *alternatives = (
        tuple(
            requirement
            for requirement in requirements
            if requirement.key in keys and not requirement.matches(flavor.node_labels)
        )
        for requirements in (spec.node_selector, *(term.match_expressions or () for term in terms))
    )
    unmet = selector or min(alternatives, key=len, default=())
    return describe(unmet) if unmet else ""
