"""Puts random clusters and pods to real kube-schedulers, and Workloads to real Kueue, and both to the engine.

Exits with 1 on any difference.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from pipeline.lab.control_plane import CONTROLLERS
from streams.versions import OLDEST, OLDEST_SCORED, Version, parse_version
from tests.differential import admissions, compare, drains, kueue_faults, oracle, scores, victims
from tests.support.kubernetes_binaries import DEFAULT_VERSION, binaries

VERSIONS = ("1.23.6", "1.29.4", "1.32.3", "1.34.3", "1.35.4", "1.36.1", "1.37.3")


class Check(NamedTuple):
    ask: Callable
    compare: Callable
    tally: Callable
    summary: Callable
    pods: int  # for each cluster
    oldest: Version
    program: str = "kube-scheduler"  # a release that lacks it is left out
    asked: str = "pods"
    only_on: str = ""  # for a check that does not depend on the release of Kubernetes
    is_random: bool = True


CHECKS = {
    "fit": Check(oracle.ask_scheduler, compare.compare, compare.Tally, compare.summary, 400, OLDEST),
    "scores": Check(scores.ask_scheduler, scores.compare, scores.ScoreTally, scores.summary, 150, OLDEST_SCORED),
    "victims": Check(victims.ask_scheduler, victims.compare, victims.VictimTally, victims.summary, 200, OLDEST_SCORED),
    "drains": Check(
        drains.ask_scheduler, drains.compare, drains.DrainTally, drains.summary, 30, OLDEST_SCORED, CONTROLLERS
    ),
    "kueue": Check(
        admissions.ask_kueue,
        admissions.compare,
        admissions.AdmissionTally,
        admissions.summary,
        150,
        OLDEST,
        asked="Workloads",
        only_on=DEFAULT_VERSION,
    ),
    "kueue-faults": Check(
        kueue_faults.play_faults,
        kueue_faults.compare,
        admissions.AdmissionTally,
        admissions.summary,
        0,
        OLDEST,
        asked="findings",
        only_on=DEFAULT_VERSION,
        is_random=False,
    ),
}


def _differs(name, flags):
    check = CHECKS[name]
    tally, versions = check.tally(), []
    for version in [check.only_on] if check.only_on else flags.versions:
        if parse_version(version) < check.oldest:
            print(f"{name}, {version}: left out, as it is older than the model")
        elif not (binaries(version) / check.program).exists():
            print(f"{name}, {version}: left out, for want of {check.program}")
        else:
            versions.append(version)
    for version in versions:
        for seed in range(flags.seed, flags.seed + (flags.rounds if check.is_random else 1)):
            case, known, pods = check.ask(version, seed, flags.pods or check.pods), len(tally.differences), tally.pods
            if flags.save:
                (flags.save / f"{name}-{version}-{seed}.json").write_bytes(msgspec.json.encode(case))
            new = check.compare(case, tally).differences[known:]
            print(
                *new,
                f"{name}, {version}, seed {seed}: {len(new)} of {tally.pods - pods} {check.asked} differ",
                sep="\n",
                flush=True,
            )
    if tally.pods:
        print(f"{name}: {len(tally.differences)} of {tally.pods:,} {check.asked} differ, on {', '.join(versions)}.")
        print(*check.summary(tally), sep="\n")
    return bool(tally.differences)


def main():
    parser = argparse.ArgumentParser("python -m tests.differential", description=__doc__)
    parser.add_argument("versions", nargs="*", default=VERSIONS, help=f"by default {', '.join(VERSIONS)}")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="clusters for each version")
    parser.add_argument("--pods", type=int, metavar="N", help="pods for each cluster")
    parser.add_argument("--only", action="append", choices=CHECKS, help="run this check; may be repeated")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="of the first round")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each cluster, as a List that `audit` reads")
    flags = parser.parse_args()
    if flags.rounds < 1 or (flags.pods is not None and flags.pods < 1):
        parser.error("--rounds and --pods must be at least 1")
    if not all(map(parse_version, flags.versions)):
        parser.error("a version is written as 1.34.3")
    if flags.save:
        flags.save.mkdir(parents=True, exist_ok=True)
    return sum(_differs(name, flags) for name in flags.only or CHECKS) > 0


if __name__ == "__main__":
    sys.exit(main())
