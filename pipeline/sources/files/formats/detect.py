"""Tells a file's format, and how it splits into records, from its content."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import Any

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.containers.content import Input
from pipeline.sources.files.containers.envelopes import KLOG_HEADER, PREFIXED_LINE, TIMESTAMP, unwrapped, without_colour
from pipeline.sources.files.containers.json_documents import ARRAY_START, MAY_WRAP, json_records
from pipeline.sources.files.containers.records import (
    CODE_FENCE,
    PROMPT,
    WRAPPER_KEYS,
    FramingLimitError,
    InputRecord,
    csv_records,
    line_records,
)
from pipeline.sources.files.containers.yaml_documents import FLOW_START, starts_yaml, yaml_records
from pipeline.sources.objects import MAX_ENTRIES, TOO_MANY_ENTRIES, has_too_many_entries
from streams.model import DUMP_COMMAND

INCIDENT_FORMAT = "schedaudit-incident"

_HEAD_BYTES = 1 << 20
_HEAD_LINES = 2000
_SAMPLE_RECORDS = 500
_USUAL_ENTRY_BYTES = 20
_CSV_HEADER = re.compile(rb'(?=.*[,;\t])(?:.*[,;\t])? ?"?(?i:@?message|log_s|ObjectRef)"? ?(?:[,;\t]|$)')
_RECORD_END = re.compile(rb'(?m)":.*\}\r?$')
_WATCH_TYPES = ("ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR", "POLLED")
_WHAT_TO_GIVE = f"Run this instead: {DUMP_COMMAND} | schedaudit audit -"
_UNKNOWN_FORMAT_HINTS = (
    (rb"\A\s*\Z", "it is empty"),
    (rb"\A(?:7z\xbc\xaf|Rar!)", "it looks like a 7z or RAR archive; unpack it and give the folder"),
    (rb"\A(?:\x1f|BZh|.{1,3}7zXZ)", "it looks compressed twice; decompress it once"),
    (rb"\APAR1", "it looks like Parquet"),
    (rb"[\0-\x08]", "it looks like binary data"),
    (rb"(?m)^(?:NAMESPACE|NAME|LAST SEEN) {2,}[A-Z]", f"it looks like kubectl's table. {_WHAT_TO_GIVE}"),
    (rb"(?m)^Name: {2,}\S", f"it looks like kubectl describe. {_WHAT_TO_GIVE}"),
    (rb"(?i)\A\s*<", "it looks like HTML or XML"),
    (rb'(?m)^"?kind"?: "?Config\b', f"it looks like a kubeconfig. {_WHAT_TO_GIVE}"),
    (rb"KubeSchedulerConfiguration", "it looks like a scheduler's configuration; give that as --scheduler-config"),
    (rb'(?s)\A(?!.*\bkind"?:).*\bmetadata"?:', "its objects lack `kind`, and their fields do not tell it"),
    (rb"\A\s*[{\[]", "it looks like JSON, with no watch event, audit event, log line or Kubernetes object in it"),
    (rb"(?m)\A(?:---|\w+:\s)", "it looks like YAML, with no Kubernetes object in it"),
    (rb"\A[^\n,]{1,40}(?:,[^\n,]{1,40})+\n", "it looks like CSV, with no log line in a message column"),
    (rb"", f"it looks like plain text. {_WHAT_TO_GIVE}"),
)

Framing = Callable[[Iterable[bytes], int], Iterator[InputRecord]]


class InputFormat(StrEnum):
    """An event's epoch starts with the value of its file's format."""

    INCIDENT = "incident"
    RECORDING = "watch"
    KUBECTL_WATCH = "kubectl"
    AUDIT_LOG = "audit"
    DUMP = "dump"
    SCHEDULER_LOG = "log"


class UnknownFormatError(UserError):
    pass


@dataclass(frozen=True)
class Detected:
    """An input whose format and framing are known."""

    source: Input
    format: InputFormat
    framing: Framing
    offset: int  # of the data, below any warnings or prompts
    first_line: int
    starts_cut: bool = False  # the end of a record lies above the data

    @property
    def epoch(self) -> str:
        return f"{self.format}-{self.source.digest[:20]}"

    def records(self, advance: Callable[[int], None] | None = None) -> Iterator[InputRecord]:
        is_log = self.format in (InputFormat.AUDIT_LOG, InputFormat.SCHEDULER_LOG)
        records = self.framing(_from_offset(self.source.chunks(advance), self.offset), self.first_line)
        try:
            for record in unwrapped(records) if is_log else records:
                # An audit event may hold a whole list, which is never decoded.
                limit = max(MAX_ENTRIES, len(record.data) // _USUAL_ENTRY_BYTES) if is_log else MAX_ENTRIES
                if has_too_many_entries(record.data, limit):
                    raise FramingLimitError(record.line, TOO_MANY_ENTRIES)
                if record.data.startswith(b"{") or not _is_around_data(record):
                    yield record
        except FramingLimitError as error:
            raise UserError(f"{self.source.name}:{error.line}: {error}") from None


def detect(source: Input) -> list[Detected]:
    """Return an entry for each format in the file. A log service's export can hold an audit log and a scheduler log."""
    head = b""
    for chunk in source.chunks():
        head += chunk
        if len(head) >= _HEAD_BYTES:
            break
    found: dict[InputFormat, None] = {}
    if layout := _layout(head):
        sample = Detected(source, InputFormat.AUDIT_LOG, *layout).records()
        for record in islice(sample, _SAMPLE_RECORDS):
            if format := _format_of(record):
                found[format] = None
                if not record.wrapped and (format is not InputFormat.SCHEDULER_LOG or layout[0] is line_records):
                    break
        if found:
            formats = found if set(found) == {InputFormat.AUDIT_LOG, InputFormat.SCHEDULER_LOG} else list(found)[-1:]
            starts_cut = bool(_RECORD_END.search(head, 0, layout[1]))
            return [Detected(source, format, *layout, starts_cut) for format in formats]
    looks = next(text for pattern, text in _UNKNOWN_FORMAT_HINTS if re.search(pattern, head[:8192]))
    if layout and layout[0] is json_records:
        first = next(Detected(source, InputFormat.DUMP, *layout).records(), None)
        if first and first.data.startswith(b"{") and not _fields(first.data) and len(first.data) > 2:
            looks = f"it looks like JSON that is {'cut off' if first.is_last else 'not valid'}, from line {first.line}"
    raise UnknownFormatError(f"{source.name} is no recording, audit log, scheduler log or kubectl output: {looks}")


