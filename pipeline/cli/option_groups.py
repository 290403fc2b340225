"""Lets a command take several flags as one parameter.

    @dataclass(frozen=True)
    class TimeWindow(OptionGroup):
        since: Annotated[str | None, Option("--since")] = None
        until: Annotated[str | None, Option("--until")] = None

    def command(*, store: Store = DEFAULT_STORE, window: TimeWindow) -> None: ...

A group holds its values as they were typed. Its methods check them, and only they import heavy modules, so that
--help stays quick.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any


class OptionGroup:
    """A dataclass whose fields are Typer options."""


def expand_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer needs it, with each group's flags in the place of its parameter."""
    groups: dict[str, tuple[type[OptionGroup], list[str]]] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.annotation
        if isinstance(group, type) and issubclass(group, OptionGroup):
            flags = inspect.signature(group).parameters
            groups[name] = group, list(flags)
            parameters += flags.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> Any:
        filled = {name: group(**{flag: values.pop(flag) for flag in flags}) for name, (group, flags) in groups.items()}
        return command(**values, **filled)

    signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
