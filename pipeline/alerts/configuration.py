"""Makes the settings from the flags and the configuration file's [alerts] table, and refuses what cannot work."""

import re
import ssl
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

import msgspec

from pipeline.alerts.grouping import LABEL_NAMES
from pipeline.alerts.secrets import checked_url, read_headers, read_urls, read_value
from pipeline.alerts.settings import AlertSettings, Routing, RoutingRule, SinkSettings
from pipeline.alerts.sinks import SINK_TYPES
from pipeline.errors import UserError
from streams.findings import KINDS, SEVERITIES, CauseName

_SINK_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_NAMESPACE_PATTERN = re.compile(r"[a-z0-9*?!\[\]-]+")
_LABEL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

OneOrMore = str | list[str]


class SinkTable(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    type: str
    url: OneOrMore
    headers: OneOrMore = []
    secret: str | None = None
    ca_file: str | None = None
    labels: dict[str, str] = {}


class RuleTable(msgspec.Struct, forbid_unknown_fields=True):
    kind: OneOrMore | None = None
    severity: OneOrMore | None = None
    cluster: OneOrMore | None = None
    namespace: OneOrMore | None = None
    wait_cause: OneOrMore | None = None
    sinks: OneOrMore | None = None  # None is every sink


class AlertsTable(msgspec.Struct, forbid_unknown_fields=True):
    sinks: dict[str, Any] = {}
    route: list[RuleTable] = []
    mute: list[RuleTable] = []


def build_settings(
    flags: dict[str, SinkTable], table: object, least_severity: str, external_url: str | None
) -> AlertSettings:
    file = _convert(table, AlertsTable, "[alerts]")
    tables = _sink_tables(flags, file)
    routes = _rules(file.route, "route", list(tables))
    mutes = _rules(file.mute, "mute", list(tables))
    if external_url:
        external_url = checked_url(external_url, "--external-url").rstrip("/")
    sinks: list[SinkSettings] = []
    for name, (sink, prefix) in tables.items():
        routing = Routing(least_severity, tuple(routes[name]) or (RoutingRule(),), tuple(mutes[name]))
        sinks += _sinks(name, sink, prefix, routing, external_url)
    return AlertSettings(tuple(sinks))


def _convert(value: object, table: type[Any], what: str) -> Any:
    try:
        return msgspec.convert(value, table)
    except msgspec.ValidationError as error:  # it names keys and types, never a value
        raise UserError(f"{what} in the configuration file: {error}") from None


def _listed(value: OneOrMore | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _sink_tables(flags: dict[str, SinkTable], file: AlertsTable) -> dict[str, tuple[SinkTable, str]]:
    """Each sink's table, with what to call it in an error."""
    tables = {}
    for name, sink in flags.items():
        if sink.url:
            tables[name] = sink, f"--{name}"
        elif sink.headers or sink.secret:
            raise UserError(f"--{name}-header and --{name}-secret need --{name}")
    for name, given in file.sinks.items():
        if not _SINK_NAME.fullmatch(name):
            raise UserError("a name under [alerts.sinks] is up to 63 small letters, digits, dashes and underscores")
        what = f"[alerts.sinks.{name}]"
        if name in tables:
            raise UserError(f"{what} has the name of the sink that --{name} makes; rename it")
        tables[name] = _convert(given, SinkTable, what), what
    return tables


def _sinks(name: str, sink: SinkTable, what: str, routing: Routing, external_url: str | None) -> Iterator[SinkSettings]:
    """One sink for each URL, so that a dead replica holds up no other."""
    if sink.type not in SINK_TYPES:
        raise UserError(f"{what}: type is one of {', '.join(SINK_TYPES)}")
    is_flag = what.startswith("--")
    urls = read_urls(_listed(sink.url), what if is_flag else f"{what} url")
    if not urls:
        raise UserError(f"{what} has no url")
    headers = read_headers(_listed(sink.headers), f"{what}-header" if is_flag else f"{what} headers")
    if "Authorization" in headers and any("@" in urlsplit(url).netloc for url in urls):
        raise UserError(f"{what} has both a user in its URL and an Authorization header; keep one")
    secret = _secret(sink, f"{what}-secret" if is_flag else f"{what} secret")
    _check_labels(sink, what)
    ca_file = _ca_file(sink, what)
    # A position, not a digest of the URL, names a sink: mending or rotating a URL keeps what waits for it.
    for position, url in enumerate(urls, 1):
        own_name = name if position == 1 else f"{name}.{position}"
        yield SinkSettings(own_name, sink.type, url, headers, secret, ca_file, sink.labels, external_url, routing)


def _secret(sink: SinkTable, what: str) -> str | None:
    if sink.secret is None:
        return None
    if sink.type != "webhook":
        raise UserError(f"{what}: only a webhook is signed")
    secret = read_value(sink.secret, what)
    if not secret or not secret.isprintable():
        raise UserError(f"{what} takes one line of text")
    return secret


def _check_labels(sink: SinkTable, what: str) -> None:
    if sink.labels and sink.type != "alertmanager":
        raise UserError(f"{what}: only Alertmanager takes labels")
    for label in sink.labels:
        if not _LABEL_NAME.fullmatch(label):
            raise UserError(f"{what}: the label {label!r} may hold only letters, digits and underscores")
        if label in LABEL_NAMES:
            raise UserError(f"{what}: the label {label!r} is set by each alert itself")


def _ca_file(sink: SinkTable, what: str) -> Path | None:
    if sink.ca_file is None:
        return None
    path = Path(sink.ca_file)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except (OSError, ValueError):
        raise UserError(f"{what}: ca-file {path} is not a readable file of PEM certificates") from None
    return path


def _rules(tables: list[RuleTable], table_name: str, sink_names: list[str]) -> dict[str, list[RoutingRule]]:
    """Each sink's rules. A misspelt word would silently drop alerts, so it is refused."""
    rules: dict[str, list[RoutingRule]] = {name: [] for name in sink_names}
    for number, table in enumerate(tables, 1):
        what = f"[[alerts.{table_name}]] number {number}"
        given = {key: _listed(value) for key, value in msgspec.structs.asdict(table).items() if value is not None}
        if not given:
            raise UserError(f"{what} is empty")
        for key, values in given.items():
            if not values:
                raise UserError(f"{what}: {key} is an empty list; leave it out to match everything")
        for key, known in (("kind", KINDS), ("severity", SEVERITIES), ("wait_cause", get_args(CauseName))):
            for pattern in given.get(key, ()):
                if not any(fnmatchcase(word, pattern) for word in known):
                    raise UserError(f"{what}: {key} {pattern!r} is none of {', '.join(known)}")
        for pattern in given.get("namespace", ()):
            if not _NAMESPACE_PATTERN.fullmatch(pattern):
                raise UserError(f"{what}: {pattern!r} can match no namespace; use small letters, digits, -, * and ?")
        names = given.pop("sinks", sink_names)
        # With no sink at all, as when one file serves several commands, rules have nothing to misroute.
        if sink_names and not set(names) <= set(sink_names):
            raise UserError(f"{what} names a sink that does not exist; there are {', '.join(sink_names)}")
        for name in set(names) & set(sink_names):
            rules[name].append(RoutingRule(**{key: tuple(values) for key, values in given.items()}))
    return rules
