"""Evaluates CEL selectors on devices. The library is loaded at the first selector, since most clusters have none."""

import re
from collections import Counter, defaultdict
from functools import cache, lru_cache
from math import prod
from typing import Any, Final, NamedTuple

from streams.api.devices.resource_slice import Attribute, Device, qualified
from streams.plugins.dynamic_resources import cel_functions
from streams.plugins.dynamic_resources.errors import AttemptFails, Undecided

_LONGEST: Final = 10 * 1024  # the API server's limit
_HIGHEST_COST: Final = 10**8
_MOST_ITERATIONS: Final = 10_000  # the library stops an evaluation there
_MOST_ATTRIBUTES: Final = 32

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_STRINGS_AND_COMMENTS = re.compile(rf"{_STRING}|//.*")
_DOMAIN_LOOKUP = re.compile(rf"{_STRING}|\bdevice\s*\.\s*(attributes|capacity)(?=\s*\[)")
_LOOP = re.compile(r"\.\s*(?:all|exists|exists_one|map|filter)\s*\(")
_VARIABLE = re.compile(r"\.\s*(?:bind|map|optMap|optFlatMap)\s*\(\s*(\w+)")
_GROWTH = re.compile(r"\.\s*(?:replace|join|format)\s*\(")


class _Program(NamedTuple):
    compiled: Any
    literals: tuple[str, ...]


def selects(expression: str, device: Device) -> bool:
    """Return whether a CEL expression selects the device, or raise Undecided."""
    outcome = _outcome(expression, device)
    if isinstance(outcome, Undecided):
        raise type(outcome)(*outcome.args)
    return outcome


@lru_cache(maxsize=1 << 17)
def _outcome(expression: str, device: Device) -> bool | Undecided:
    program = _compile(expression)
    if isinstance(program, Undecided):
        return program
    try:
        result = program.compiled.eval(data={"device": _variable(device, program.literals)}).value()
    except (RuntimeError, ValueError) as error:
        return Undecided(f"the selector {quoted(expression)} cannot be evaluated ({_api_server_answer(error)})")
    if isinstance(result, bool):
        return result
    return AttemptFails(
        f"the selector {quoted(expression)} fails on the device {device.id.name} ({_api_server_answer(result)})"
    )


def quoted(expression: str) -> str:
    text = " ".join(expression.split())
    return f"`{text}`" if len(text) <= 120 else f"`{text[:117]}...`"


def _api_server_answer(error: object) -> str:
    return re.sub(r"^(?:[A-Z_]+: |<input>:\d+:\d+: )+", "", str(error).partition("\n")[0])[:120]


@lru_cache(maxsize=1024)
def _compile(expression: str) -> _Program | Undecided:
    if len(expression) > _LONGEST or _cost(expression) > _HIGHEST_COST:
        return Undecided(f"the selector {quoted(expression)} is too costly to evaluate")
    environment = _environment()
    if environment is None:
        return Undecided("selectors cannot be evaluated, since the package cel-expr-python is not installed")
    # Looking up a domain that a device lacks gives an empty map, though `in` does not find the domain. So look-ups
    # go to a second map, which has an empty entry for every string in the expression.
    padded = _DOMAIN_LOOKUP.sub(lambda found: f"device.padded_{found[1]}" if found[1] else found[0], expression)
    try:
        return _Program(environment.compile(padded), tuple(text[1:-1] for text in re.findall(_STRING, expression)))
    except RuntimeError as error:
        return Undecided(f"the selector {quoted(expression)} is not modelled ({_api_server_answer(error)})")


def _cost(expression: str) -> int:
    """Return a generous estimate of the bytes that an evaluation handles, since the library has no limit on that.

    A value can be multiplied by each use of a variable, and by each function that builds a string.
    """
    code = _STRINGS_AND_COMMENTS.sub("", expression)
    uses = Counter(re.findall(r"\w+", code))
    copies = prod(max(uses[name] - 1, 1) for name in _VARIABLE.findall(code))
    growth: int = max(len(expression), 64) ** len(_GROWTH.findall(code))
    iterations: int = max(code.count(",") + 1, _MOST_ATTRIBUTES) ** len(_LOOP.findall(code))
    return len(expression) * copies * growth * min(iterations, _MOST_ITERATIONS)


@cache
def _environment() -> Any:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
    except ImportError:
        return None
    types = {name: getattr(cel.Type, name.upper()) for name in ("bool", "int", "double", "string")}
    types |= {"boxed": cel.Type.Map(cel.Type.STRING, cel.Type.STRING), "list": cel.Type.List(cel.Type.DYN)}
    overloads = defaultdict(list)
    for name, parameters, result, run in cel_functions.OVERLOADS:
        signature = [types[parameter] for parameter in parameters.split()]
        overload = cel.Overload(f"{name} {parameters}", types[result], signature, name.startswith("."), run)
        overloads[name.removeprefix(".")].append(overload)
    return cel.NewEnv(
        variables={"device": cel.Type.DYN},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=[cel.FunctionDecl(name, overload) for name, overload in overloads.items()],
    )


def _variable(device: Device, literals: tuple[str, ...]) -> dict[str, Any]:
    driver = device.id.driver
    attributes = _by_domain({name: _value(attribute) for name, attribute in device.attributes.items()})
    capacity = _by_domain(
        {qualified(name, driver): cel_functions.quantity(capacity.value) for name, capacity in device.capacity.items()}
    )
    padding: dict[str, dict[str, Any]] = {domain: {} for domain in (driver, *literals)}
    return {
        "driver": driver,
        "allowMultipleAllocations": device.is_shareable,
        "attributes": attributes,
        "capacity": capacity,
        "padded_attributes": padding | attributes,
        "padded_capacity": padding | capacity,
    }


def _by_domain(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        domain, _, short_name = name.partition("/")
        domains.setdefault(domain, {})[short_name] = value
    return domains


def _value(attribute: Attribute) -> Any:
    if attribute.version is not None:
        return cel_functions.semver(attribute.version)
    return next((value for value in (attribute.number, attribute.flag, attribute.text) if value is not None), None)
