"""Runs the command as a user would, in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.fork_server import run_forked

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = ROOT / "tests" / "recordings"
COMMAND = [sys.executable, "-m", "pipeline"]
TOOLS = Path(os.environ.get("SCHEDAUDIT_TEST_TOOLS") or Path.home() / ".cache" / "schedaudit")
# Without bytecode, each of the hundreds of commands that the tests run would compile the source again.
_NOT_INHERITED = ("SCHEDAUDIT_", "KUBERNETES_", "KUBECONFIG", "PYTHONDONTWRITEBYTECODE")


def environment(**extra):
    """Nothing of the developer's own settings or clusters gets in."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    return {**inherited, "KUBECONFIG": str(ROOT / "no-kubeconfig"), "PYTHONPATH": str(ROOT), "COLUMNS": "200", **extra}


def schedaudit(*arguments, status=0, env=None, cwd=None, **options):
    """Run the command, and check its exit status. With `env` or options for subprocess, it gets a new interpreter."""
    arguments = [*map(str, arguments)]
    if env or options:
        command, env = [*COMMAND, *arguments], environment(**env or {})
        done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd, **options)
    else:
        done = run_forked(arguments, environment(), cwd or os.getcwd())
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def schedaudit_json(*arguments, **options):
    return json.loads(schedaudit(*arguments, "-o", "json", **options).stdout)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(probe, seconds=30, what=""):
    """Returns the probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"not within {seconds} s: {what or probe}"
        time.sleep(0.1)
    return result


def missing(what_to_install):
    """Skips a test that lacks a real part. Under CI that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(what_to_install)
    pytest.skip(what_to_install)
