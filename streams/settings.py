"""What the fold depends on besides the cluster's objects. It arrives as CONFIG events, so a replay sees it too."""

from collections.abc import Container
from typing import Literal

import msgspec

DEFAULT_GRACE_SECONDS = 20.0
DEFAULT_LEASE = "kube-system/kube-scheduler"


Curve = tuple[tuple[int, int], ...]  # points of a utilization in percent and a score from 0 to 10
Strategy = Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]


class Scoring(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    weights: tuple[tuple[str, int], ...] = ()  # of plugins whose weight is not the default; 0 for a disabled one
    unknown_plugins: tuple[str, ...] = ()
    percentage_of_nodes: int = 0  # 0 lets the size of the cluster decide
    strategy: Strategy = "LeastAllocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))  # with their weights
    resource_curve: Curve = ()
    balanced_resources: tuple[str, ...] = ("cpu", "memory")
    volume_curve: Curve = ((0, 10), (100, 0))
    hard_pod_affinity_weight: int = 1
    ignores_preferences_of_placed_pods: bool = False
    has_system_spread: bool = True
    added_rules: str = ""  # its preferred node affinity and default spread constraints, as a pod's spec in JSON


class Preemption(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    enabled: bool = True
    unknown_plugins: tuple[str, ...] = ()  # others that run when a pod fits nowhere
    min_candidates: int = 100
    min_candidates_percentage: int = 10


class Profile(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True):
    scheduler_name: str
    disabled_filters: tuple[str, ...] = ()
    unknown_filters: tuple[str, ...] = ()  # enabled plugins that may reject a pod and are not modelled
    added_affinity: str = ""  # a NodeSelector, as JSON
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring: Scoring = Scoring()
    preemption: Preemption = Preemption()


class Extender(msgspec.Struct, frozen=True, omit_defaults=True):
    """An extender's URL and certificates may be secret, and are not kept."""

    filters: bool = False
    managed_resources: tuple[str, ...] = ()  # none means that it is called for every pod
    ignored_resources: tuple[str, ...] = ()
    scores: bool = False
    preempts: bool = False

    def is_called_for(self, resources: Container[str]) -> bool:
        return not self.managed_resources or any(name in resources for name in self.managed_resources)


class SchedulerConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    profiles: tuple[Profile, ...] = ()
    extenders: tuple[Extender, ...] = ()
    max_backoff_seconds: float = 10.0
    lease: str = DEFAULT_LEASE


class Config(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field that is None leaves the earlier value in force."""

    kubernetes_version: str | None = None  # from the user; it wins over the server's, which wins over the kubelets'
    server_version: str | None = None
    grace_seconds: float | None = None
    scheduler_names: tuple[str, ...] | None = None
    scheduler: SchedulerConfig | None = None
    emulated_version: str | None = None  # the older release that the server emulates; empty if there is none
    feature_gates: dict[str, bool] | None = None  # the scheduler's

    def updated(self, change: "Config") -> "Config":
        given = {name: value for name, value in msgspec.structs.asdict(change).items() if value is not None}
        return msgspec.structs.replace(self, **given)
