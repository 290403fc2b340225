"""The soak's own watch of the cluster, which shares no code with the watcher under test."""

import gzip
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from contextlib import contextmanager, suppress

import msgspec
import urllib3

from pipeline.lab.manifests import key_of
from streams.timestamps import SECOND, format_time, parse_time

_COLLECTIONS = {
    "/api/v1": "namespaces nodes pods persistentvolumes persistentvolumeclaims events",
    "/apis/apps/v1": "deployments replicasets statefulsets daemonsets controllerrevisions",
    "/apis/batch/v1": "jobs",
    "/apis/policy/v1": "poddisruptionbudgets",
    "/apis/storage.k8s.io/v1": "storageclasses csinodes csidrivers",
    "/apis/coordination.k8s.io/v1/namespaces/kube-system": "leases",
}


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Head(msgspec.Struct):
    kind: str
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw
    time: str = ""


def now():
    return time.time_ns() // 1000


@contextmanager
def recorded(plane, path, on_change):
    """Writes a watch recording. `on_change(type, object)` is called for pods and claims, on the watch's thread."""
    lock = threading.Lock()
    http = urllib3.PoolManager(ca_certs=str(plane.ca_file), headers={"Authorization": f"Bearer {plane.token}"})

    def follow(collection):
        version = "0"
        with suppress(urllib3.exceptions.HTTPError):  # the control plane has stopped
            while True:
                url = f"{plane.url}{collection}?watch=1&resourceVersion={version}"
                for text in http.request("GET", url, preload_content=False, retries=False):
                    line = msgspec.json.decode(text, type=_Line)
                    assert line.type != "ERROR", text
                    head = msgspec.json.decode(line.object, type=_Head)
                    version = head.metadata.resource_version
                    with lock:
                        if file.closed:
                            return
                        line.time = format_time(now())
                        file.write(msgspec.json.encode(line) + b"\n")
                    if head.kind in ("Pod", "PersistentVolumeClaim"):
                        on_change(line.type, msgspec.json.decode(line.object))

    paths = [f"{root}/{plural}" for root, plurals in _COLLECTIONS.items() for plural in plurals.split()]
    watches = [threading.Thread(target=follow, args=(each,), daemon=True) for each in paths]
    with gzip.open(path, "wb", compresslevel=1) as file:
        for watch in watches:
            watch.start()
        try:
            yield
            assert all(watch.is_alive() for watch in watches), "a watch ended, so the recording is not whole"
        finally:
            with lock:
                file.close()


class Recording:
    """Every version of every object in a watch recording. Times are in microseconds."""

    def __init__(self, path):
        self._versions = defaultdict(lambda: defaultdict(list))  # kind, key: (time, JSON or None once deleted)
        self.start = self.end = 0
        with gzip.open(path) as file:
            for text in file:
                line = msgspec.json.decode(text, type=_Line)
                self.end = parse_time(line.time)
                self.start = self.start or self.end
                head = msgspec.json.decode(line.object, type=_Head)
                if head.kind != "Event" and line.type in ("ADDED", "MODIFIED", "DELETED"):
                    key = key_of({"metadata": msgspec.to_builtins(head.metadata)})
                    self._versions[head.kind][key].append((self.end, None if line.type == "DELETED" else line.object))

    def times(self, kind, key):
        return [time for time, _ in self._versions[kind].get(key, ())]

    def at(self, kind, key, time):
        """The object as it was then, or None."""
        index = bisect_right(self.times(kind, key), time)
        written = self._versions[kind][key][index - 1][1] if index else None
        return None if written is None else msgspec.json.decode(written)

    def during(self, kind, key, start, end):
        """Each of its versions in that span, with None for a time without the object."""
        return [self.at(kind, key, time) for time in (start, *(t for t in self.times(kind, key) if start < t <= end))]

    def every(self, kind, time):
        return [found for key in self._versions[kind] if (found := self.at(kind, key, time))]

    def pod_hours(self):
        lived = 0
        for versions in self._versions["Pod"].values():
            ends = [time for time, _ in versions[1:]] + [self.end]
            lived += sum(end - time for (time, pod), end in zip(versions, ends, strict=True) if pod is not None)
        return lived / SECOND / 3600
