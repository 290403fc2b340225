"""The entry point. It loads only the command that was asked for, and turns expected errors into one line."""

import errno
import gc
import importlib
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer.core import TyperGroup

from pipeline.cli import commands, configuration
from pipeline.cli.option_groups import expand_groups
from pipeline.errors import UserError
from pipeline.terminal import printable

BAD_INPUT = 2
INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"schedaudit {version('schedaudit')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A flight recorder and auditor for the Kubernetes scheduler.

    Every flag can also come from a SCHEDAUDIT_* variable, or from the TOML file that --config names.
    """


def command_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]


def build(names: Sequence[str]) -> TyperGroup:
    app = typer.Typer(
        add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(_root)
    for name in names:
        module = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
        app.command(name)(expand_groups(module.command))
    group = typer.main.get_command(app)
    assert isinstance(group, TyperGroup)
    return group


def _run(arguments: list[str]) -> int:
    arguments, file = configuration.take_file(arguments)
    names = command_names()
    # Checking the file's keys takes every command's flags.
    group = build([arguments[0]] if arguments and arguments[0] in names and not file else names)
    configuration.read_environment(group)
    status = group.main(
        arguments or ["--help"],
        prog_name="schedaudit",
        standalone_mode=False,
        default_map=configuration.defaults(group, file),
        obj=file,
    )
    return status if isinstance(status, int) else 0


def _refuse(cause: str) -> int:
    print(f"schedaudit: {printable(' '.join(cause.split()))}", file=sys.stderr)
    return BAD_INPUT


def main() -> int:
    os.umask(0o077)  # what schedaudit writes describes a cluster, so every new file and folder is its owner's alone
    if isinstance(sys.stdout, io.TextIOWrapper):  # a cluster's text is Unicode, whatever the locale says
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(level=logging.WARNING, format="%(message)s", stream=sys.stderr)
    logging.getLogger("pipeline").setLevel(logging.INFO)
    # The state is millions of long-lived objects, which the default threshold would scan again and again.
    gc.set_threshold(500_000, 10, 100)
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
        gc.freeze()  # or the interpreter takes a large state apart, object by object, before it exits
    except UserError as error:
        return _refuse(str(error))
    except typer.TyperException as error:
        return _refuse(configuration.without_unset_variables(error.format_message()))
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except MemoryError:
        return _refuse("out of memory; give fewer or smaller files at a time, or more memory")
    except OSError as error:
        if error.errno == errno.EPIPE:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return status
