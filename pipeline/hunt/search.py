"""The hunt itself: tries case after case, and confirms and reduces the first miss of each pattern."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.export.reproducer.reduction import reduced
from pipeline.hunt.case_runner import CaseRunner
from pipeline.hunt.cases import Case, case_of, cases
from pipeline.hunt.trial import QUICK, THOROUGH, Outcome, Result, Trial
from streams.model import Pattern
from streams.settings import Config
from streams.versions import NEWEST, parse_version
from streams.wording import counted

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 15


class Confirmed(NamedTuple):
    case: Case
    result: Result


@dataclass
class Catch:
    """What a hunt has so far."""

    misses: dict[Pattern, Confirmed] = field(default_factory=dict)
    disagreements: dict[Pattern, Confirmed] = field(default_factory=dict)
    tried: Counter[Pattern] = field(default_factory=Counter)  # cases that the scheduler retried or missed
    void: int = 0

    @property
    def pairs(self) -> set[tuple[str, str]]:
        return {(pattern.plugin, pattern.change) for pattern in self.tried}

    def __str__(self) -> str:
        return (
            f"{counted(self.tried.total(), 'case')} of {counted(len(self.pairs), 'pair')}: "
            f"{counted(len(self.misses), 'pattern')}, {counted(len(self.disagreements), 'disagreement')}"
        )


def search(runner: CaseRunner, version: str, config: Config, seed: int, seconds: float, catch: Catch) -> None:
    """Fills `catch` as it goes, so that an interrupted hunt loses nothing."""
    # Unless an idle scheduler cuts a backoff short, a quick look would take every backoff for a miss.
    pops_backoff = (config.feature_gates or {}).get("SchedulerPopFromBackoffQ", True)
    first_look = QUICK if pops_backoff and (parse_version(version) or NEWEST) >= (1, 33) else THOROUGH
    start = shown = time.monotonic()
    for case in cases(seed, version, config):
        now = time.monotonic()
        if now - start >= seconds:
            return
        if now - shown >= _PROGRESS_SECONDS:
            shown = now
            log.info("%d s of %d: %s", now - start, seconds, catch)
        if case and case.pattern not in catch.misses:
            _note(catch, _examine(runner, case, Trial(runner, case, first_look).run(), catch))


def _examine(runner: CaseRunner, case: Case, first: Result, catch: Catch) -> Confirmed:
    """Whatever a first look shows beyond a retry must hold again, with time to spare."""
    if first.outcome is Outcome.MISSED:
        small = reduced(replace(case.scenario, message=first.rejection), trim_pod=True)
        smaller = small and case_of(small)
        if smaller and smaller.pattern == case.pattern:
            result = Trial(runner, smaller, THOROUGH).run()
            if result.outcome is Outcome.MISSED:
                return Confirmed(smaller, result)
    elif first.outcome is not Outcome.DISAGREED:
        return Confirmed(case, first)
    elif case.pattern in catch.disagreements:
        return Confirmed(case, Result(Outcome.VOID, "one more disagreement of a pattern that has one"))
    return Confirmed(case, Trial(runner, case, THOROUGH).run())


def _note(catch: Catch, confirmed: Confirmed) -> None:
    pattern, (outcome, text, _) = confirmed.case.pattern, confirmed.result
    if outcome is Outcome.VOID:
        catch.void += 1
        log.debug("void: %s: %s", pattern, text)
    elif outcome is Outcome.DISAGREED:
        catch.disagreements[pattern] = confirmed
        log.info("the model and the scheduler disagree: %s", pattern)
    else:
        catch.tried[pattern] += 1
        if outcome is Outcome.MISSED:
            catch.misses[pattern] = confirmed
            log.info("missed: %s", pattern)
