"""Writes what a hunt found: a reproducer for each pattern, and the disagreements apart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import msgspec
import yaml

from pipeline.errors import UserError
from pipeline.export.reproducer.dry_run import DryRun
from pipeline.export.reproducer.folder import ReportText, write_scenario
from pipeline.export.reproducer.procedure import Procedure
from pipeline.hunt.search import Catch, Confirmed
from streams.model import KnownBug, Pattern, known_bug

PATTERNS_FILE = "patterns.json"


class Miss(msgspec.Struct, kw_only=True):
    """An entry of the output. Its fields are public."""

    plugin: str
    change: str
    rule: str | None = None
    summary: str = ""
    known: str | None = None  # an upstream report
    seen_in: str | None = None  # the releases in which an earlier hunt found it
    proof: str = ""
    reproducer: str = ""

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.plugin, self.rule, self.change)


def read_baseline(path: Path) -> set[Pattern]:
    try:
        return {miss.pattern for miss in msgspec.json.decode(path.read_bytes(), type=list[Miss])}
    except (ValueError, RecursionError) as error:
        raise UserError(f"--baseline takes the JSON of an earlier hunt, which {path} is not: {error}") from None


def write_catch(catch: Catch, out: Path, settings: Mapping[str, Sequence[str]]) -> list[Miss]:
    """`settings` are remarks on how the scheduler was run."""
    out.mkdir(parents=True, exist_ok=True)
    misses = sorted((_write_miss(each, out, settings) for each in catch.misses.values()), key=lambda m: m.reproducer)
    (out / PATTERNS_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(misses)) + b"\n")
    for pattern, confirmed in catch.disagreements.items():
        disagreement_file(out, pattern).parent.mkdir(exist_ok=True)
        disagreement_file(out, pattern).write_text(_disagreement(confirmed), encoding="utf-8")
    return misses


def disagreement_file(out: Path, pattern: Pattern) -> Path:
    return out / "disagreements" / f"{_slug(pattern)}.yaml"


def coverage_lines(catch: Catch) -> Iterator[str]:
    """For each plugin, the changes that were tried. A star marks those that were missed."""
    missed = {(pattern.plugin, pattern.change) for pattern in catch.misses}
    for plugin, pairs in groupby(sorted(catch.pairs), key=lambda pair: pair[0]):
        yield f"{plugin}: {', '.join(pair[1] + '*' * (pair in missed) for pair in pairs)}"


def _slug(pattern: Pattern) -> str:
    return re.sub(r"[^A-Za-z]+", "-", " ".join(filter(None, pattern)))


def _known(confirmed: Confirmed) -> KnownBug | None:
    scenario, pattern = confirmed.case.scenario, confirmed.case.pattern
    processor = DryRun(replace(scenario, message=confirmed.result.rejection)).processor
    pod, version = processor.cluster.pods[scenario.pod.name], processor.cluster.setup.behaviour.version
    bug = known_bug(pod, [pattern.plugin], pattern.change, version)
    return bug if bug and bug.pattern == pattern else None


def _write_miss(confirmed: Confirmed, out: Path, settings: Mapping[str, Sequence[str]]) -> Miss:
    case, result = confirmed
    (plugin, rule, change), bug, folder = case.pattern, _known(confirmed), out / _slug(case.pattern)
    rejecter = f"{plugin} ({rule})" if rule else plugin
    summary = (
        f"{rejecter} rejects pod {case.scenario.pod.name}. Then {case.cause.clause}, so that "
        f"the pod fits {case.nodes[0]}, but it is not retried."
    )
    remarks = {
        "`schedaudit hunt` generated these steps and played them on a real scheduler:": [result.text],
        **settings,
    }
    if bug and bug.report:
        remarks["It has the pattern of this report:"] = [bug.report]
    title = f"scheduler: a pod that {rejecter} rejected is not requeued after a change of {change}"
    write_scenario(folder, replace(case.scenario, message=result.rejection), ReportText(summary, remarks, True, title))
    return Miss(
        plugin=plugin,
        change=change,
        rule=rule,
        summary=summary,
        known=bug.report if bug else None,
        seen_in=bug.releases if bug else None,
        proof=result.text,
        reproducer=str(folder),
    )


def _disagreement(confirmed: Confirmed) -> str:
    procedure = Procedure(confirmed.case.scenario)
    steps = [[each for each in action.commands if each.startswith("k ")] for action in procedure.actions]
    written = {
        "disagreement": confirmed.result.text,
        "before the change": [f"kubectl{each[1:]}" for step in steps[: procedure.first_change] for each in step],
        "the change": [f"kubectl{each[1:]}" for step in steps[procedure.first_change :] for each in step],
        "files": procedure.manifests,
    }
    return yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(written)), sort_keys=False, width=120)
