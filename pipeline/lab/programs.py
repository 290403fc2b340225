"""Starts and stops the programs of a control plane, each with a log file."""

import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pipeline.errors import UserError
from pipeline.lab.client import LOOPBACK, ApiError

START_SECONDS = 120


class ProgramError(UserError):
    """A program is missing, does not start, or has exited."""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((LOOPBACK, 0))
        return int(listener.getsockname()[1])


def on_a_free_port(start: Callable[[], None]) -> None:
    """Tries again if another process took a port between our choosing it and the server binding it."""
    for attempts_left in (2, 1, 0):
        try:
            start()
            return
        except ProgramError as error:
            if not attempts_left or "address already in use" not in str(error):
                raise


class Programs:
    """The running programs of the folder `binaries`. Their logs go to the folder `logs`."""

    def __init__(self, binaries: Path, logs: Path) -> None:
        self._binaries, self._logs = binaries, logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def require(self, *programs: str) -> None:
        for program in programs:
            path = self._binaries / program
            if not path.is_file():
                raise ProgramError(f"{self._binaries} has no {program}")
            if not os.access(path, os.X_OK):
                raise ProgramError(f"{path} is not executable")

    def log_file(self, program: str) -> Path:
        return self._logs / f"{program}.log"

    def start(self, program: str, flags: Sequence[str], is_ready: Callable[[], bool]) -> None:
        self.require(program)
        # setpriv ends the server with the thread that started it, even where this process is killed.
        lasting = threading.current_thread() is threading.main_thread()
        guard = ["setpriv", "--pdeathsig", "KILL"] if lasting and shutil.which("setpriv") else []
        # etcd takes flags from ETCD_ variables, and the others find a cluster through KUBE ones.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("ETCD_", "KUBE"))}
        command = [*guard, str((self._binaries / program).absolute()), *flags]
        with self.log_file(program).open("ab") as log:
            try:
                # In a process group of its own, so that Ctrl-C reaches only us, and the servers stop in order.
                self.running[program] = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, process_group=0
                )
            except OSError as error:
                raise ProgramError(f"{self._binaries / program} cannot be run: {error.strerror}") from error
        self._wait_until(program, is_ready)

    def check(self, *programs: str) -> None:
        """Raises ProgramError if one of the programs, by default of all that were started, has exited."""
        for program in programs or self.running:
            if (status := self.running[program].poll()) is not None:
                raise ProgramError(
                    f"{self._binaries / program} exited with status {status}: {self._complaint(program)}"
                )

    def stop(self, program: str) -> None:
        if process := self.running.pop(program, None):
            process.kill()
            process.wait()

    def stop_all(self) -> None:
        for program in reversed(list(self.running)):
            self.stop(program)

    def _wait_until(self, program: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            self.check(program)
            try:
                if is_ready():
                    return
            except (OSError, ApiError):
                pass
            time.sleep(0.1)
        raise ProgramError(f"{self._binaries / program} was not ready in {START_SECONDS} s: {self._complaint(program)}")

    def _complaint(self, program: str) -> str:
        """The line of the log that most likely says what went wrong."""
        lines = self.log_file(program).read_text(errors="replace").strip().splitlines()
        fatal = [line for line in lines if line.startswith(("panic:", "Error:", "error:"))]
        return (fatal or lines or ["it printed nothing"])[-1][:600]
