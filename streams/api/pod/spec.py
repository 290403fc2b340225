"""Where a pod asks to run: selectors, tolerations, affinity and spread."""

import re
from typing import Final

import msgspec
from msgspec import Struct

from streams.api.node import Taint
from streams.api.pod.fields import PREFERRED, REQUIRED
from streams.api.pod.unknown_fields import FEATURE_OF_VALUE
from streams.api.shared import Shared
from streams.selectors import (
    Labels,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Selector,
    from_labels,
    matches,
    to_selector,
)

_HARD_AND_SOFT: Final = {"required": REQUIRED, "preferred": PREFERRED}
_TOLERATION_OPERATORS: Final = ("", "Equal", "Exists", "Gt", "Lt")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(1 << 63) <= int(text) < 1 << 63 else None


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    @property
    def compares(self) -> bool:
        return self.operator in ("Gt", "Lt")

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        if self.compares:
            mine, theirs = _int64(self.value), _int64(taint.value)
            return (
                mine is not None and theirs is not None and (theirs > mine if self.operator == "Gt" else theirs < mine)
            )
        return self.operator == "Exists" or (self.operator in ("Equal", "") and self.value == taint.value)


class PodTerm(Struct, frozen=True, cache_hash=True):
    """A set of pods, and the node label that says what counts as near them."""

    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None
    topology_key: str = ""

    def matches(self, namespace: str, namespace_labels: Labels, labels: Labels) -> bool:
        in_scope = namespace in self.namespaces or matches(self.namespace_selector, namespace_labels)
        return in_scope and matches(self.selector, labels)


class Spread(Struct, frozen=True, cache_hash=True):
    """A topology spread constraint."""

    selector: Selector | None
    topology_key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool
    match_label_keys: tuple[str, ...]


class NodePreference(Struct, frozen=True, rename={"term": "preference"}):
    weight: int = 0
    term: NodeSelectorTerm = NodeSelectorTerm()


class LabelKeyUse(Struct, frozen=True):
    place: str  # "podAffinity", "podAntiAffinity" or "topologySpreadConstraints"
    field: str  # "matchLabelKeys" or "mismatchLabelKeys"
    key: str
    merged: tuple[str, ...] = ()  # the values that the selector holds for the key

    @property
    def path(self) -> str:
        return f"{self.place}.{self.field}"


class _Term(Struct, rename="camel"):
    label_selector: LabelSelector | None = None
    topology_key: str = ""
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None


class _AffinityTerm(_Term, rename="camel"):
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None


class _SpreadTerm(_Term, rename="camel"):
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class _Weighted(Struct, rename="camel"):
    pod_affinity_term: _AffinityTerm
    weight: int = 0


class _PodAffinity(Struct, rename=_HARD_AND_SOFT):
    required: list[_AffinityTerm] | None = None
    preferred: list[_Weighted] | None = None


class _NodeAffinity(Struct, rename=_HARD_AND_SOFT):
    required: NodeSelector | None = None
    preferred: tuple[NodePreference, ...] | None = None


