"""How much quota is left to a ClusterQueue, with what it may borrow through its tree of cohorts."""

from collections import defaultdict
from typing import NamedTuple

from streams.cache.cluster import ClusterState
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE, ClusterQueue
from streams.kueue.api.cohort import COHORT, Cohort
from streams.kueue.api.common import FlavorResource, Quota

Member = tuple[str, str]  # of a tree: a kind and a name, since a queue and a cohort may have one name


class _Balance(NamedTuple):
    """The quota and usage of one flavor's resource in one queue or cohort."""

    quota: int  # its own, and what its children lend it
    used: int  # by its workloads, or by its children beyond what they keep
    kept: int  # the part of `quota` that it does not lend
    borrowing_limit: int | None


class Quotas:
    """The quota that each queue and cohort has left, in one state of the cluster.

    With `as_reported`, a queue uses at least what its status says, which covers unseen Workloads.
    """

    def __init__(self, cluster: ClusterState, *, as_reported: bool = False) -> None:
        self._usage = cluster.kueue.usage
        self._as_reported = as_reported
        self._members: dict[Member, ClusterQueue | Cohort] = {
            **{(COHORT.name, name): cohort for name, cohort in cluster.table(COHORT).items()},
            **{(CLUSTER_QUEUE.name, name): queue for name, queue in cluster.table(CLUSTER_QUEUE).items()},
        }
        self._children: dict[Member, list[Member]] = defaultdict(list)
        for member in sorted(self._members):
            if parent := self._parent(member):
                self._children[parent].append(member)
        self._balances: dict[tuple[Member, FlavorResource], _Balance] = {}

    def root(self, queue: str) -> Member | None:
        """Return the top cohort above a queue, or None if the cohorts form a cycle.

        Nothing else may be asked of such a queue.
        """
        path = [(CLUSTER_QUEUE.name, queue)]
        while parent := self._parent(path[-1]):
            if parent in path:
                return None
            path.append(parent)
        return path[-1]

    def queues_around(self, queue: str) -> list[str]:
        """Return the queues of its cohort tree, itself included."""
        members = [self.root(queue) or (CLUSTER_QUEUE.name, queue)]
        for member in members:
            members += self._children.get(member, ())
        return [name for kind, name in members if kind == CLUSTER_QUEUE.name]

    def available(self, queue: str, what: FlavorResource) -> int:
        return max(0, self._available((CLUSTER_QUEUE.name, queue), what, is_idle=False))

    def capacity(self, queue: str, what: FlavorResource) -> int:
        return self._available((CLUSTER_QUEUE.name, queue), what, is_idle=True)

    def unused_nominal(self, queue: str, what: FlavorResource) -> int:
        """Return the nominal quota that is left. To take more is to borrow."""
        balance = self._balance((CLUSTER_QUEUE.name, queue), what)
        return balance.quota - balance.used

    def _parent(self, member: Member) -> Member | None:
        record = self._members.get(member)
        return (COHORT.name, record.parent) if record and record.parent else None

    def _available(self, member: Member, what: FlavorResource, *, is_idle: bool) -> int:
        balance, parent = self._balance(member, what), self._parent(member)
        used = 0 if is_idle else balance.used
        if parent is None:
            return balance.quota - used
        within_reach = max(0, balance.kept - used) + self._available(parent, what, is_idle=is_idle)
        if balance.borrowing_limit is None:
            return within_reach
        return min(within_reach, balance.quota + balance.borrowing_limit - used)

    def _balance(self, member: Member, what: FlavorResource) -> _Balance:
        if (member, what) not in self._balances:
            record = self._members.get(member)
            quotas = record.quotas if record else ()
            own = next((quota for quota in quotas if (quota.flavor, quota.resource) == what), Quota(*what, 0))
            quota, used = own.nominal, self._used_by(record, what) if isinstance(record, ClusterQueue) else 0
            for child in (self._balance(child, what) for child in self._children.get(member, ())):
                quota += child.quota - child.kept
                used += max(0, child.used - child.kept)
            kept = 0 if own.lending_limit is None else max(0, quota - own.lending_limit)
            self._balances[member, what] = _Balance(quota, used, kept, own.borrowing_limit)
        return self._balances[member, what]

    def _used_by(self, queue: ClusterQueue, what: FlavorResource) -> int:
        seen = self._usage[queue.key][what] if queue.key in self._usage else 0
        reported = (amount for *its, amount in queue.reported_usage if self._as_reported and tuple(its) == what)
        return max(seen, next(reported, 0))
