"""Answers `why` and `what-if` from one read of a live cluster, which lists only what the question needs."""

import asyncio
import logging
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.errors import UserError
from pipeline.explaining.inquiry import Inquiry
from pipeline.explaining.question import Question
from pipeline.progress import ProgressBars
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.clock import Clock
from pipeline.sources.cluster.lister import EVERY_NAMESPACE, Lister
from pipeline.sources.cluster.resources import Resource, watched_resources
from pipeline.terminal import printable
from streams.events import Gap
from streams.model import Processor
from streams.objects import KUEUE_WORKLOAD, LEASE_KINDS, Kind
from streams.settings import Config
from streams.wording import abridged

log = logging.getLogger(__name__)

_NODE_EVENTS_NAMESPACE = "default"  # where the Events about objects with no namespace go


class LiveInquiry(Inquiry):
    """Questions about a cluster as it is now. Making one reads the cluster, and may raise UserError."""

    def __init__(self, kubeconfig: Path | None, context: str | None, config: Config, question: Question) -> None:
        self._question = question
        self._processor = Processor("live")
        self._processor.stop_detecting()
        with closing(ProgressBars()) as bars:
            self._gaps = asyncio.run(self._read(kubeconfig, context, config, bars))
        super().__init__(f"context {self.context}", self._processor.time)
        self._check_what_was_read()

    @cached_property
    def processor(self) -> Processor:
        return self._processor

    async def _read(
        self, kubeconfig: Path | None, context: str | None, config: Config, bars: ProgressBars
    ) -> dict[str, Gap]:
        clock, resources = Clock(), watched_resources(config)
        async with Api(kubeconfig, context, clock) as api:
            self.context = api.credentials.context
            self.namespace = self._question.namespace or api.credentials.namespace
            self._namespaces = self._question.namespaces(self.namespace)
            lister = Lister(api, clock, self._processor.apply, bars)
            # A drain that knew only some disruption budgets would pass for safe.
            fallback = () if self._question.is_what_if else self._namespaces

            async def list_kinds(wanted: list[Resource]) -> None:
                await lister.list({each: self._where_to_list(each) for each in wanted}, fallback)

            storage = [each for each in resources if _is_storage(each.kind)]
            # An Event is matched to the objects that are held, and a Lease that was read early would look lapsed.
            last = [each for each in resources if each.kind.name in ("Event", *LEASE_KINDS)]
            await lister.begin(config)
            await list_kinds([each for each in resources if each not in storage and each not in last])
            if self._needs_storage():
                await list_kinds(storage)
            await list_kinds(last)
            await lister.end()
        return lister.gaps

    def _where_to_list(self, resource: Resource) -> tuple[str, ...]:
        kind = resource.kind
        if self._question.is_cluster_wide or resource.name or not kind.namespaced or _bears_on_other_namespaces(kind):
            return EVERY_NAMESPACE
        return self._namespaces_with_events() if kind.name == "Event" else self._namespaces

    def _namespaces_with_events(self) -> tuple[str, ...]:
        """Return the question's namespaces, and those of pending pods and of DaemonSets' pods that are not ready."""
        state = self._processor.cluster
        if state.watches.first_unseen(["Pod"]):
            return self._namespaces
        pods = (pod for pod in state.pods.values() if not pod.ready)
        others = {pod.namespace for pod in pods if pod.is_pending or pod.owner.startswith("DaemonSet/")}
        return tuple(sorted({*self._namespaces, *others, _NODE_EVENTS_NAMESPACE}))

    def _needs_storage(self) -> bool:
        """Return whether a pod that may be judged has a volume. A remedy is tried on pending pods of any namespace."""
        question = self._question
        return question.is_what_if or any(
            pod.is_pending or question.is_cluster_wide or pod.namespace in self._namespaces
            for pod in self._processor.cluster.pods.values()
            if pod.claims or pod.disks
        )

    def _check_what_was_read(self) -> None:
        """Raise UserError for a question that cannot be answered, and say what the answer to another one lacks."""
        question, gaps = self._question, self._gaps
        if question.is_what_if and (gap := gaps.get("Node") or gaps.get("Pod")):
            raise UserError(f"what-if needs every node and pod, which {self.cluster} cannot list: {gap.message}")
        is_about_namespace = not (question.name or question.is_cluster_wide)
        if is_about_namespace and "Namespace" not in gaps and self.namespace not in self._processor.cluster.namespaces:
            raise UserError(f"{self.cluster} has no namespace {self.namespace}")
        by_reason: dict[str, list[str]] = {}
        for kind in sorted(gaps, key=lambda kind: (kind not in ("Node", "Pod"), kind)):
            by_reason.setdefault(gaps[kind].reason, []).append(kind)
        for reason, kinds in by_reason.items():
            log.warning("%s", printable(f"Not everything could be listed ({reason}): {abridged(kinds, 4)}."))

    def _no_such_pod(self, key: str) -> UserError:
        if "Pod" not in self._gaps:
            return super()._no_such_pod(key)
        return UserError(
            f"{self.cluster} shows no pod or workload {key}, and not every pod: {self._gaps['Pod'].message}"
        )


def _is_storage(kind: Kind[Any]) -> bool:
    return kind.group == "storage.k8s.io" or kind.name in ("PersistentVolume", "PersistentVolumeClaim")


def _bears_on_other_namespaces(kind: Kind[Any]) -> bool:
    """Return whether a filter reads the kind, or it tells of a node's agents, of victims or of who holds a quota."""
    return kind.affects_fit or kind.name in ("DaemonSet", "PodDisruptionBudget") or kind.group == KUEUE_WORKLOAD.group
