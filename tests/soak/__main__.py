"""Churns a real control plane with `schedaudit run` attached. Exits with 1 on a false alarm or an overlooked miss."""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.soak.judge import Outcome, judge
from tests.soak.play import PLANTED, play
from tests.soak.story import Plan
from tests.support.kubernetes_binaries import DEFAULT_VERSION

# A quarter of the pods at a quarter of the rate make as long a backlog for less work.
SHORT = Plan(minutes=0, burst=260, rate_limit=12)


def _played(flags):
    keep = flags.keep or Path(tempfile.mkdtemp(prefix="schedaudit-soak-"))
    for seed in flags.seeds:
        print(f"Playing seed {seed} on Kubernetes {flags.version}.", flush=True)
        play(keep / f"seed-{seed}", flags.version, seed, SHORT if flags.short else Plan(flags.minutes))
        yield keep / f"seed-{seed}"


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="by default 1 2 3")
    parser.add_argument("--minutes", type=float, default=20, metavar="N", help="for each seed; by default 20")
    parser.add_argument("--short", action="store_true", help="one small cycle, as in CI")
    parser.add_argument("--version", default=DEFAULT_VERSION, help=f"of Kubernetes; by default {DEFAULT_VERSION}")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="where to keep the runs; by default a temporary folder"
    )
    parser.add_argument("--judge", type=Path, nargs="+", metavar="RUN", help="judge kept runs again, with this code")
    flags = parser.parse_args()
    for folder in flags.judge or ():
        if not (folder / PLANTED).exists():
            parser.error(f"{folder} is no kept run: it has no {PLANTED}")
    if flags.keep and any((flags.keep / f"seed-{seed}").exists() for seed in flags.seeds):
        parser.error(f"{flags.keep} already holds a run of one of these seeds")
    os.environ["TZ"] = "UTC"  # for the scheduler's log, which names no zone
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    total, failed = Outcome(), False
    for folder in flags.judge or _played(flags):
        outcome = judge(folder, as_printed=not flags.judge)
        print(f"{folder}: {outcome}", *outcome.failures, sep="\n  ", flush=True)
        total.add(outcome)
        failed |= bool(outcome.failures)
    print(f"In all: {total}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
