"""Judges a run that was kept: its warnings, its planted misses and how much was unknown."""

import json
from collections import Counter
from dataclasses import dataclass, field

from pipeline.store.read.history import History
from streams.findings import at_least
from streams.timestamps import SECOND
from streams.verdicts import UNKNOWN
from tests.soak.play import LOG, PLANTED, RECORDING, STORE
from tests.soak.recording import Recording
from tests.soak.referee import GRACE, Referee
from tests.soak.scheduler_log import ATTEMPT, SchedulerLog

_SAMPLE_EVERY = 5 * SECOND


@dataclass
class Outcome:
    """Of one run, or of several added up."""

    hours: float = 0
    pod_hours: float = 0
    pending: Counter = field(default_factory=Counter)  # sampled pods, by verdict
    unknown: Counter = field(default_factory=Counter)  # the unknown ones, by reason
    confirmed: Counter = field(default_factory=Counter)  # warnings, by kind
    false_alarms: list = field(default_factory=list)
    planted: int = 0  # misses that stood, since some other change may wake a planted pod
    overlooked: list = field(default_factory=list)
    errors: int = 0  # of the fold

    def add(self, other):
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @property
    def failures(self):
        failures = self.false_alarms + self.overlooked
        failures += [f"The fold had {self.errors} errors."] if self.errors else []
        return failures + ([] if self.planted else ["No planted miss stood, so the run proves nothing."])

    def __str__(self):
        def listed(counts):
            return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"

        sampled = self.pending.total()
        return (
            f"{self.hours * 60:.1f} minutes, {self.pod_hours:,.1f} pod-hours: {len(self.false_alarms)} false alarms, "
            f"{self.planted - len(self.overlooked)} of {self.planted} planted misses found.\n"
            f"  Confirmed warnings: {listed(self.confirmed)}.\n"
            f"  Unknown: {self.pending[UNKNOWN] / max(sampled, 1):.2%} of {sampled:,} sampled pending pods "
            f"({listed(self.unknown)})."
        )


def _fold_again(history, outcome):
    """Returns the findings that this code gives for the stored events, and samples its coverage on the way."""
    (cluster,) = history.clusters()
    processor, findings, next_sample = history.first_processor(cluster), {}, 0
    for event in history.events(cluster):
        processor.apply(event)
        findings |= {finding.id: finding for finding in processor.take_findings()}
        if event.time >= next_sample:
            next_sample, coverage = event.time + _SAMPLE_EVERY, processor.coverage()
            outcome.pending.update(coverage.pending)
            outcome.unknown.update(coverage.unknown)
    outcome.errors = processor.coverage().errors
    return list(findings.values())


def judge(folder, as_printed):
    """`as_printed` judges what `run` found at the time, rather than what this code finds in its events."""
    recording, history = Recording(folder / RECORDING), History(folder / STORE)
    log = SchedulerLog(folder / LOG, recording.start)
    outcome = Outcome((recording.end - recording.start) / SECOND / 3600, recording.pod_hours())
    findings = _fold_again(history, outcome)
    warnings = [each for each in (history.findings() if as_printed else findings) if at_least(each.severity, "warning")]
    for finding in warnings:
        ruling = Referee(finding, recording, log).ruling()
        if ruling.verdict == "confirmed":
            outcome.confirmed[finding.kind] += 1
        else:
            about = f"{finding.kind} {finding.id} of {finding.detected_at}"
            outcome.false_alarms.append(f"{about} is {ruling.verdict}: {ruling.why}. It said: {finding.summary}")
    for plant in json.loads((folder / PLANTED).read_text()):
        was_retried = log.about(f"Pod/{plant['pod']}", ATTEMPT, after=plant["since"], until=plant["until"])
        if not was_retried and plant["until"] - plant["since"] >= GRACE:
            outcome.planted += 1
            if not any((each.kind, each.pod) == ("requeue-miss", plant["pod"]) for each in warnings):
                outcome.overlooked.append(f"The planted miss of {plant['pod']} was not found.")
    return outcome
