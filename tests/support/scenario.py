"""Plays a cluster's life to the processor in virtual time."""

from copy import deepcopy

import msgspec

from streams import events
from streams.events import Event, Gap, LogNote, MetricSample, Tick, with_payload
from streams.processor import Processor
from streams.registry import REQUIRED_KINDS, WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import SECOND, format_time, parse_time
from tests.support.builders import thing

START = parse_time("2026-03-01T12:00:00Z")
_STEP = 1000


def seconds(stamp):
    """Since the start."""
    return round((parse_time(stamp) - START) / SECOND)


def _identity(built):
    return built["kind"], built["metadata"].get("namespace", ""), built["metadata"]["name"]


class Scenario:
    """It begins with a list of `objects`, at second 0. A scheduler renews its Lease, and metrics are polled."""

    def __init__(self, *objects, lease=True, mid_life=False, clock_behind=0, **config):
        self.processor = Processor("test")
        self.events = []
        self.changes = []
        self.objects = {}
        self.blind = set()
        self.samples = {}
        self.now = START
        self.leader = "first" if lease else None
        self._clock_behind = clock_behind * SECOND  # the scheduler's
        self._version = 0
        self.send(with_payload(0, events.CONFIG, Config(**config)))
        if mid_life:
            self._mark_each(events.PARTIAL, "*")
            for built in objects:
                self._send_object(events.MODIFIED, self._stamp(built))
        else:
            for built in (*objects, *([self._lease()] if lease else [])):
                self._stamp(built)
            self.list("*")

    def send(self, event):
        self.now += _STEP
        event.time = self.now
        self.events.append(event)
        effect = self.processor.apply(event)
        self.changes += self.processor.take_findings()
        return effect

    def mark(self, type, kind):
        self.send(Event(0, type, kind))
        return self

    def put(self, *objects):
        for built in objects:
            known = _identity(built) in self.objects
            self._send_object(events.MODIFIED if known else events.ADDED, self._stamp(built))
        return self

    def delete(self, *objects):
        for built in objects:
            self._send_object(events.DELETED, self._stamp(built))
            del self.objects[_identity(built)]
        return self

    def reject(self, pod, *reasons, **options):
        return self.put(pod, pod.rejected(*reasons, **options))

    def bind(self, pod, node):
        return self.put(*([] if _identity(pod) in self.objects else [pod]), pod.on(node))

    def reject_again(self, pod, seconds_ago=0, reporter="default-scheduler"):
        """An attempt with the same message leaves only an Event."""
        latest = self.objects[_identity(pod)]
        event = thing("Event", f"attempt-{self._version}", "default", reason="FailedScheduling")
        event |= {"involvedObject": latest["metadata"], "message": latest["status"]["conditions"][0]["message"]}
        event["reportingComponent"] = reporter
        return self.put(event.set("eventTime", format_time(self.now - self._clock_behind - seconds_ago * SECOND)))

    def measure(self, metric="heat", **values):
        self.samples[metric] = {node: str(value) for node, value in values.items()}
        self.send(with_payload(0, events.METRICS, MetricSample(self.samples[metric]), events.METRIC, name=metric))
        return self

    def log(self, pod, topic, **fields):
        self.send(with_payload(0, events.LOG, LogNote(topic, **fields), "Pod", "default" if pod else "", pod))
        return self

    def tick(self, *unhealthy, epoch="", behind=None):
        event = with_payload(0, events.TICK, Tick(unhealthy, behind or {}))
        event.epoch, event.seq = epoch, len(self.events)
        self.send(event)
        return self

    def cut(self, kind, lost=False):
        """From here on, changes of the kind are not sent."""
        self.blind.add(kind)
        self.send(with_payload(0, events.GAP, Gap("disconnected", lost=lost), kind))
        return self

    def resume(self, kind):
        self.blind.discard(kind)
        return self.mark(events.RESUMED, kind)

    def list(self, kind):
        self.blind.discard(kind)
        self._mark_each(events.LIST_BEGIN, kind)
        for stamped in self.objects.values():
            if kind in ("*", stamped["kind"]):
                self._send_object(events.LISTED, stamped)
        return self._mark_each(events.LIST_END, kind)

    def _mark_each(self, type, kind):
        """A mark of every kind leaves the optional ones out. Theirs take no time."""
        for optional in WATCHED_KINDS:
            if kind == "*" and optional not in REQUIRED_KINDS:
                self.now -= _STEP
                self.mark(type, optional)
        return self.mark(type, kind)

    def wait(self, duration, each_second=None):
        for _ in range(duration):
            self.now = (self.now // SECOND + 1) * SECOND
            self.mark("PASSING", "")  # a type that the fold does not know still moves its clock
            if each_second:
                each_second()
            if self.now // SECOND % 2 == 0:
                self.renew()
                for metric, values in self.samples.items():
                    self.measure(metric, **values)
        return self

    def renew(self):
        return self.put(self._lease()) if self.leader else self

    def findings(self, kind=None):
        latest = {finding.id: finding for finding in self.changes}
        return [finding for finding in latest.values() if kind in (None, finding.kind)]

    def alarms(self):
        assert self.processor.errors == 0
        return [(each.kind, each.pod) for each in self.findings() if each.severity != "info"]

    def only(self, kind):
        (finding,) = self.findings(kind)
        return finding

    def fitting(self, key="default/p"):
        return [node.node for node in self.processor.explain(key).nodes if node.verdict == "fits"]

    def _lease(self):
        renewed = format_time(self.now - self._clock_behind)
        spec = {"holderIdentity": self.leader, "leaseDurationSeconds": 15, "renewTime": renewed}
        return thing("Lease", "kube-scheduler", "kube-system", spec=spec)

    def _stamp(self, built):
        self._version += 1
        known = self.objects.get(_identity(built))
        stamped = self.objects[_identity(built)] = deepcopy(built)
        uid = known["metadata"]["uid"] if known else built["metadata"].get("uid", f"uid-{self._version}")
        stamped["metadata"] |= {"uid": uid, "resourceVersion": str(self._version)}
        return stamped

    def _send_object(self, type, stamped):
        if self.blind.isdisjoint({"*", stamped["kind"]}):
            metadata, body = stamped["metadata"], msgspec.Raw(msgspec.json.encode(dict(stamped)))
            self.send(Event(0, type, *_identity(stamped), metadata["uid"], metadata["resourceVersion"], body))


def passes(filters, node):
    """Whether no filter rejects the node, worked out with no index."""
    return not any(plugin.obstacles(node) for plugin in filters)


def last_change(state):
    return next(state.changes.since(0), None)
