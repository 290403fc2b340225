"""Decodes an audit event in the API server's own form, and as Google and Azure rewrite it. CloudWatch only wraps it."""

import re

import msgspec
from msgspec import Raw

ABSENT = Raw()

# core/v1/namespaces/default/pods/web/binding, where a namespace's own subresource is no namespaced resource.
_RESOURCE_NAME = re.compile(
    r"(?P<group>[^/]+)/[^/]+/(?:namespaces/(?P<namespace>[^/]+)/(?!(?:status|finalize)$))?"
    r"(?P<resource>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+))?)?"
)


class Reference(msgspec.Struct, gc=False):
    resource: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    apiGroup: str = ""
    subresource: str = ""


class User(msgspec.Struct, gc=False):
    username: str = ""


class Status(msgspec.Struct, gc=False):
    code: int = 0


class AuditEvent(msgspec.Struct, gc=False):
    verb: str
    stage: str = "ResponseComplete"
    auditID: str = ""
    requestURI: str = ""
    user: User | None = None
    impersonatedUser: User | None = None
    objectRef: Reference | None = None
    responseStatus: Status | None = None
    requestObject: Raw = ABSENT
    responseObject: Raw = ABSENT
    requestReceivedTimestamp: str = ""
    stageTimestamp: str = ""


class _Principal(msgspec.Struct):
    principalEmail: str = ""


class _GooglePayload(msgspec.Struct):
    methodName: str = ""
    resourceName: str = ""
    serviceName: str = "k8s.io"
    authenticationInfo: _Principal | None = None
    status: Status | None = None
    request: Raw = ABSENT
    response: Raw = ABSENT


class _Operation(msgspec.Struct):
    first: bool = False
    last: bool = False


class _Export(msgspec.Struct):
    """A Cloud Logging entry, or a row of Azure Monitor's AKSAudit table."""

    protoPayload: _GooglePayload | None = None
    insertId: str = ""
    timestamp: str = ""
    labels: dict[str, str] = {}
    operation: _Operation | None = None
    logName: str = ""

    Verb: str = ""
    Stage: str = ""
    AuditId: str = ""
    RequestUri: str = ""
    User: Raw = ABSENT
    ObjectRef: Raw = ABSENT
    ResponseStatus: Raw = ABSENT
    RequestObject: Raw = ABSENT
    ResponseObject: Raw = ABSENT
    RequestReceivedTime: str = ""
    StageReceivedTime: str = ""
    TimeGenerated: str = ""


_decode_native = msgspec.json.Decoder(AuditEvent, strict=False).decode
_decode_export = msgspec.json.Decoder(_Export, strict=False).decode
_decode_struct = msgspec.json.Decoder(
    float_hook=lambda text: int(text[:-2]) if text.endswith(".0") else float(text)
).decode


def decode_audit_event(data: bytes) -> AuditEvent | None:
    """Return the audit event, or None for another service's entry in the same export. Raises ValueError."""
    try:
        return _decode_native(data)
    except msgspec.ValidationError:
        export = _decode_export(data)
        if export.protoPayload:
            return _from_google(export, export.protoPayload)
        if export.Verb:
            return _from_azure(export)
        if export.logName:
            return None
        raise


def _from_google(entry: _Export, payload: _GooglePayload) -> AuditEvent | None:
    if payload.serviceName != "k8s.io":
        return None
    reference = None
    if path := _RESOURCE_NAME.fullmatch(payload.resourceName):
        part = path.groupdict("")
        group = "" if part["group"] == "core" else part["group"]
        reference = Reference(part["resource"], part["namespace"], part["name"], "", group, part["subresource"])
    has_only_begun = entry.operation and entry.operation.first and not entry.operation.last
    failed = payload.status and payload.status.code  # a gRPC code
    return AuditEvent(
        verb=payload.methodName.rpartition(".")[2],
        stage="RequestReceived" if has_only_begun and not payload.response else "ResponseComplete",
        auditID=entry.insertId,
        requestURI="?dryRun=All" if "command.gke.io/dryRun" in entry.labels else "",
        user=User(payload.authenticationInfo.principalEmail) if payload.authenticationInfo else None,
        objectRef=reference,
        responseStatus=Status(400 if failed else 200),
        requestObject=_untyped(payload.request),
        responseObject=_untyped(payload.response),
        stageTimestamp=entry.timestamp,
    )


def _untyped(body: Raw) -> Raw:
    """Return a body from Google as plain JSON. It comes as a protobuf struct, with `@type`, and maybe 30.0 for 30."""
    if not bytes(body).startswith(b"{"):
        return body
    fields = _decode_struct(body)
    fields.pop("@type", None)
    return Raw(msgspec.json.encode(fields)) if fields else ABSENT


def _from_azure(row: _Export) -> AuditEvent:
    return AuditEvent(
        verb=row.Verb,
        stage=row.Stage,
        auditID=row.AuditId,
        requestURI=row.RequestUri,
        user=msgspec.json.decode(_dynamic(row.User) or b"null", type=User | None),
        objectRef=msgspec.json.decode(_dynamic(row.ObjectRef) or b"null", type=Reference | None),
        responseStatus=msgspec.json.decode(_dynamic(row.ResponseStatus) or b"null", type=Status | None),
        requestObject=_dynamic(row.RequestObject),
        responseObject=_dynamic(row.ResponseObject),
        requestReceivedTimestamp=_azure_time(row.RequestReceivedTime),
        stageTimestamp=_azure_time(row.StageReceivedTime or row.TimeGenerated),
    )


def _dynamic(column: Raw) -> Raw:
    """Return the JSON in one of Azure's dynamic columns.

    Most clients give it in a string. A body that was too large is a plain word there.
    """
    text = bytes(column)
    if text.startswith(b'"'):
        text = msgspec.json.decode(text, type=str).encode()
    return msgspec.json.decode(text, type=Raw) if text.startswith((b"{", b"[")) else ABSENT


def _azure_time(text: str) -> str:
    """Return a time such as the portal's 12/25/2026, 5:47:58.776 AM as RFC 3339.

    Any other text is left as it is: without AM or PM the order of day and month is not known.
    """
    american = re.fullmatch(r"(\d\d?)/(\d\d?)/(\d{4}),? (\d\d?):(\d\d:\d\d(?:\.\d+)?)\s([AP])M", text)
    if not american:
        return text
    month, day, year, hour, rest, half = american.groups()
    return f"{year}-{month:0>2}-{day:0>2}T{int(hour) % 12 + (12 if half == 'P' else 0):02}:{rest}Z"
