"""PodDisruptionBudgets: how many of some pods may be evicted. A drain obeys them, and preemption tries to."""

from typing import Final

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import LABEL_SELECTOR, Keyed
from streams.api.kind import Kind
from streams.api.record import Record
from streams.selectors import LabelSelector, Selector, to_selector


class Budget(Record, frozen=True):
    selector: Selector | None = None  # an empty one covers the whole namespace
    min_available: int | str | None = None  # a number of pods, or a percentage such as "50%"
    max_unavailable: int | str | None = None
    always_allows_unhealthy: bool = False  # unhealthyPodEvictionPolicy is AlwaysAllow
    # What the disruption controller last worked out.
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    disrupted: tuple[str, ...] = ()  # the keys of pods whose eviction is already counted


class _Spec(Struct, rename="camel"):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class _Status(Struct, rename="camel"):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    disrupted_pods: dict[str, Raw] | None = None


class _Budget(Struct, rename="camel"):
    api_version: str = ""
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_decode = Decoder(_Budget).decode


def _read(key: str, uid: str, raw: Raw) -> Budget:
    budget = _decode(raw)
    spec, status, namespace = budget.spec, budget.status, key.partition("/")[0]
    selector = to_selector(spec.selector)
    if budget.api_version == "policy/v1beta1":  # there, an empty selector covers nothing
        selector = selector or None
    return Budget(
        key,
        uid,
        selector,
        spec.min_available,
        spec.max_unavailable,
        spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        status.disruptions_allowed,
        status.current_healthy,
        status.desired_healthy,
        status.expected_pods,
        tuple(f"{namespace}/{name}" for name in sorted(status.disrupted_pods or ())),
    )


POD_DISRUPTION_BUDGET: Final = Kind(
    name="PodDisruptionBudget",
    group="policy",
    plural="poddisruptionbudgets",
    namespaced=True,
    versions={"v1": (1, 21), "v1beta1": (1, 5)},
    record=Budget,
    read=_read,
    affects_fit=False,
    loss="the victims that `why` names take no account of disruption budgets",
    name_category="budget",
    fields={
        "spec": {"selector": LABEL_SELECTOR},
        "status": {
            **dict.fromkeys(("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"), int),
            "disruptedPods": Keyed("pod", "time"),
        },
    },
)
