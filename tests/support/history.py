"""Writes a cluster's events by hand, in virtual time, for tests of the store."""

import msgspec

from pipeline.sources.files import read_files
from pipeline.sources.objects import object_event
from pipeline.store.read.query import run_query
from pipeline.store.write.imports import import_files
from pipeline.store.write.writer import ClusterWriter
from streams import events
from streams.events import Event, Gap, Tick, with_payload
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import SECOND, format_time, parse_time
from tests.support import builders

START = parse_time("2026-03-01T12:00:00Z")
NO_ROOM = "0/1 nodes are available: 1 Insufficient cpu."


def at(seconds):
    return START + round(seconds * SECOND)


def stamp(seconds):
    return format_time(at(seconds))


def api_object(kind, name, namespace="", uid=None, metadata=None, **fields):
    identity = {"name": name, "uid": uid or f"uid-{name}", "creationTimestamp": stamp(0)}
    return {
        "kind": kind,
        "metadata": identity | ({"namespace": namespace} if namespace else {}) | (metadata or {}),
        **fields,
    }


def node(name, ready="True", labels=None, **spec):
    status = {
        "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": ready}],
        "nodeInfo": {"kubeletVersion": "v1.34.3"},
    }
    return api_object("Node", name, metadata={"labels": labels or {}}, spec=spec, status=status)


def pod(name, node=None, cpu="1", rejected=None, since=0, namespace="default", uid=None, metadata=None, **spec):
    """Return a pod of `builders` as a story shows it: with a uid, a phase and the time of its condition."""
    built = builders.pod(name).requests(cpu=cpu).spec(**spec | {"schedulerName": "default-scheduler"})
    built = built.on(node).in_phase("Running") if node else built.in_phase("Pending")
    built = built.with_message(rejected) if rejected else built
    conditions = [condition | {"lastTransitionTime": stamp(since)} for condition in built.at("status.conditions", [])]
    status = built["status"] | {"conditions": conditions}
    return api_object("Pod", name, namespace, uid, metadata, spec=built["spec"], status=status)


def policy(name, generation, target=60):
    rules = [{"metricname": "temperature", "operator": "GreaterThan", "target": target}]
    spec = {"strategies": {"dontschedule": {"rules": rules}}}
    made = api_object("TASPolicy", name, "default", metadata={"generation": generation}, spec=spec)
    return made | {"apiVersion": "telemetry.intel.com/v1alpha1"}


def scheduler_lease(renewed):
    spec = {"holderIdentity": "leader", "leaseDurationSeconds": 15, "renewTime": renewed}
    return api_object("Lease", "kube-scheduler", "kube-system", spec=spec) | {"apiVersion": "coordination.k8s.io/v1"}


class Story:
    """Begins with a list of every kind, which shows kube-system and the given objects."""

    def __init__(self, *objects, cluster_uid="uid-kube-system"):
        self.events, self.now, self._version, self._has_missed = [], 0, 0, False
        self.listing(*WATCHED_KINDS, showing=[api_object("Namespace", "kube-system", uid=cluster_uid), *objects])

    def at(self, seconds):
        self.now = seconds
        return self

    def emit(self, event):
        event.epoch, event.seq = "story", len(self.events) + 1
        self.events.append(event)
        return self

    def mark(self, type, kind):
        return self.emit(Event(at(self.now), type, kind))

    def say(self, type, payload, kind="", namespace="", name=""):
        return self.emit(with_payload(at(self.now), type, payload, kind, namespace, name))

    def see(self, type, thing):
        """An object that was seen before keeps its version."""
        self._version += 1
        thing["metadata"].setdefault("resourceVersion", str(self._version))
        return self.emit(object_event(at(self.now), type, msgspec.json.encode(thing)))

    def add(self, thing):
        return self.see(events.ADDED, thing)

    def modify(self, thing):
        return self.see(events.MODIFIED, thing)

    def delete(self, thing):
        return self.see(events.DELETED, thing)

    def gap(self, kind, reason="disconnected", name="", lost=False):
        return self.say(events.GAP, Gap(reason, lost=lost), kind, name=name)

    def listing(self, *kinds, showing=()):
        for kind in kinds:
            self.mark(events.LIST_BEGIN, kind)
            for thing in showing:
                if thing["kind"] == kind:
                    self.see(events.LISTED, thing)
            self.mark(events.LIST_END, kind)
        return self

    def tick_until(self, seconds, unhealthy=()):
        while self.now < seconds:
            self.at(self.now + 1).say(events.TICK, Tick(tuple(unhealthy)))
        return self

    def miss(self, name, blocked_for=None):
        """On a node n1 with 4 free cores: a pod is rejected, the room comes free, and 30 s later it is bound."""
        self.add(pod(f"{name}-blocker", "n1", cpu="4")).add(pod(name))
        self.tick_until(self.now + 1).modify(pod(name, rejected=NO_ROOM, since=self.now))
        # The last miss may have been one slow attempt, which excuses the scheduler for a minute.
        blocked_for = blocked_for or (60 if self._has_missed else 30)
        self.tick_until(self.now + blocked_for).delete(pod(f"{name}-blocker", "n1", cpu="4"))
        self.tick_until(self.now + 30).modify(pod(name, "n1", since=self.now))
        self._has_missed = True
        return self.tick_until(self.now + 1).delete(pod(name, "n1"))

    def write(self, store, cluster="default", step=None, **options):
        commit_all(store, self.events, cluster, step, **options)
        return store


def commit_all(store, log, cluster="default", step=None, **options):
    """Goes on where the store's last commit ended, and returns the finding changes."""
    changes, step = [], step or len(log)
    with ClusterWriter.open(store, cluster, **options) as writer:
        for start in range(writer.position.get("next", 0), len(log), step):
            writer.append(log[start : start + step])
            changes += writer.commit({"next": min(start + step, len(log))})
    return changes


def rows(store, sql):
    return run_query(store, sql).rows


def contents(folder):
    """Every file's bytes, and every folder."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def audited_findings(path, store):
    """What `audit -o json` prints, without the second that a process takes to start."""
    files = read_files([path])
    return msgspec.json.decode(
        msgspec.json.encode(import_files(store, files.cluster or "default", files, Config()).findings)
    )
