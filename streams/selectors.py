"""Label selectors and node selectors."""

import re
from collections.abc import Mapping

from msgspec import Struct

Labels = Mapping[str, str]

_KNOWN_OPERATORS = frozenset({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"})
_KEY = r"[\w./-]+"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Struct, frozen=True, gc=False):
    key: str
    operator: str = "In"
    values: tuple[str, ...] | None = None

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        operator = self.operator
        values = self.values or ()
        if operator == "In":
            return value in values
        if operator == "NotIn":
            return value not in values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        if value is None or len(values) != 1 or not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(values[0])):
            return False
        return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])

    @property
    def is_known(self) -> bool:
        return self.operator in _KNOWN_OPERATORS

    def __str__(self) -> str:
        values = self.values or ()
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(values) == 1:
            sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, f" {self.operator} ")
            return f"{self.key}{sign}{values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(values)})"


# All must hold, so the empty selector matches everything. Where a selector may be None, None matches nothing.
Selector = tuple[Requirement, ...]


def matches(selector: Selector | None, labels: Labels) -> bool:
    if selector is None:
        return False
    for requirement in selector:  # noqa: SIM110 (the hottest loop, and all() takes twice as long)
        if not requirement.matches(labels):
            return False
    return True


def describe(selector: Selector | None) -> str:
    return "nothing" if selector is None else ",".join(map(str, selector)) or "anything"


def parse_selector(text: str) -> Selector:
    """Parse a selector as `kubectl -l` takes it, such as "zone in (a,b),!spot", or raise ValueError."""
    return tuple(map(_parse_requirement, re.split(r",(?![^(]*\))", text)))


def _parse_requirement(text: str) -> Requirement:
    text = text.strip()
    if match := re.fullmatch(rf"(!?)\s*({_KEY})", text):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := re.fullmatch(rf"({_KEY})\s*(==?|!=|>|<)\s*([\w.-]*)", text):
        return Requirement(match[1], {"!=": "NotIn", ">": "Gt", "<": "Lt"}.get(match[2], "In"), (match[3],))
    if match := re.fullmatch(rf"({_KEY})\s+(in|notin)\s*\(([\w.,\s-]*)\)", text):
        values = tuple(value.strip() for value in match[3].split(","))
        return Requirement(match[1], "In" if match[2] == "in" else "NotIn", values)
    raise ValueError(f"{text!r} is no requirement")


def from_labels(labels: Labels | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


class LabelSelector(Struct, rename="camel"):
    """A label selector as the API writes it."""

    match_labels: dict[str, str] | None = None
    match_expressions: Selector | None = None


def to_selector(written: LabelSelector | None) -> Selector | None:
    return None if written is None else from_labels(written.match_labels) + (written.match_expressions or ())


class NodeSelectorTerm(Struct, frozen=True, rename="camel"):
    match_expressions: Selector | None = None
    match_fields: Selector | None = None

    def unmet(self, name: str | None, labels: Labels) -> list[Requirement]:
        """Return what the node does not meet.

        With no name the fields are not checked, which is how a volume's node affinity is read.
        """
        unmet = [requirement for requirement in self.match_expressions or () if not requirement.matches(labels)]
        if self.match_fields and name is not None:
            unmet += [field for field in self.match_fields if not field.matches({"metadata.name": name})]
        return unmet

    @property
    def is_empty(self) -> bool:
        return not (self.match_expressions or self.match_fields)


class NodeSelector(Struct, frozen=True, rename={"terms": "nodeSelectorTerms"}):
    """A node selector. Any one term is enough, and an empty term matches nothing."""

    terms: tuple[NodeSelectorTerm, ...] | None = None

    def matches(self, name: str | None, labels: Labels) -> bool:
        return any(not term.is_empty and not term.unmet(name, labels) for term in self.terms or ())

    def nearest_unmet(self, name: str | None, labels: Labels) -> str:
        unmet = [term.unmet(name, labels) for term in self.terms or () if not term.is_empty]
        unmet.sort(key=len)
        return describe(tuple(unmet[0])) if unmet else "an empty term"

    def requirements(self) -> list[Requirement]:
        return [requirement for term in self.terms or () for requirement in term.match_expressions or ()]

    def named_nodes(self) -> frozenset[str] | None:
        """Return the only nodes that can match, where every term names them, as a DaemonSet's pod does."""
        names: set[str] = set()
        for term in self.terms or ():
            named = [field.values or () for field in term.match_fields or () if field.operator == "In"]
            if not named:
                return None
            names.update(named[0])
        return frozenset(names)
