"""Runs a command in a process of its own, and asks the kernel what it cost."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Cost

ROOT = Path(__file__).resolve().parents[1]
SCHEDAUDIT = (sys.executable, "-m", "pipeline")
_MOST_CPU_SECONDS = 600


class BenchmarkError(Exception):
    """A command failed or gave a wrong answer, so its figures would mean nothing."""


def environment() -> dict[str, str]:
    """Nothing of the developer's own settings or clusters gets in."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("SCHEDAUDIT_", "KUBERNETES_", "KUBECONFIG"))}
    return kept | {"KUBECONFIG": str(ROOT / "no-kubeconfig"), "PYTHONPATH": str(ROOT)}


def measure(*command: object) -> tuple[Cost, bytes]:
    """Returns the cost and the standard output. A command that runs away is killed, and fails."""
    arguments = [str(each) for each in command]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        with subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment()
        ) as child:
            resource.prlimit(child.pid, resource.RLIMIT_CPU, (_MOST_CPU_SECONDS, _MOST_CPU_SECONDS))
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        wall = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            said = errors.read().decode(errors="replace")[-2000:].strip()
            raise BenchmarkError(f"{' '.join(arguments)} exited with {child.returncode}: {said}")
        return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024), output.read()


def schedaudit(*arguments: object) -> tuple[Cost, bytes]:
    return measure(*SCHEDAUDIT, *arguments)


def quickest(tries: int, *arguments: object) -> Cost:
    return min((schedaudit(*arguments)[0] for _ in range(tries)), key=lambda cost: cost.wall)


def cpu_so_far(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # user and system time, its own and its children's


def bytes_under(folder: Path, pattern: str = "**/*") -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())
