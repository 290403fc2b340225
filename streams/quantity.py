"""Kubernetes quantities, exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_QUANTITY = re.compile(r"([+-]?(?:\d{1,64}\.?\d{0,64}|\.\d{1,64}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]?))")
_COUNTED_IN_BYTES = ("memory", "ephemeral-storage", "storage", "hugepages-")

# YAML leaves a quantity such as 2 or 0.5 a number.
Quantity = str | int | float


@lru_cache(maxsize=65536)
def parse_quantity(quantity: Quantity) -> Fraction:
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity")
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        return Fraction(number) * (1 << _BINARY[suffix])
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def to_amount(resource: str, value: Fraction) -> int:
    """Return a quantity as the scheduler counts it: cpu in thousandths and all else in whole units, rounding up."""
    return math.ceil(value * 1000 if resource == "cpu" else value)


@lru_cache(maxsize=4096)
def parse_amount(resource: str, quantity: Quantity) -> int:
    return to_amount(resource, parse_quantity(quantity))


@lru_cache(maxsize=4096)
def format_amount(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if amount and resource.startswith(_COUNTED_IN_BYTES):
        for suffix, bits in reversed(_BINARY.items()):
            if amount % (1 << bits) == 0:
                return f"{amount >> bits}{suffix}"
        for suffix in "TGMk":
            if amount % 10 ** _DECIMAL[suffix] == 0:
                return f"{amount // 10 ** _DECIMAL[suffix]}{suffix}"
    return str(amount)