def _layout(head: bytes) -> tuple[Framing, int, int] | None:
    """Return the file's framing, and the offset and the line at which its data starts."""
    first_log_line: tuple[Framing, int, int] | None = None
    offset = 0
    for number, raw in enumerate(head.split(b"\n", _HEAD_LINES)[:_HEAD_LINES], 1):
        line = without_colour(raw).strip()
        framing: Framing | None = None
        if _is_log_line(line):
            first_log_line = first_log_line or (line_records, offset, number)
        elif FLOW_START.match(head, offset) and line:
            framing = yaml_records
        elif line.startswith(b"{"):
            framing = line_records if _is_whole_record(line) else json_records
        elif line.startswith(b"[") and ARRAY_START.match(head, head.index(b"[", offset)):
            framing = json_records
        elif starts_yaml(raw):
            framing = yaml_records
        elif _CSV_HEADER.match(line[:4096]):
            framing = csv_records
        if framing:
            # kubectl's own warnings are klog lines too, but they end where the data starts.
            if first_log_line and (framing is line_records or KLOG_HEADER.search(head, offset)):
                return (line_records, offset, number) if _warnings_only(head[:offset], line) else first_log_line
            return framing, offset, number
        offset += len(raw) + 1
    return first_log_line


def _is_around_data(record: InputRecord) -> bool:
    """Return whether the line is what people copy along with a command's output."""
    line = record.data
    is_text = not (record.wrapped or record.time or record.problem or _is_log_line(line))
    return line == CODE_FENCE or (is_text and bool(PROMPT.match(without_colour(line))))


def _warnings_only(above: bytes, line: bytes) -> bool:
    format = _format_of(InputRecord(0, line))
    return format not in (None, InputFormat.SCHEDULER_LOG) and not PREFIXED_LINE.match(above)


def _is_log_line(line: bytes) -> bool:
    if KLOG_HEADER.match(line):
        return True
    prefix = PREFIXED_LINE.match(line)
    return bool(prefix and (TIMESTAMP.search(prefix[1]) or KLOG_HEADER.match(line, prefix.end()) or line[-1:] == b"}"))


def _is_whole_record(line: bytes) -> bool:
    fields = _fields(line)
    return bool(fields) and not (MAY_WRAP.search(line) and any(key in fields for key in WRAPPER_KEYS))


