"""Reads a store's findings, events and states. It works beside a writer, and each call sees one whole commit."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.store.format.finding_files import read_findings
from pipeline.store.format.manifest import (
    LogFiles,
    Manifest,
    cluster_folder,
    cluster_names,
    is_outdated,
    read_manifest,
    read_manifests,
    require_store,
)
from pipeline.store.write.preparation import prepare_store, republish
from pipeline.store.write.refold import current_log
from streams.events import Event
from streams.findings import Finding, at_least
from streams.timestamps import parse_time
from streams.wording import abridged

if TYPE_CHECKING:
    from pipeline.store.format.log import ClusterLog
    from streams.model import Processor


def open_history(store: Path) -> "History":
    """Prepare the store, and return its history. Commands open a store this way."""
    history = History(store)
    prepare_store(history.store)
    return history


class History:
    """The read-only interface to a store, which threads may share.

    Its one side effect is that the first read of an outdated cluster's events converts that cluster.
    """

    def __init__(self, store: Path) -> None:
        self.store = store.resolve()
        require_store(store)

    def current_log(self, manifest: Manifest) -> LogFiles:
        """Return the cluster's files in this release's projection. For an older history the first call converts it."""
        log = current_log(self.store, manifest)
        if is_outdated(manifest) and log.folder.is_relative_to(self.store):
            republish(self.store)
        return log

    def clusters(self) -> list[str]:
        return cluster_names(self.store)

    def choose_cluster(self, name: str | None) -> str:
        """Return the cluster that is named, or else the only one. Raises UserError if there is no such cluster."""
        if len(found := cluster_names(self.store, only=name)) == 1:
            return found[0]
        clusters = self.clusters()
        held = abridged(clusters, 10)
        if not clusters:
            raise UserError(f"the store {self.store} holds no cluster yet")
        if name is None:
            raise UserError(f"the store holds several clusters, so choose one with --cluster: {held}")
        raise UserError(f"the store has no cluster {name!r}; it holds {held}")

    def manifest(self, cluster: str) -> Manifest:
        manifest = read_manifest(cluster_folder(self.store, self.choose_cluster(cluster)))
        if manifest is None:
            raise UserError(f"the cluster {cluster!r} was removed from the store")
        return manifest

    def span(self, cluster: str) -> tuple[int, int]:
        """Return the first time at which the cluster's state is known, and the time of its newest event."""
        manifest = self.manifest(cluster)
        return manifest.start_time, manifest.end_time

    def findings(
        self,
        cluster: str | None = None,
        *,
        namespace: str | None = None,
        since: int | None = None,
        until: int | None = None,
        kinds: Collection[str] | None = None,
        severity: str | None = None,
        pod: str | None = None,
        open_only: bool = False,
    ) -> list[Finding]:
        """Return the findings of one cluster or of all, in their latest state, oldest first.

        `select_findings` explains `namespace`, `since` and `until`.
        """
        manifests = read_manifests(self.store) if cluster is None else [self.manifest(cluster)]
        found = (
            finding
            for manifest in manifests
            for finding in read_findings(cluster_folder(self.store, manifest.cluster), manifest.findings).values()
            if (not kinds or finding.kind in kinds)
            and (severity is None or at_least(finding.severity, severity))
            and (pod is None or finding.pod == pod)
            and not (open_only and finding.resolved_at)
        )
        return select_findings(found, namespace, since, until)

    def finding(self, id_prefix: str, cluster: str | None = None) -> Finding:
        matches = [finding for finding in self.findings(cluster) if finding.id.startswith(id_prefix.lower())]
        if not matches or not id_prefix:
            raise UserError(f"no finding has an id that starts with {id_prefix!r}")
        if len(matches) > 1:
            examples = ", ".join(finding.id for finding in matches[:3])
            raise UserError(f"{len(matches)} findings have an id that starts with {id_prefix!r}, such as {examples}")
        return matches[0]

    def events(
        self,
        cluster: str,
        *,
        since: int | None = None,
        until: int | None = None,
        kinds: Collection[str] | None = None,
        types: Collection[str] | None = None,
        namespace: str | None = None,
        name: str | None = None,
        uid: str | None = None,
        skip_inert: bool = False,
        limit: int | None = None,
    ) -> Iterator[Event]:
        """Return the matching events in the log's order, read a segment at a time. The bounds are inclusive."""
        from pipeline.store.format.log import EventFilter

        selection = EventFilter(
            since=since,
            until=until,
            kinds=kinds,
            types=types,
            namespace=namespace,
            name=name,
            uid=uid,
            skip_inert=skip_inert,
        )
        return islice(self._log(cluster).events(selection), limit)

    def latest(self, cluster: str, objects: Iterable[tuple[str, str, str]], until: int) -> list[Event]:
        """Return the last version up to `until` of each (kind, namespace, name) that has one. It may be a deletion."""
        return self._log(cluster).latest(set(objects), until)

    def wait_causes(self, cluster: str, time: int) -> dict[str, str]:
        """Return the cause that the view `waits` has at that time for each uid that has a row."""
        from pipeline.store.format.log import EventFilter

        return dict(self._log(cluster).select("wait_causes", time, EventFilter()))

    def open_findings(self, cluster: str, time: int) -> list[Finding]:
        """Return the findings that were open at that time, in the words that they had then."""
        from pipeline.store.format.log import EventFilter

        found = [finding for finding in self.findings(cluster, since=time, until=time) if _is_open(finding, time)]
        if not found or time >= self.span(cluster)[1]:
            return found
        rows = self._log(cluster).select(
            "finding_words", time, EventFilter(since=parse_time(found[0].detected_at), until=time)
        )
        then = {words["id"]: words for words in (msgspec.json.decode(text) for (text,) in rows)}
        return [replace(it, resolved_at=None, **then[it.id]) if it.id in then else it for it in found]

    def processor_at(self, cluster: str, time: int | None = None, *, detect: bool = True) -> "Processor":
        """Return the processor after every event up to `time`, or after all.

        Without `detect` it is quicker, and has no findings.
        """
        return self._log(cluster).processor_at(time, detect)

    def first_processor(self, cluster: str) -> "Processor":
        """Return the processor before the oldest kept event. It is empty unless retention has cut the log."""
        return self._log(cluster).first_processor()

    def _log(self, cluster: str) -> "ClusterLog":
        from pipeline.store.format.log import (
            ClusterLog,  # it brings in the whole fold, which listing findings does without
        )

        return ClusterLog(*self.current_log(self.manifest(cluster)))


def select_findings(
    findings: Iterable[Finding], namespace: str | None, since: int | None, until: int | None
) -> list[Finding]:
    """Return the findings about the namespace's pods, policies or workloads that overlap the window, oldest first."""
    selected = [
        finding
        for finding in findings
        if namespace in (None, finding.namespace)
        and (since is None or finding.resolved_at is None or parse_time(finding.resolved_at) >= since)
        and (until is None or parse_time(finding.since) <= until)
    ]
    return sorted(selected, key=lambda finding: (finding.detected_at, finding.cluster, finding.pod or "", finding.id))


def _is_open(finding: Finding, time: int) -> bool:
    has_ended = finding.resolved_at is not None and parse_time(finding.resolved_at) <= time
    return parse_time(finding.detected_at) <= time and not has_ended
