"""Lets every flag come from a SCHEDAUDIT_* variable or a TOML file. The flag wins, then the variable."""

import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from typer.core import TyperGroup, TyperOption

from pipeline.errors import UserError
from pipeline.values import decode_text

# Tables that are not a command's flags. A command finds the parsed file in its context's `obj`.
OTHER_TABLES = frozenset({"alerts"})


def take_file(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Removes --config, which may stand before or after the command, and reads the file that it names."""
    path = os.environ.get("SCHEDAUDIT_CONFIG")
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            rest += [argument, *remaining]
        elif argument == "--config":
            path = next(remaining, None)
            if path is None:
                raise UserError("--config needs a file")
        elif argument.startswith("--config="):
            path = argument.removeprefix("--config=")
        else:
            rest.append(argument)
    return rest, _read(path) if path else {}


def _read(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        data = file.read()
    try:
        return tomllib.loads(decode_text(data))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def _flags(group: TyperGroup) -> Iterator[tuple[str, str, TyperOption]]:
    for name, command in group.commands.items():
        for option in command.params:
            if isinstance(option, TyperOption):
                yield name, max(option.opts, key=len).lstrip("-"), option


def read_environment(group: TyperGroup) -> None:
    for _, flag, option in _flags(group):
        option.envvar = "SCHEDAUDIT_" + flag.upper().replace("-", "_")


def without_unset_variables(message: str) -> str:
    """Typer names a flag's variable in every complaint about its value, also where the value came from elsewhere."""
    return re.sub(r" \(env var: '(\w+)'\)", lambda match: match[0] if match[1] in os.environ else "", message)


def defaults(group: TyperGroup, file: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Top-level keys serve every command that has the flag; a table named for a command serves that one."""
    shared = {key.replace("_", "-"): value for key, value in file.items() if not isinstance(value, dict)}
    tables = {
        name: {key.replace("_", "-"): value for key, value in table.items()}
        for name, table in file.items()
        if isinstance(table, dict) and name not in OTHER_TABLES
    }
    unused = set(shared) | {f"{name}.{key}" for name, table in tables.items() for key in table}
    found: dict[str, dict[str, Any]] = {}
    for command, flag, option in _flags(group):
        unused -= {flag, f"{command}.{flag}"}
        value = tables.get(command, {}).get(flag, shared.get(flag))
        if value is not None:
            found.setdefault(command, {})[option.name or flag] = _as_typed(value, option)
    if unused:
        raise UserError(f"the configuration file has keys that are no flag: {', '.join(sorted(unused))}")
    return found


def _as_typed(value: Any, option: TyperOption) -> Any:
    """Gives the value as it would be typed, so that the flag's own parser checks it."""
    if option.multiple:
        return [str(item) for item in (value if isinstance(value, list) else [value])]
    return value if isinstance(value, bool) and option.is_flag else str(value)
