"""A credential plugin talks to the user as it does under kubectl."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.command import COMMAND, environment, free_port, schedaudit
from tests.support.running import Running

PLUGIN = """
import json, os, sys
interactive = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]["interactive"]
print(f"interactive: {interactive}, read: {sys.stdin.readline().strip()!r}", file=sys.stderr)
sys.exit(3)
"""


def run_arguments(folder, plugin, **fields):
    user = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", plugin]}
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "test", "user": {"exec": user | fields}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return ["run", "--kubeconfig", folder / "kubeconfig", "--store", folder / "store"]


def test_a_prompt_shows_while_the_plugin_waits(tmp_path):
    plugin = "import sys, time; print('Enter the code WDJB-MJHT', file=sys.stderr); time.sleep(100)"
    with Running(*run_arguments(tmp_path, plugin)) as running:
        running.says("Enter the code WDJB-MJHT")
        assert running.stop() == 0
    assert "Traceback" not in running.stderr


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        ("IfAvailable", "interactive: True, read: '123456'"),
        ("Always", "interactive: True, read: '123456'"),
        ("Never", "interactive: False, read: ''"),
    ],
)
@pytest.mark.slow
def test_a_terminal_is_passed_on_unless_the_kubeconfig_says_never(tmp_path, mode, said):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"123456\n")
        command = [*COMMAND, *run_arguments(tmp_path, PLUGIN, interactiveMode=mode)]
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=environment())
    finally:
        os.close(keyboard)
        os.close(terminal)
    prompt, error = done.stderr.splitlines()
    assert (done.returncode, prompt) == (2, said)
    assert error.endswith("exited with 3")


@pytest.mark.parametrize(
    ("plugin", "mode", "said"),
    [
        (PLUGIN, "IfAvailable", "interactive: False, read: ''"),
        (PLUGIN, "Always", "stdin is not a terminal"),
        ("print('s3cret')", "Never", "printed no ExecCredential"),
    ],
)
@pytest.mark.slow
def test_piped_input_is_not_the_plugins(tmp_path, plugin, mode, said):
    done = schedaudit(*run_arguments(tmp_path, plugin, interactiveMode=mode), input="piped\n", status=2)
    assert said in done.stderr
    assert "s3cret" not in done.stderr
