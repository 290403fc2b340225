"""Measures schedaudit on simulated clusters, and checks its findings. Prints Markdown tables."""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from benchmarks.children import ROOT, BenchmarkError
from benchmarks.figures import Figures, describe_machine
from benchmarks.report import sections, write_docs
from benchmarks.rows import FULL, QUICK, ROWS, Bench
from benchmarks.workload.cache import DEFAULT_FOLDER
from benchmarks.workload.scenarios import SMALLEST


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small clusters, in about two minutes")
    parser.add_argument("--only", action="append", choices=ROWS, help="this measurement; may be repeated")
    parser.add_argument("--nodes", action="append", type=int, metavar="N", help="this size; may be repeated")
    parser.add_argument("--recording", type=Path, default=FULL.recording, metavar="FILE", help="of real events")
    parser.add_argument("--seed", type=int, default=FULL.seed, metavar="N", help="other clusters of the same kind")
    parser.add_argument("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="where recordings are kept")
    parser.add_argument("--json", type=Path, metavar="FILE", help="where the figures go; by default into the cache")
    parser.add_argument("--update", action="store_true", help="keep that file's figures for what is not measured now")
    parser.add_argument("--write-docs", action="store_true", help="put the tables and the plot into docs/")
    return parser


def _measure(bench: Bench, row: str) -> bool:
    """A failure costs only this row."""
    print(f"Measuring {row}", file=sys.stderr)
    start = time.monotonic()
    try:
        getattr(bench, row.replace("-", "_"))()
    except (BenchmarkError, OSError) as error:
        print(f"benchmark: {row}: {error}", file=sys.stderr)
        return False
    print(f"  took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def main() -> int:
    parser = _parser()
    flags = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmark needs Linux, from which it reads CPU time and peak memory")
    if flags.nodes and min(flags.nodes) < SMALLEST:
        parser.error(f"--nodes must be at least {SMALLEST}")
    plan = QUICK if flags.quick else FULL
    plan = replace(
        plan, sizes=tuple(sorted(set(flags.nodes or plan.sizes))), seed=flags.seed, recording=flags.recording
    )
    saved: Path = flags.json or flags.cache / ("quick.json" if flags.quick else "figures.json")
    figures = Figures(describe_machine(), "python -m benchmarks" + " --quick" * flags.quick)
    all_ran = True
    try:
        if flags.update and saved.exists():
            figures = msgspec.json.decode(saved.read_bytes(), type=Figures)
        flags.cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="stores-", dir=flags.cache) as scratch:
            bench = Bench(plan, figures, flags.cache, Path(scratch))
            for row in dict.fromkeys(flags.only or ROWS):
                all_ran &= _measure(bench, row)
                saved.write_bytes(msgspec.json.format(msgspec.json.encode(figures)) + b"\n")
    except (OSError, msgspec.DecodeError) as error:
        print(f"benchmark: {error}", file=sys.stderr)
        return 1
    print("\n\n".join(sections(figures).values()))
    print(f"The figures are in {saved}.", file=sys.stderr)
    if flags.write_docs:
        write_docs(figures, ROOT / "docs")
    return 0 if all_ran else 1


if __name__ == "__main__":
    sys.exit(main())
