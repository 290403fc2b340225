"""Runs the command in a fork of a process that has already imported it, since imports are most of a short run."""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# None of these may read the environment as it is imported, which the Kubernetes client does.
_PRELOADED = [
    __name__,
    "pipeline.cli.main",
    "pipeline.cli.commands.audit",
    "pipeline.cli.commands.why",
    "pipeline.cli.sql_shell",
    "pipeline.explaining.stored_inquiry",
    "pipeline.replay.build",
    "pipeline.store.write.imports",
    "rich.console",
    "rich.table",
    "typer._adapters",
]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_PRELOADED)


def run_forked(arguments, environment, cwd):
    """Return what `subprocess.run` would, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _context.Process(target=_run_command, args=(arguments, environment, cwd, *outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in outputs))


def _run_command(arguments, environment, cwd, stdout, stderr):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["schedaudit", *arguments]
    from pipeline.cli.main import main

    try:
        sys.exit(main())
    finally:
        atexit._run_exitfuncs()  # multiprocessing skips them, and they remove temporary folders
