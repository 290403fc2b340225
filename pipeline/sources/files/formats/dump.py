"""Reads dumps: `kubectl get -o yaml` or `json`, API lists, `kubectl cluster-info dump` and support bundles."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.containers.scratch import SortBuffer
from pipeline.sources.files.formats.control_events import Damage
from pipeline.sources.files.formats.detect import Detected, InputFormat, kind_by_fields
from pipeline.sources.files.formats.known_objects import Key, key_of
from pipeline.sources.files.formats.recording import salvage
from pipeline.sources.files.report import UNREADABLE, BadLines, ReadReport
from pipeline.sources.files.times import newest_time
from pipeline.sources.objects import object_event
from streams.events import LIST_BEGIN, LIST_END, LISTED, NO_OBJECT, PARTIAL, PARTIAL_LIST, Event
from streams.model import command_for
from streams.objects import WATCHED_KINDS
from streams.timestamps import SECOND
from streams.wording import counted, name_some

_BUILT_IN = frozenset({"default", "kube-system", "kube-public", "kube-node-lease"})
_KUBELET = re.compile(rb'"containerRuntimeVersion": ?"\w')
_BLIND_IF_ABSENT = frozenset(name for name, kind in WATCHED_KINDS.items() if kind.blind_if_not_dumped)
_SPELLINGS = {kind.lower(): kind for kind in WATCHED_KINDS}
_SMALL_FILE_BYTES = 4 << 20
_CLUSTER_INFO_END = b"Cluster info dumped to"
_DECODER = msgspec.json.Decoder(list[Event])


@dataclass
class DumpScope:
    """The signs, in one file, of which namespaces were dumped."""

    pod_lists: int = 0  # empty ones too
    spans_namespaces: bool = False  # a list with pods in it holds objects of several namespaces
    pod_namespaces: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)  # that any object lies in
    listed_namespaces: set[str] = field(default_factory=set)  # as Namespace objects
    has_kubelets: bool = False
    _list_namespaces: set[str] = field(default_factory=set)
    _list_has_pods: bool = False

    def add(self, event: Event) -> None:
        if event.namespace:
            self._list_namespaces.add(event.namespace)
            self.namespaces.add(event.namespace)
        if event.kind == "Pod":
            self.pod_namespaces.add(event.namespace)
            self._list_has_pods = True
        elif event.kind == "Namespace":
            self.listed_namespaces.add(event.name)
        elif event.kind == "Node" and not self.has_kubelets:
            self.has_kubelets = bool(_KUBELET.search(bytes(event.object)))

    def end_list(self, kind: str = "") -> None:
        if self._list_has_pods or kind == "PodList":
            self.pod_lists += 1
            self.spans_namespaces |= len(self._list_namespaces) > 1
        self._list_namespaces, self._list_has_pods = set(), False


def partial_namespaces(files: Sequence[DumpScope]) -> list[str]:
    """Return the namespaces of the dump's pods if it probably lacks other namespaces' pods, and else nothing.

    A dump never says so itself, and missing pods look like free resources.
    """
    if any(file.spans_namespaces for file in files):
        return []
    lists = sum(file.pod_lists for file in files)
    used = set().union(*(file.namespaces for file in files))
    listed = set().union(*(file.listed_namespaces for file in files))
    if lists >= len(_BUILT_IN | used | listed):
        return []
    # Where no kubelet runs there are no system pods, so the only namespace in use may well hold them all.
    if (
        lists == 1
        and "kube-system" in listed
        and listed <= _BUILT_IN | used
        and not any(file.has_kubelets for file in files)
    ):
        return []
    return sorted(set().union(*(file.pod_namespaces for file in files)))


class Version(NamedTuple):
    """What is remembered of a dumped object."""

    uid: str
    resource_version: str
    newest: int
    is_bound: bool


class _Head(msgspec.Struct):
    kind: str | None = None
    metadata: msgspec.Raw = msgspec.Raw()
    items: msgspec.Raw = msgspec.Raw()


@dataclass
class DumpFile:
    """The redacted objects of one file."""

    digest: str
    events: SortBuffer[Event]
    versions: dict[Key, Version] = field(default_factory=dict)
    kinds: set[str] = field(default_factory=set)  # that it is a dump of
    cut_kinds: set[str] = field(default_factory=set)  # of which objects may be missing
    damage: list[Damage] = field(default_factory=list)
    scope: DumpScope = field(default_factory=DumpScope)
    newest: int = 0
    has_list: bool = False
    is_cut: bool = False

    def add(self, data: bytes, kind: str, only_real: bool, lease: str) -> str:
        """Add an object, and return its kind, or "" if it is left out.

        `only_real` leaves out manifests, which may never have been applied.
        """
        event = object_event(0, LISTED, data, kind, lease=lease)
        if event is None:
            _check_spelling(data)
        if only_real and event and not event.uid:
            return ""
        newest = newest_time(data)
        self.newest = max(self.newest, newest)
        if event:
            self.events.add(event, len(event.object))
            is_bound = event.kind == "Pod" and b'"nodeName"' in bytes(event.object)
            self.versions[key_of(event)] = Version(event.uid, event.resource_version, newest, is_bound)
            self.kinds.add(event.kind)
            self.scope.add(event)
        return event.kind if event else ""


def read_dump_file(
    file: Detected, records: Iterable[InputRecord], report: ReadReport, cleanup: ExitStack, lease: str
) -> DumpFile:
    dump = DumpFile(file.source.digest, SortBuffer(_DECODER, cleanup))
    bad_lines = BadLines(file.source, report)
    unnamed: list[InputRecord] = []  # items whose kind only the end of their list tells
    last_kind = ""
    unknown = 0  # objects whose kind nothing tells
    in_list = False

    def read(record: InputRecord, list_kind: str, lacks_kind: bool) -> None:
        nonlocal last_kind, unknown
        kind = list_kind.removesuffix("List")
        if lacks_kind and not kind and not (kind := kind_by_fields(record.data)):
            unknown += 1
            return
        try:
            last_kind = dump.add(record.data, kind, file.source.in_folder, lease) or last_kind
        except UNREADABLE as error:
            if not bad_lines.note(record, error):
                dump.is_cut = True
            elif (damage := salvage(record)).gap.lost:
                dump.damage.append(damage)

    for record in records:
        if record.data.startswith(_CLUSTER_INFO_END):
            continue
        head = _head_of(record)
        lacks_kind = bool(head and not head.kind and b'"name"' in bytes(head.metadata))
        if head and (record.ends_list or bytes(head.items) == b"null"):
            for item in unnamed:
                read(item, head.kind or "", lacks_kind=True)
            dump.scope.end_list(head.kind or "")
            dump.kinds |= {(head.kind or "").removesuffix("List")}.intersection(WATCHED_KINDS)
            unnamed, in_list, dump.has_list = [], False, True
        elif lacks_kind and record.list_kind == "":
            unnamed.append(record)
        else:
            in_list |= record.list_kind is not None
            read(record, record.list_kind or "", lacks_kind)
    dump.is_cut |= in_list or bool(unnamed) or file.source.cut_off
    bad_lines.finish("objects may be missing")
    if not _is_one_object(dump):
        dump.scope.end_list()
    if not dump.versions:  # the empty lists of several namespaces are the same bytes
        dump.scope.pod_lists *= 1 + file.source.twins
    if unknown and not file.source.in_folder:
        report.warn(f"{file.source.name}: skipped {counted(unknown, 'object')} with no `kind` and no telling fields")
    if dump.is_cut:
        dump.cut_kinds = {last_kind} - {""}
        report.warn(f"{file.source.name} is cut off, so objects may be missing from its end")
    if dump.events.held_bytes > _SMALL_FILE_BYTES:  # a folder may hold many such files
        dump.events.spill()
    return dump


def _check_spelling(data: bytes) -> None:
    """Raise ValueError for a hand-edited kind such as `pod`, which would otherwise be left out as not watched."""
    kind = msgspec.json.decode(data, type=_Head).kind or ""
    meant = _SPELLINGS.get(kind.strip(" .").lower(), kind)
    if meant != kind:
        raise ValueError(f"its kind is misspelt, and should be {meant}")


def _head_of(record: InputRecord) -> _Head | None:
    try:
        return msgspec.json.decode(record.data, type=_Head)
    except UNREADABLE:
        return None


@dataclass
class Dump:
    """Files that hold different objects, and so are taken for one moment of a cluster."""

    files: list[DumpFile]
    versions: dict[Key, Version]
    at: int | None
    time: int = 0
    left_out: set[Key] = field(default_factory=set)
    lacks_pods: bool = False  # it was probably taken of some namespaces only

    @property
    def epoch(self) -> str:
        identity = repr((sorted(file.digest for file in self.files), self.at))
        return f"{InputFormat.DUMP}-{hashlib.sha256(identity.encode()).hexdigest()[:20]}"

    @property
    def kinds(self) -> set[str]:
        return set().union(*(file.kinds for file in self.files))

    def objects(self) -> Iterator[Event]:
        for file in self.files:
            yield from file.events

    def events(self) -> Iterator[Event | Damage]:
        cut = set().union(*(file.cut_kinds for file in self.files))
        empty = set() if any(file.is_cut for file in self.files) else set(WATCHED_KINDS) - _BLIND_IF_ABSENT
        whole = sorted((self.kinds | empty) - cut)
        yield from (Event(self.time, PARTIAL, kind) for kind in sorted(cut))
        yield from (Event(self.time, LIST_BEGIN, kind) for kind in whole)
        for event in self.objects():
            if not (self.left_out and key_of(event) in self.left_out):
                yield msgspec.structs.replace(event, time=self.time, object=event.object.copy())
        for file in self.files:
            yield from file.damage
        for kind in whole:
            yield Event(
                self.time, LIST_END, kind, object=PARTIAL_LIST if kind == "Pod" and self.lacks_pods else NO_OBJECT
            )

    def is_other_moment(self, file: DumpFile) -> bool:
        """Return whether the file shows the cluster at another time than this dump does.

        A bundle may hold an object twice, such as an Event under both its groups, but it lists each pod and node once.
        """
        return any(
            key[0] in ("Pod", "Node") or self.versions[key] != file.versions[key]
            for key in file.versions
            if key in self.versions
        )


def group_dumps(files: list[DumpFile], at: int | None, report: ReadReport) -> list[Dump]:
    """Group the files into dumps, one for each moment.

    Files that share an object are different moments. A file of one bare object is no list, and joins any dump.
    """
    dumps: list[Dump] = []
    for file in sorted(files, key=lambda file: (_is_one_object(file), file.newest, file.digest)):
        fitting = (dump for dump in reversed(dumps) if not dump.is_other_moment(file))
        dump = next(fitting, dumps[-1] if dumps and _is_one_object(file) else None)
        if dump is None:
            dumps.append(dump := Dump([], {}, at))
        dump.files.append(file)
        dump.versions |= file.versions
        dump.time = max(dump.time, file.newest)
        file.versions = {}
    dumps = [dump for dump in dumps if dump.kinds]
    for dump in dumps:
        if at is None and not dump.time:
            report.warn("a dump has no timestamps, so it is dated 1970; --at gives its time")
        dump.time = (dump.time or SECOND) if at is None else at
        if namespaces := partial_namespaces([file.scope for file in dump.files]):
            dump.lacks_pods = True
            if "Node" in dump.kinds:
                report.warn(
                    f"the dump is probably partial: it shows pods only in {name_some(namespaces)}, so nodes look "
                    f"emptier than they are and no pod is said to fit; {command_for(['Pod'])} supplies the rest"
                )
    return dumps


def _is_one_object(file: DumpFile) -> bool:
    return len(file.events) == 1 and not file.has_list
