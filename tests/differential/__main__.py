"""Puts random clusters and pods to real kube-schedulers and to the engine. Exits with 1 on any difference."""

import argparse
import json
import sys
from pathlib import Path

from tests.differential.compare import Tally, compare
from tests.differential.oracle import ask_scheduler

VERSIONS = ("1.23.6", "1.29.4", "1.32.3", "1.34.3", "1.35.4", "1.36.1", "1.37.2")


def main():
    parser = argparse.ArgumentParser("python -m tests.differential", description=__doc__)
    parser.add_argument("versions", nargs="*", default=VERSIONS, help=f"by default {', '.join(VERSIONS)}")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="clusters for each version")
    parser.add_argument("--pods", type=int, default=400, metavar="N", help="pods for each cluster")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="of the first round")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each cluster, as a List that `audit` reads")
    flags = parser.parse_args()
    if min(flags.rounds, flags.pods) < 1:
        parser.error("--rounds and --pods must be at least 1")
    tally = Tally()
    for version in flags.versions:
        for seed in range(flags.seed, flags.seed + flags.rounds):
            case, known = ask_scheduler(version, seed, flags.pods), len(tally.differences)
            if flags.save:
                flags.save.mkdir(parents=True, exist_ok=True)
                (flags.save / f"{version}-{seed}.json").write_text(json.dumps(case))
            new = compare(case, tally).differences[known:]
            print(*new, f"{version}, seed {seed}: {len(new)} of {flags.pods} pods differ", sep="\n", flush=True)
    print(f"{len(tally.differences)} of {tally.pods:,} pods differ, on {', '.join(flags.versions)}.")
    print(
        f"{tally.pods_that_fit_some / tally.pods:.0%} fit some nodes and not others. The only objector to a node was:"
    )
    for name, times in tally.sole_objections.most_common():
        print(f"{times:>8,} times {name}")
    return bool(tally.differences)


if __name__ == "__main__":
    sys.exit(main())
