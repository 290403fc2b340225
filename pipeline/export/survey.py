"""Folds the whole cluster through a finding's stretches once, and notes what a scope can be chosen from."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pipeline.export.intervals import Interval
from pipeline.store.read.history import History
from streams.events import OBJECT_TYPES, Event, object_key
from streams.findings import Finding
from streams.model import (
    ASSUMED_POD,
    Change,
    Processor,
    Revision,
    SchedulingCycle,
    WatchStatus,
    filters_named,
    parse_message,
)
from streams.objects import WATCHED_KINDS, Pod, Reference
from streams.settings import Config


@dataclass(frozen=True)
class InitialState:
    """What the fold knew when a stretch began."""

    interval: Interval
    config: Config
    watches: WatchStatus
    held: dict[str, set[str]]  # keys by kind


class Survey:
    """Every version of every record during a finding's stretches, and the objects that the finding names."""

    def __init__(self, history: History, episodes: list[Finding], intervals: list[Interval]) -> None:
        self.episodes = episodes
        self.finding = episodes[-1]
        self.causes = {(kind, key) for each in episodes for kind, _, key in [(each.cause or "").partition("/")]}
        self.starts: list[InitialState] = []
        self.records: dict[str, list[Any]] = defaultdict(list)  # by kind, every version that the state held
        # For each filter that was blamed, a node that it kept the finding's pod off.
        self.objectors: dict[str, str] = {}
        self.revisions: dict[Reference, list[Revision]] = {}
        self.unreadable: set[tuple[str, str]] = set()  # kind and key; each leaves a blind spot
        self.version_text = ""
        self._queued_at: dict[str, int] = {}
        self._queued_for: dict[str, int] = {}
        for interval in intervals:
            self._fold(history, interval)

    def versions_of(self, kind: str, key: str | None) -> list[Any]:
        return [record for record in self.records[kind] if record.key == key]

    def backlog(self) -> list[str]:
        """The pods that the scheduler was slow to try, slowest first."""
        return sorted(self._queued_for, key=lambda key: (-self._queued_for[key], key))

    def _fold(self, history: History, interval: Interval) -> None:
        cluster = self.finding.cluster
        processor = history.processor_at(cluster, interval.start, detect=False)
        state, tables = processor.cluster, processor.cluster.tables
        processor.add_listener(self._note_assumption)
        held: dict[str, set[str]] = {kind: set(tables[kind]) for kind in WATCHED_KINDS if kind in tables}
        self.starts.append(InitialState(interval, processor.config, deepcopy(state.watches), held))
        for kind in (*held, ASSUMED_POD):
            self.records[kind] += tables[kind].values()
        for key in processor.cluster.pending:
            self._note_queue(processor, key)
        self._note_objectors(processor)
        for event in history.events(cluster, since=interval.start + 1, until=interval.end, skip_inert=True):
            if event.type in OBJECT_TYPES and event.kind in tables:
                self._fold_object(processor, event)
            else:
                processor.apply(event)
        for key in list(self._queued_at):
            self._leave_queue(processor, key)
        self.revisions = processor.policy_revisions()
        self.version_text = state.setup.version_text

    def _fold_object(self, processor: Processor, event: Event) -> None:
        key, table = object_key(event.namespace, event.name), processor.cluster.tables[event.kind]
        old, errors = table.get(key), processor.errors
        processor.apply(event)
        if processor.errors > errors:
            self.unreadable.add((event.kind, key))
        new = table.get(key)
        if new is old:
            return
        if new is not None:
            self.records[event.kind].append(new)
        if event.kind == "Pod":
            self._note_queue(processor, key)
            if key == self.finding.pod and isinstance(new, Pod) and new.rejection != (old and old.rejection):
                self._note_objectors(processor)

    def _note_assumption(self, change: Change) -> None:
        if change.kind == ASSUMED_POD and change.new:
            self.records[ASSUMED_POD].append(change.new)

    def _note_queue(self, processor: Processor, key: str) -> None:
        pod = processor.cluster.pending.get(key)
        if pod and pod.rejection is None and not pod.spec.gates:
            self._queued_at.setdefault(key, processor.time)
        elif key in self._queued_at:
            self._leave_queue(processor, key)

    def _leave_queue(self, processor: Processor, key: str) -> None:
        waited = processor.time - self._queued_at.pop(key)
        if waited >= processor.cluster.setup.backoff:
            self._queued_for[key] = waited

    def _note_objectors(self, processor: Processor) -> None:
        """A rejection is accounted for only if each filter that it blames objects to some node."""
        pod, nodes = processor.cluster.pending.get(self.finding.pod or ""), processor.cluster.nodes
        if pod is None or not pod.rejection:
            return
        plugins = filters_named(parse_message(pod.rejection, knows_added_affinity=True).unschedulable_plugins)
        with processor.cluster.fork() as fork:
            cycle = SchedulingCycle(fork.unbind(pod), processor.cluster, plugins)
            for plugin in cycle.filters:
                candidates = (self.objectors.get(plugin.name, ""), self.finding.node or "", *sorted(nodes))
                if name := next(cycle.nodes_rejected_by(plugin, candidates), None):
                    self.objectors[plugin.name] = name
