"""The simulation's clock and agenda, and the recording that it writes."""

import heapq
import random
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any, BinaryIO

import msgspec

Json = dict[str, Any]

START = datetime(2025, 6, 2, 9, tzinfo=UTC).timestamp()
LIST_SECONDS = 1.9  # the recording format gives a list two seconds
_SECONDS_PER_WRITE = 0.0002
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=1024)
def _second(time: int) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def stamp(time: float) -> str:
    return _second(int(time)) + "Z"


def micro_stamp(time: float) -> str:
    return f"{_second(int(time))}.{int(time % 1 * 1e6):06}Z"


def field_set(value: Any) -> Json:
    """A value's FieldsV1, as managedFields has it."""
    if isinstance(value, dict):
        return {".": {}} | {f"f:{name}": field_set(each) for name, each in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        for key in ("mountPath", "uid", "containerPort", "name", "type", "ip"):
            if key in value[0]:
                return {".": {}} | {f"k:{_encode({key: each[key]}).decode()}": field_set(each) for each in value}
    return {}


def frozen(value: Any) -> msgspec.Raw:
    return msgspec.Raw(_encode(value))


def managed(manager: str, time: str, fields: Any, api_version: str = "v1", subresource: str = "") -> Json:
    entry = {"manager": manager, "operation": "Update", "apiVersion": api_version, "time": time}
    return (
        entry | {"fieldsType": "FieldsV1", "fieldsV1": fields} | ({"subresource": subresource} if subresource else {})
    )


class Object:
    kind = ""

    def __init__(self, tape: "Tape", name: str, namespace: str = "") -> None:
        self.name, self.namespace = name, namespace
        self.key = f"{namespace}/{name}" if namespace else name
        self.uid = tape.uid()
        self.created = tape.now if tape.now >= START else tape.now - tape.random.uniform(0, 30 * 86400)
        self.version = 0

    def metadata(self) -> Json:
        names = {"name": self.name, "namespace": self.namespace} if self.namespace else {"name": self.name}
        return names | {"uid": self.uid, "resourceVersion": str(self.version), "creationTimestamp": stamp(self.created)}

    def render(self) -> Json:
        raise NotImplementedError


class Plain(Object):
    """An object that the simulation knows only as JSON."""

    def __init__(self, tape: "Tape", api_version: str, kind: str, key: str, body: Json, **metadata: Any) -> None:
        namespace, _, name = key.rpartition("/")
        super().__init__(tape, name, namespace)
        self.kind, self.api_version, self.body, self.more_metadata = kind, api_version, body, metadata
        self._fields = frozen(field_set(body))

    def render(self) -> Json:
        managers = [managed("kube-controller-manager", stamp(self.created), self._fields, self.api_version)]
        metadata = self.metadata() | self.more_metadata | {"managedFields": managers}
        return {"kind": self.kind, "apiVersion": self.api_version, "metadata": metadata} | self.body


class Tape:
    """Deaf until its first list, and again from a lost watch to the next list."""

    def __init__(self, output: BinaryIO, seed: int) -> None:
        self.random = random.Random(seed)
        self._names: set[str] = set()
        self.now = START - 600
        self.lines = 0
        self._output = output
        self._listening = False
        self._live: dict[str, dict[str, Object]] = {}
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order, self._versions = count(), count(48_000_000)

    def uid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def suffix(self, length: int = 5) -> str:
        return "".join(self.random.choices(_LETTERS, k=length))

    def new_name(self, prefix: str) -> str:
        """Among a DaemonSet's 5,000 pods two random suffixes are likely to be the same, and a name must be unique."""
        while (name := f"{prefix}-{self.suffix()}") in self._names:
            pass
        self._names.add(name)
        return name

    def digest(self, length: int = 64) -> str:
        return f"{self.random.getrandbits(4 * length):0{length}x}"

    def save(self, obj: Object) -> None:
        table = self._live.setdefault(obj.kind, {})
        change = "MODIFIED" if obj.uid in table else "ADDED"
        table[obj.uid] = obj
        self._write_version(change, obj)

    def delete(self, obj: Object) -> None:
        del self._live[obj.kind][obj.uid]
        self._write_version("DELETED", obj)

    def write(self, change: str, body: Json) -> None:
        if self._listening:
            self._output.write(_encode({"time": micro_stamp(self.now), "type": change, "object": body}) + b"\n")
            self.lines += 1

    def lose_watches(self) -> None:
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}
        self.write("ERROR", status | {"message": "too old resource version"})
        self._listening = False

    def list_everything(self) -> None:
        self._listening = True
        self.now = max(self.now, START)
        step = LIST_SECONDS / sum(map(len, self._live.values()))
        for table in self._live.values():
            for obj in sorted(table.values(), key=lambda each: each.key):
                self.now += step
                self.write("ADDED", obj.render())

    def at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (time, next(self._order), action))

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        self.at(self.now + seconds, action)

    def every(self, seconds: float, action: Callable[[], object], first: float | None = None) -> None:
        def repeat(due: float) -> None:
            action()
            self.at(due + seconds, lambda: repeat(due + seconds))

        start = self.now + (self.random.uniform(0, seconds) if first is None else first)
        self.at(start, lambda: repeat(start))

    def run_until(self, end: float) -> None:
        while self._agenda and self._agenda[0][0] <= end:
            due, _, action = heapq.heappop(self._agenda)
            self.now = max(self.now, due)
            action()

    def _write_version(self, change: str, obj: Object) -> None:
        obj.version = next(self._versions)
        if self._listening:
            self.now += _SECONDS_PER_WRITE
            self.write(change, obj.render())
