"""Stages requeue misses in a real store, through the real fold, without waiting for any grace period."""

import itertools
import json
import time
from contextlib import asynccontextmanager

from pipeline.runtime.services import Services
from pipeline.sources.objects import object_event
from pipeline.store.write.writer import ClusterWriter
from streams import events
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import MINUTE, SECOND, format_time
from tests.support import manifests
from tests.support.history import scheduler_lease

TAINT = {"key": "busy", "effect": "NoSchedule"}
REJECTION = "0/1 nodes are available: 1 node(s) had untolerated taint {busy: }."


class Stage:
    """One cluster's life, which goes on while the processes that watch it come and go."""

    def __init__(self, store, cluster="prod"):
        self.store, self.cluster = store, cluster
        self._time = time.time_ns() // 1000 - 30 * MINUTE
        self._versions = itertools.count(1)
        self._pods = {}

    @asynccontextmanager
    async def watched(self, alerts=None, listen=None, from_start=False):
        """As one run of a long-running command."""
        async with Services(listen, alerts) as self.services:
            with ClusterWriter.open(self.store, self.cluster, from_start=from_start) as self.writer:
                self.writer.quiet = from_start
                self.services.attach(self.writer)
                if not self.writer.processor.time:
                    self._list_nothing()
                yield self
                await self.services.detach(self.writer)

    def miss(self, *names, node="n1", namespace="default", annotations=None):
        """Pods that a node's taint rejected are not retried when it goes. Returns the findings."""
        tainted = manifests.node(node, pods=1000) | {"spec": {"taints": [TAINT]}}
        self._change(events.ADDED, tainted)
        for name in names:
            pod = manifests.pod(name, namespace=namespace, nodeSelector={manifests.HOSTNAME: node})
            pod["metadata"]["annotations"] = annotations or {}
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": REJECTION}
            condition["lastTransitionTime"] = format_time(self._time)
            self._pods[name] = pod | {"status": {"phase": "Pending", "conditions": [condition]}}
            self._change(events.ADDED, self._pods[name])
        self.wait(2)
        self._change(events.MODIFIED, tainted | {"spec": {}})
        return self.wait(21)

    def delete(self, *names):
        for name in names:
            self._change(events.DELETED, self._pods.pop(name))
        return self.commit()

    def lose_sight_of(self, kind):
        self.writer.append([events.with_payload(self._time, events.GAP, events.Gap("forbidden"), kind)])
        self.commit()

    def wait(self, seconds):
        for _ in range(seconds):
            self._time += SECOND
            self._change(events.MODIFIED, scheduler_lease(format_time(self._time)))
            self.writer.append([events.with_payload(self._time, events.TICK, events.Tick())])
        return self.commit()

    def commit(self):
        changes = self.writer.commit()
        self.services.committed(self.writer, changes)
        return changes

    def _list_nothing(self):
        self.writer.append([events.with_payload(self._time, events.CONFIG, Config(server_version="1.34.3"))])
        for mark in (events.LIST_BEGIN, events.LIST_END):
            self.writer.append(events.Event(self._time, mark, kind) for kind in WATCHED_KINDS)
        self._change(events.ADDED, manifests.namespace("default"))
        self.wait(1)

    def _change(self, type, obj):
        identity = {"uid": f"uid-{obj['metadata']['name']}", "resourceVersion": str(next(self._versions))}
        obj = obj | {"metadata": {"creationTimestamp": format_time(self._time), **obj["metadata"], **identity}}
        self.writer.append([object_event(self._time, type, json.dumps(obj).encode())])