class _Affinity(Struct, rename="camel"):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class Placement(Struct, rename="camel"):
    """The part of a pod's spec, or of a template's, that can hold label keys."""

    affinity: _Affinity | None = None
    topology_spread_constraints: list[_SpreadTerm] | None = None

    def label_key_uses(self) -> tuple[LabelKeyUse, ...]:
        affinity = self.affinity or _Affinity()
        terms: list[tuple[str, _Term]] = []
        for place, spec in (("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity)):
            if spec:
                terms += [(place, term) for term in spec.required or ()]
                terms += [(place, weighted.pod_affinity_term) for weighted in spec.preferred or ()]
        terms += [("topologySpreadConstraints", term) for term in self.topology_spread_constraints or ()]
        return tuple(
            LabelKeyUse(place, name, key, _merged_values(term, key, operator))
            for place, term in terms
            for name, keys, operator in (
                ("matchLabelKeys", term.match_label_keys, "In"),
                ("mismatchLabelKeys", term.mismatch_label_keys, "NotIn"),
            )
            for key in keys or ()
        )


def _merged_values(term: _Term, key: str, operator: str) -> tuple[str, ...]:
    expressions = term.label_selector.match_expressions if term.label_selector else None
    return tuple(
        v
        for expression in expressions or ()
        if (expression.key, expression.operator) == (key, operator)
        for v in expression.values or ()
    )


class _Named(Struct):
    name: str = ""


class _WrittenSpec(Placement, rename="camel"):
    namespace: str = ""
    scheduler_name: str | None = None
    priority: int | None = None
    preemption_policy: str | None = None
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    scheduling_gates: list[_Named] | None = None
    host_network: bool | None = None
    host_users: bool | None = None
    restart_actions: tuple[str, ...] = ()  # of its containers' restart rules
    unknown_fields: tuple[str, ...] = ()


_decode_written = msgspec.json.Decoder(_WrittenSpec).decode


def _node_features(spec: _WrittenSpec) -> tuple[str, ...]:
    needs = {
        "RestartAllContainersOnContainerExits": "RestartAllContainers" in spec.restart_actions,
        "UserNamespacesHostNetworkSupport": spec.host_network and spec.host_users is False,
        **{FEATURE_OF_VALUE[path]: True for path in spec.unknown_fields if path in FEATURE_OF_VALUE},
    }
    return tuple(feature for feature, is_needed in needs.items() if is_needed)


def _pod_term(term: _AffinityTerm, namespace: str) -> PodTerm:
    return PodTerm(
        to_selector(term.label_selector),
        term.namespaces or (() if term.namespace_selector is not None else (namespace,)),
        to_selector(term.namespace_selector),
        term.topology_key,
    )


def _required_terms(spec: _PodAffinity | None, namespace: str) -> tuple[PodTerm, ...]:
    return tuple([_pod_term(term, namespace) for term in spec.required]) if spec and spec.required else ()


def _preferred_terms(affinity: _Affinity, namespace: str) -> tuple[tuple[PodTerm, int], ...]:
    """Return the preferred terms, each with its weight, which is negative for anti-affinity."""
    return tuple(
        (_pod_term(preference.pod_affinity_term, namespace), sign * preference.weight)
        for spec, sign in ((affinity.pod_affinity, 1), (affinity.pod_anti_affinity, -1))
        for preference in (spec.preferred if spec else None) or ()
    )


def _spread(terms: list[_SpreadTerm] | None, when_unsatisfiable: str) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            to_selector(term.label_selector),
            term.topology_key,
            term.max_skew,
            term.min_domains or 1,
            term.node_affinity_policy != "Ignore",
            term.node_taints_policy == "Honor",
            term.match_label_keys or (),
        )
        for term in terms or ()
        if term.when_unsatisfiable == when_unsatisfiable
    )


class PodSpec(Shared):
    __slots__ = (
        "affinity",
        "anti_affinity",
        "gates",
        "label_key_uses",
        "may_preempt",
        "node_affinity",
        "node_features",
        "node_selector",
        "preferred_nodes",
        "preferred_pods",
        "priority",
        "scheduler",
        "soft_spread",
        "spread",
        "tolerations",
        "unmodelled",
    )

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        spec = _decode_written(source)
        affinity = spec.affinity or _Affinity()
        self.scheduler = spec.scheduler_name or "default-scheduler"
        self.priority = spec.priority or 0
        self.node_selector = from_labels(spec.node_selector)
        self.node_affinity = affinity.node_affinity.required if affinity.node_affinity else None
        self.tolerations = spec.tolerations or ()
        self.preferred_nodes = (affinity.node_affinity.preferred if affinity.node_affinity else None) or ()
        self.may_preempt = spec.preemption_policy != "Never"
        self.gates = tuple([gate.name for gate in spec.scheduling_gates]) if spec.scheduling_gates else ()
        self.node_features = _node_features(spec)
        # Most have none of the rest, and a large snapshot has thousands of rules to restore.
        has_terms, constraints = affinity.pod_affinity or affinity.pod_anti_affinity, spec.topology_spread_constraints
        self.affinity = _required_terms(affinity.pod_affinity, spec.namespace)
        self.anti_affinity = _required_terms(affinity.pod_anti_affinity, spec.namespace)
        self.preferred_pods = _preferred_terms(affinity, spec.namespace) if has_terms else ()
        self.spread = _spread(constraints, "DoNotSchedule") if constraints else ()
        self.soft_spread = _spread(constraints, "ScheduleAnyway") if constraints else ()
        self.label_key_uses = spec.label_key_uses() if has_terms or constraints else ()
        operators = [
            toleration.operator for toleration in self.tolerations if toleration.operator not in _TOLERATION_OPERATORS
        ]
        if self.node_affinity:
            operators += [
                requirement.operator for requirement in self.node_affinity.requirements() if not requirement.is_known
            ]
        # Any of these might decide where the pod can run.
        unknown = [f"the field {path}" for path in spec.unknown_fields if path not in FEATURE_OF_VALUE]
        self.unmodelled = (*unknown, *[f"the operator {operator}" for operator in operators])

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)

    @property
    def has_topology_rules(self) -> bool:
        """Whether it has a required spread constraint, pod affinity or anti-affinity."""
        return bool(self.spread or self.affinity or self.anti_affinity)

    def node_label_keys(self) -> set[str]:
        required = self.node_affinity.requirements() if self.node_affinity else ()
        return {requirement.key for requirement in (*self.node_selector, *required)}
