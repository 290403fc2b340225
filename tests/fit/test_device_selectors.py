import json

import pytest

from streams.api.devices.resource_slice import SliceSpec
from streams.plugins.dynamic_resources import cel
from streams.plugins.dynamic_resources.errors import AttemptFails, Undecided
from tests.support.devices import GPU, MEMORY, device, devices_on

WRITTEN = device(
    fields={"capacity": {"memory": {"value": "40Gi"}}},
    model="a100",
    cores=108,
    linked=True,
    firmware={"version": "1.10.0-rc.2+build"},
    **{"example.com/numa": 1},
)
(DEVICE,) = SliceSpec.of(json.dumps(devices_on("a", WRITTEN)["spec"]).encode()).devices


@pytest.mark.parametrize(
    "expression",
    [
        'device.driver == "gpu.example.com" && !device.allowMultipleAllocations',
        f'{GPU}.model.startsWith("a") && {GPU}.cores > 100 && {GPU}.linked',
        f'cel.bind(gpu, {GPU}, gpu.?tier.orValue("none") == "none")',
        'device.attributes["example.com"].numa == 1',
        '!has(device.attributes["other.com"].numa) && !("other.com" in device.attributes)',
        '"device.attributes[" == "device." + "attributes["',
        f'{MEMORY} == quantity("40960Mi") && {MEMORY}.compareTo(quantity("40G")) == 1',
        f'{MEMORY}.sub(quantity("39Gi")).add(1).asInteger() == 1073741825',
        '!quantity("500m").isInteger() && quantity("500m").asApproximateFloat() == 0.5 && !isQuantity("much")',
        f'{GPU}.firmware.isGreaterThan(semver("1.9.0")) && {GPU}.firmware.isLessThan(semver("1.10.0"))',
        f'{GPU}.firmware.isLessThan(semver("1.10.0-rc.10")) && {GPU}.firmware == semver("1.10.0-rc.2")',
        'semver("v01.2", true).minor() == 2 && !isSemver("v1.2.0")',
        f'sets.contains(["a100", "h100"], [{GPU}.model])',
    ],
)
def test_a_selector_selects_and_its_negation_does_not(expression):
    assert cel.selects(expression, DEVICE)
    assert not cel.selects(f"!({expression})", DEVICE)


@pytest.mark.parametrize("expression", [f"{GPU}.tier == 1", f'{GPU}.model.isLessThan(semver("1.0.0"))', f"{GPU}.cores"])
def test_an_error_on_a_device_fails_the_attempt(expression):
    with pytest.raises(AttemptFails, match="fails on the device gpu-0"):
        cel.selects(expression, DEVICE)


HUNDRED = list(range(100))
DOUBLINGS = "".join(f"cel.bind(v{n + 1}, v{n} + v{n}, " for n in range(25))
UNDECIDED = {
    "a library that is not modelled": ('ip("10.0.0.1").isLoopback()', "is not modelled"),
    "no expression": ("", "is not modelled"),
    "too long": ("true || " * 2000 + "true", "too costly"),
    "too many iterations": (f"{HUNDRED}.all(a, {HUNDRED}.all(b, {HUNDRED}.all(c, true)))", "cannot be evaluated"),
    "a string that doubles": (f'cel.bind(v0, "xx", {DOUBLINGS}v25 == ""{")" * 26}', "too costly"),
    "a string that is replaced into itself": ('"xx"' + '.replace("x", "xxxxxxxx")' * 12 + ' == ""', "too costly"),
}


@pytest.mark.parametrize(("expression", "why"), UNDECIDED.values(), ids=UNDECIDED)
def test_past_its_bounds_a_selector_is_undecided(expression, why):
    with pytest.raises(Undecided, match=why) as raised:
        cel.selects(expression, DEVICE)
    assert not isinstance(raised.value, AttemptFails)


def test_without_the_library_a_selector_is_undecided(monkeypatch):
    monkeypatch.setattr(cel, "_environment", lambda: None)
    with pytest.raises(Undecided, match="cel-expr-python is not installed"):
        cel.selects('"never compiled before" != ""', DEVICE)
