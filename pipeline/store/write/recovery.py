"""Brings the fold back to a cluster's last commit, and reconciles its open findings with those that were reported."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from pipeline.store.format.disk import Damaged
from pipeline.store.format.finding_files import read_findings
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.log import ClusterLog, EventFilter
from pipeline.store.format.manifest import Manifest, is_outdated
from pipeline.store.format.outbox import FindingChange
from pipeline.store.write.policy import INERT_WORK
from pipeline.store.write.refold import refold
from streams.findings import Finding
from streams.model import Effect, Processor
from streams.timestamps import format_time

logger = logging.getLogger(__name__)


@dataclass
class WriterState:
    """The state from which a writer goes on."""

    draft: Manifest
    processor: Processor
    unsaved_work: float = 0
    open_findings: dict[str, Finding] = field(default_factory=dict)  # as committed, by id
    changes: list[FindingChange] = field(default_factory=list)  # for the next commit


def recover(folder: ClusterFolder, stored: Manifest) -> WriterState:
    """Return the writer's state at the last commit.

    A damaged file is left as it is and counts as a gap, since to stop recording would lose more.
    """
    if is_outdated(stored):
        draft, processor = refold(folder.path, stored, folder, _warn_of_damage)
        recovered = WriterState(folder.commit(draft).copy(), processor)
    else:
        log = ClusterLog(folder.path, stored, _warn_of_damage)
        processor, first = log.restore(None)
        recovered = WriterState(stored.copy(), processor)
        for event in log.events(EventFilter(first=first)):
            recovered.unsaved_work += 1 if processor.apply(event) == Effect.CHANGED else INERT_WORK
    processor.take_findings()  # they were committed with their events
    damage: list[Damaged] = []
    reported = read_findings(folder.path, stored.findings, damage.append)
    for error in damage:
        _warn_of_damage(error)
    _reconcile(recovered, reported, all_known=not damage)
    return recovered


def _warn_of_damage(damage: Damaged) -> None:
    logger.warning("%s. Recording goes on without it", damage)


def _fault_key(finding: Finding) -> str:
    """Return the key that two findings share if they are about one fault, whatever their ids."""
    subject = finding.pod_uid or finding.pod or finding.node or finding.workload
    return f"{finding.kind} {finding.severity} {subject} {finding.policy}"


def has_paged(finding: Finding, withdrawn: Mapping[str, str]) -> bool:
    """Return whether an earlier release reported the finding's fault, which has since been reported as over."""
    return bool(withdrawn) and finding.since <= withdrawn.get(_fault_key(finding), "")


def _reconcile(recovered: WriterState, reported: dict[str, Finding], all_known: bool) -> None:
    """Match the fold's open findings with the reported ones, and note the changes to commit.

    After an upgrade the fold may judge otherwise. No finding may then stay open for ever, or page a second time.
    """
    draft, folded = recovered.draft, recovered.processor.open_findings()
    recovered.open_findings = {id: finding for id, finding in reported.items() if finding.resolved_at is None}
    folded_ids = {finding.id for finding in folded}
    unmatched: dict[str, list[Finding]] = {}
    for finding in recovered.open_findings.values():
        if finding.id not in folded_ids:
            unmatched.setdefault(_fault_key(finding), []).append(finding)
    ends = dict(
        sorted((_fault_key(finding), finding.resolved_at) for finding in reported.values() if finding.resolved_at)
    )

    withdrawn = dict(draft.withdrawn)
    for finding in folded:
        if finding.id in recovered.open_findings:
            recovered.processor.replace_open_finding(finding, reported[finding.id])
        elif same := unmatched.get(_fault_key(finding)):
            recovered.processor.replace_open_finding(finding, same.pop(0))  # it keeps the id that people know
        else:
            if is_known := has_paged(finding, ends):
                withdrawn[_fault_key(finding)] = ends[_fault_key(finding)]
            recovered.changes.append(FindingChange(finding, quiet=is_known or not all_known))
    for finding in (finding for same in unmatched.values() for finding in same):
        withdrawn[_fault_key(finding)] = now = format_time(draft.end_time)
        recovered.changes.append(FindingChange(replace(finding, resolved_at=now), quiet=False))
    draft.withdrawn = withdrawn