def _fields(data: bytes) -> dict[str, bytes]:
    try:
        return {name: bytes(raw) for name, raw in msgspec.json.decode(data, type=dict[str, msgspec.Raw]).items()}
    except (ValueError, RecursionError):
        return {}


def _format_of(record: InputRecord) -> InputFormat | None:
    if KLOG_HEADER.match(record.data) or (
        record.wrapped and record.time and re.match(rb'"[A-Z][^"]+" \w+=', record.data)
    ):
        return InputFormat.SCHEDULER_LOG
    fields = _fields(record.data)

    def text(name: str) -> str:
        return fields.get(name, b"").strip(b'"').decode()

    if text("format") == INCIDENT_FORMAT:
        return InputFormat.INCIDENT
    if "object" in fields and text("type") in _WATCH_TYPES:
        return InputFormat.RECORDING if "time" in fields else InputFormat.KUBECTL_WATCH
    if (
        fields.keys() >= {"verb", "stage"}
        or fields.keys() >= {"Verb", "Stage"}
        or text("apiVersion").startswith("audit.k8s.io/")
        or re.search(rb'"methodName"\s*:\s*"io\.k8s\.', fields.get("protoPayload", b""))
    ):
        return None if text("kind") == "Policy" else InputFormat.AUDIT_LOG
    if fields.keys() >= {"ts", "msg"}:
        return InputFormat.SCHEDULER_LOG
    if (record.ends_list or "items" in fields) and text("kind").endswith("List"):
        return InputFormat.DUMP
    if "metadata" in fields and ("kind" in fields or record.list_kind is not None or kind_by_fields(record.data)):
        return InputFormat.DUMP
    return None


def _from_offset(chunks: Iterable[bytes], offset: int) -> Iterator[bytes]:
    for chunk in chunks:
        if offset < len(chunk):
            yield chunk[offset:] if offset else chunk
        offset = max(0, offset - len(chunk))


# Fields that the API server fills in for every object of the kind, and that no other kind has together.
_NAMESPACED = {
    "Pod": ("spec.containers", "status.phase"),
    "Event": ("involvedObject",),
    "Lease": ("spec.leaseDurationSeconds",),
    "PersistentVolumeClaim": ("spec.accessModes", "spec.resources"),
    "CSIStorageCapacity": ("storageClassName",),
    "ControllerRevision": ("revision", "data"),
    "PodDisruptionBudget": ("status.disruptionsAllowed",),
    "CronJob": ("spec.jobTemplate", "spec.schedule"),
    "Job": ("spec.template.spec.containers", "spec.backoffLimit"),
    "DaemonSet": ("spec.template.spec.containers", "status.desiredNumberScheduled"),
    "StatefulSet": ("spec.template.spec.containers", "spec.podManagementPolicy"),
    "Deployment": ("spec.template.spec.containers", "spec.progressDeadlineSeconds"),
    "ReplicaSet": ("spec.template.spec.containers", "spec.selector.matchLabels"),  # after the workloads that it is like
    "ResourceClaim": ("spec.devices.requests",),
}
_CLUSTER_WIDE = {
    "Node": ("status.allocatable",),
    "PersistentVolume": ("spec.accessModes", "spec.capacity"),
    "StorageClass": ("provisioner",),
    "CSINode": ("spec.drivers",),
    "CSIDriver": ("spec.attachRequired",),
    "VolumeAttachment": ("spec.attacher",),
    "ResourceSlice": ("spec.driver", "spec.pool"),
    "Namespace": ("spec.finalizers", "status.phase"),
}


def kind_by_fields(data: bytes) -> str:
    """Return the kind of a stored object that does not name it, or "" if its fields do not tell.

    Go's clients leave `kind` out of typed objects, so support bundles and Insights archives often lack it.
    """
    try:
        fields = msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return ""
    if not (_has(fields, "metadata.name") and (_has(fields, "metadata.uid") or _has(fields, "status"))):
        return ""
    kinds = _NAMESPACED if fields["metadata"].get("namespace") else _CLUSTER_WIDE
    return next((kind for kind, paths in kinds.items() if all(_has(fields, path) for path in paths)), "")


def _has(value: Any, path: str) -> bool:
    for step in path.split("."):
        if not isinstance(value, dict) or step not in value:
            return False
        value = value[step]
    return True
