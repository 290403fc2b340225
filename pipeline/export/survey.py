"""Folds the whole cluster through a finding's stretches once, and notes what a scope can be chosen from."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pipeline.export.stretches import Stretch
from pipeline.store.read.history import History
from streams.events import OBJECT_TYPES, Event, object_key
from streams.findings import Finding
from streams.fit import filters_for
from streams.fit.explain import lifted
from streams.fit.messages import blame
from streams.kinds.kind import Reference
from streams.kinds.pod import Pod
from streams.kinds.registry import WATCHED_KINDS
from streams.policy.history import Revision
from streams.processor import Processor
from streams.settings import Config
from streams.state.cluster import ASSUMPTION
from streams.state.visibility import Visibility


@dataclass(frozen=True)
class InitialState:
    """What the fold knew when a stretch began."""

    stretch: Stretch
    config: Config
    visibility: Visibility
    held: dict[str, set[str]]  # keys by kind


class Survey:
    """Every version of every record during a finding's stretches, and the objects that the finding names."""

    def __init__(self, history: History, episodes: list[Finding], stretches: list[Stretch]) -> None:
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
        for stretch in stretches:
            self._fold(history, stretch)

    def versions_of(self, kind: str, key: str | None) -> list[Any]:
        return [record for record in self.records[kind] if record.key == key]

    def backlog(self) -> list[str]:
        """The pods that the scheduler was slow to try, slowest first."""
        return sorted(self._queued_for, key=lambda key: (-self._queued_for[key], key))

    def _fold(self, history: History, stretch: Stretch) -> None:
        cluster = self.finding.cluster
        processor = history.processor_at(cluster, stretch.start, detect=False)
        context, tables = processor.context, processor.state.tables
        held: dict[str, set[str]] = {kind: set(tables[kind]) for kind in WATCHED_KINDS if kind in tables}
        self.starts.append(InitialState(stretch, processor.config, deepcopy(context.visibility), held))
        for kind in (*held, ASSUMPTION):
            self.records[kind] += tables[kind].values()
        for key in processor.state.pending:
            self._note_queue(processor, key)
        self._note_objectors(processor)
        for event in history.events(cluster, since=stretch.start + 1, until=stretch.end, skip_inert=True):
            if event.type in OBJECT_TYPES and event.kind in tables:
                self._fold_object(processor, event)
            else:
                processor.apply(event)
        for key in list(self._queued_at):
            self._leave_queue(processor, key)
        self.revisions = {
            (kind, key): past for kind, each in context.history.by_kind.items() for key, past in each.by_key.items()
        }
        self.version_text = context.setup.version_text

    def _fold_object(self, processor: Processor, event: Event) -> None:
        key, table = object_key(event.namespace, event.name), processor.state.tables[event.kind]
        old, errors = table.get(key), processor.context.errors
        processor.apply(event)
        if processor.context.errors > errors:
            self.unreadable.add((event.kind, key))
        new = table.get(key)
        if new is old:
            return
        if new is not None:
            self.records[event.kind].append(new)
        if (change := processor.state.last_change) and change.kind == ASSUMPTION and change.new:
            self.records[ASSUMPTION].append(change.new)
        if event.kind == "Pod":
            self._note_queue(processor, key)
            if key == self.finding.pod and isinstance(new, Pod) and new.rejection != (old and old.rejection):
                self._note_objectors(processor)

    def _note_queue(self, processor: Processor, key: str) -> None:
        pod = processor.state.pending.get(key)
        if pod and pod.rejection is None and not pod.rules.gates:
            self._queued_at.setdefault(key, processor.time)
        elif key in self._queued_at:
            self._leave_queue(processor, key)

    def _leave_queue(self, processor: Processor, key: str) -> None:
        waited = processor.time - self._queued_at.pop(key)
        if waited >= processor.context.setup.backoff:
            self._queued_for[key] = waited

    def _note_objectors(self, processor: Processor) -> None:
        """A rejection is accounted for only if each filter that it blames objects to some node."""
        pod, nodes = processor.state.pending.get(self.finding.pod or ""), processor.state.nodes
        if pod is None or not pod.rejection:
            return
        blamed = blame(pod.rejection, knows_added_affinity=True).filters
        with lifted(pod, processor.state, processor.context.setup) as subject:
            for each in (each for each in filters_for(subject) if each.name in blamed):
                candidates = (self.objectors.get(each.name, ""), self.finding.node or "", *sorted(nodes))
                if name := next((name for name in candidates if name in nodes and each.obstacles(nodes[name])), None):
                    self.objectors[each.name] = name
