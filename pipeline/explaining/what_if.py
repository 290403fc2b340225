"""Reads the changes that `what-if` is given, and runs them on the state that an inquiry holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.explaining.inquiry import Inquiry
from streams.model import WORKLOAD_KINDS, Experiment, Fork, ManifestError, Outcome, affects_scheduling, cause_of
from streams.objects import READERS, WATCHED_KINDS, Node, matches, parse_selector
from streams.timestamps import format_clock, format_time
from streams.wording import abridged, counted

_MOST_ADDED = 5000


@dataclass(frozen=True)
class Proposal:
    """The changes as they were typed. They are made in the order of these fields."""

    undo: Sequence[str] = ()
    add: Sequence[str] = ()
    lose: Sequence[str] = ()
    drain: Sequence[str] = ()
    apply: Sequence[Path] = ()
    namespace: str = "default"  # of objects that name none


class WhatIf:
    def __init__(self, inquiry: Inquiry, proposal: Proposal) -> None:
        self._inquiry = inquiry
        self._proposal = proposal
        self._state = inquiry.processor.cluster

    def outcome(self, fork: Fork) -> Outcome:
        """Make the changes in this fork of the inquiry's cluster, and return what comes of them."""
        proposal = self._proposal
        drained = [self._node(name) for name in proposal.drain]
        lost = {selector: self._selected(selector) for selector in proposal.lose}
        experiment = self._inquiry.processor.experiment(fork)
        notes = [self._undo(experiment, name) for name in proposal.undo]
        notes += [self._add(experiment, text) for text in proposal.add]
        for text, nodes in lost.items():
            experiment.lose(nodes, () if text in (node.key for node in nodes) else parse_selector(text))
            notes.append(f"Lost {counted(len(nodes), 'node')}: {abridged([node.key for node in nodes])}.")
        for node in drained:
            if node.key in self._state.nodes:
                experiment.drain(self._state.nodes[node.key])
                notes.append(f"Drained {node.key}.")
        notes += [self._apply(experiment, path) for path in proposal.apply]
        return replace(experiment.outcome(notes), context=self._inquiry.context)

    def _node(self, name: str) -> Node:
        if name not in self._state.nodes:
            raise UserError(f"{self._inquiry.cluster} has no node {name!r} at {format_time(self._inquiry.moment)}")
        return self._state.nodes[name]

    def _selected(self, text: str) -> list[Node]:
        if text in self._state.nodes:
            return [self._state.nodes[text]]
        try:
            selector = parse_selector(text)
        except ValueError as error:
            raise UserError(f"--lose takes a node or a label selector such as zone=a: {error}") from None
        nodes = [node for _, node in sorted(self._state.nodes.items()) if matches(selector, node.labels)]
        if not nodes:
            raise UserError(f"no node matches {text!r} at {format_time(self._inquiry.moment)}")
        return nodes

    def _add(self, experiment: Experiment, text: str) -> str:
        match = re.fullmatch(r"([^:]+)(?::([0-9]{1,9}))?", text)
        if not match or not 1 <= int(match[2] or 1) <= _MOST_ADDED:
            raise UserError(f"--add takes NODE or NODE:COUNT, with a count from 1 to {_MOST_ADDED}, not {text!r}")
        experiment.add(self._node(match[1]), int(match[2] or 1))
        return f"Added {counted(int(match[2] or 1), 'node')} like {match[1]}."

    def _apply(self, experiment: Experiment, path: Path) -> str:
        from pipeline.sources.files.formats.manifest import read_manifests  # it brings in every reader of files

        manifests = read_manifests(path)
        if not any(map(affects_scheduling, manifests)):
            raise UserError(f"{path} holds no pod, workload or other object that bears on scheduling")
        try:
            experiment.apply(manifests, self._proposal.namespace)
        except ManifestError as error:
            raise UserError(f"{path} cannot be applied: {error}") from None
        return f"Applied {path}."

    def _undo(self, experiment: Experiment, name: str) -> str:
        from pipeline.explaining.last_change import last_change  # a live cluster's answer does without the store
        from pipeline.explaining.stored_inquiry import StoredInquiry

        inquiry, (written_kind, _, key) = self._inquiry, name.partition("/")
        assert isinstance(inquiry, StoredInquiry)
        kind = next((each for each in READERS if each.lower() == written_kind.lower()), None)
        if kind is None or not key:
            raise UserError(f"--undo takes Kind/name or Kind/namespace/name of a watched kind, not {name!r}")
        key = f"{self._proposal.namespace}/{key}" if WATCHED_KINDS[kind].namespaced and "/" not in key else key
        found = last_change(inquiry.history, inquiry.cluster, kind, key, inquiry.moment)
        if found is None:
            raise UserError(f"the history holds no change to {kind}/{key} up to {format_time(inquiry.moment)}")
        if found.earlier_manifest:
            experiment.apply([found.earlier_manifest], self._proposal.namespace)
        elif kind in WORKLOAD_KINDS:
            experiment.delete_workload(f"{kind}/{key}")
        else:
            experiment.undo(found.change)
        return f"Undid this: at {format_clock(found.change.time)}, {cause_of(found.change).clause}."
