"""How much of a device's capacity a request takes."""

from fractions import Fraction
from functools import lru_cache
from math import ceil

from streams.api.devices.resource_claim import DeviceRequest
from streams.api.devices.resource_slice import Device, DeviceCapacity, ValidRange
from streams.quantity import Quantity, parse_quantity

Amounts = dict[str, Fraction]


@lru_cache(maxsize=16384)
def share_of(device: Device, request: DeviceRequest, has_fractional_steps: bool) -> Amounts | None:
    """Return what a request takes of a device, or None if even all of it is too little.

    The result must not be changed.
    """
    asked = dict(request.capacity)
    if not asked.keys() <= device.capacity.keys():
        return None
    share = {}
    for name, capacity in device.capacity.items():
        amount = _rounded(asked.get(name), capacity, has_fractional_steps)
        if amount is None or amount > parse_quantity(capacity.value):
            return None
        share[name] = amount
    return share


def _rounded(asked: Quantity | None, capacity: DeviceCapacity, has_fractional_steps: bool) -> Fraction | None:
    policy = capacity.request_policy
    if asked is None:
        return parse_quantity(capacity.value if policy is None or policy.default is None else policy.default)
    amount = parse_quantity(asked)
    if policy and policy.valid_range:
        return _within(amount, policy.valid_range, has_fractional_steps)
    if policy and policy.valid_values:
        return next((valid for valid in map(parse_quantity, policy.valid_values) if amount <= valid), None)
    return amount


def _within(amount: Fraction, valid: ValidRange, has_fractional_steps: bool) -> Fraction | None:
    least, step = parse_quantity(valid.min), parse_quantity(valid.step or 0)
    if amount < least:
        amount = least
    elif step > 0:
        if not has_fractional_steps:
            amount, least, step = (Fraction(ceil(quantity)) for quantity in (amount, least, step))
        amount = least + step * ceil((amount - least) / step)
    return None if valid.max is not None and amount > parse_quantity(valid.max) else amount
