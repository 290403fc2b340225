"""Kubernetes' additions to CEL: quantities, semantic versions and sets.

The CEL library has no room for new types. So a quantity or a version is a map with one key, whose value is written in
one fixed way, which makes `==` work on them.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Final, NamedTuple

from streams.quantity import Quantity, parse_quantity

Boxed = dict[str, str]

_NUMBER = r"(0|[1-9]\d{0,18})"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?", re.ASCII)
_LOOSE_SEMVER = re.compile(r"v?(\d{1,19})(?:\.(\d{1,19})(?:\.(\d{1,19})([-+].*)?)?)?", re.ASCII)


def quantity(written: Quantity) -> Boxed:
    return {"quantity": str(parse_quantity(written))}


def semver(text: str, normalize: bool = False) -> Boxed:
    if normalize and (loose := _LOOSE_SEMVER.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return {"semver": text.partition("+")[0]}  # what follows a plus sign never counts


def _amount(value: Boxed | int) -> Fraction:
    if not isinstance(value, int) and "quantity" not in value:
        raise ValueError("a quantity is needed")
    return Fraction(value if isinstance(value, int) else value["quantity"])


def _precedence(value: Boxed) -> tuple[Any, ...]:
    match = _SEMVER.fullmatch(value.get("semver", ""))
    if match is None:
        raise ValueError("a version is needed")
    labels = [(0, int(label)) if label.isdigit() else (1, label) for label in (match[4] or "").split(".")]
    return int(match[1]), int(match[2]), int(match[3]), match[4] is None, labels


def _compare(left: Boxed, right: Boxed) -> int:
    rank: Callable[[Boxed], Any] = _amount if "quantity" in left else _precedence
    return int(rank(left) > rank(right)) - int(rank(left) < rank(right))


def _is_integer(value: Boxed) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) < 2**63


def _as_integer(value: Boxed) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is no integer")
    return int(_amount(value))


def _add(left: Boxed, right: Boxed | int) -> Boxed:
    return {"quantity": str(_amount(left) + _amount(right))}


def _subtract(left: Boxed, right: Boxed | int) -> Boxed:
    return {"quantity": str(_amount(left) - _amount(right))}


def _succeeds(parse: Callable[..., Boxed]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


def _contains(whole: list[Any], part: list[Any]) -> bool:
    return all(item in whole for item in part)


class Overload(NamedTuple):
    name: str  # a method's begins with a dot
    parameters: str
    result: str
    run: Callable[..., Any]


OVERLOADS: Final = (
    Overload("quantity", "string", "boxed", quantity),
    Overload("isQuantity", "string", "bool", _succeeds(quantity)),
    Overload("semver", "string", "boxed", semver),
    Overload("semver", "string bool", "boxed", semver),
    Overload("isSemver", "string", "bool", _succeeds(semver)),
    Overload("isSemver", "string bool", "bool", _succeeds(semver)),
    Overload(".compareTo", "boxed boxed", "int", _compare),
    Overload(".isGreaterThan", "boxed boxed", "bool", lambda left, right: _compare(left, right) > 0),
    Overload(".isLessThan", "boxed boxed", "bool", lambda left, right: _compare(left, right) < 0),
    Overload(".add", "boxed boxed", "boxed", _add),
    Overload(".add", "boxed int", "boxed", _add),
    Overload(".sub", "boxed boxed", "boxed", _subtract),
    Overload(".sub", "boxed int", "boxed", _subtract),
    Overload("sign", "boxed", "int", lambda value: _compare(value, quantity(0))),
    Overload(".sign", "boxed", "int", lambda value: _compare(value, quantity(0))),
    Overload(".isInteger", "boxed", "bool", _is_integer),
    Overload(".asInteger", "boxed", "int", _as_integer),
    Overload(".asApproximateFloat", "boxed", "double", lambda value: float(_amount(value))),
    Overload(".major", "boxed", "int", lambda value: _precedence(value)[0]),
    Overload(".minor", "boxed", "int", lambda value: _precedence(value)[1]),
    Overload(".patch", "boxed", "int", lambda value: _precedence(value)[2]),
    Overload("sets.contains", "list list", "bool", _contains),
    Overload("sets.equivalent", "list list", "bool", lambda a, b: _contains(a, b) and _contains(b, a)),
    Overload("sets.intersects", "list list", "bool", lambda a, b: any(item in b for item in a)),
)
