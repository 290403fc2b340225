"""Turns the flags that the fold depends on into a Config, to be logged as an event."""

import re
from pathlib import Path

from pipeline.errors import UserError
from pipeline.values import duration_seconds
from streams.objects import GATES
from streams.settings import Config
from streams.versions import parse_version

_LONGEST_GRACE_SECONDS = 86400
# As kube-scheduler reads it, which allows the name of the component before it.
_GATE = re.compile(r"(?:kube:)?(?P<name>[A-Za-z]\w{0,99})\s*=\s*(?i:(?P<on>true|t|1)|false|f|0)", re.ASCII)


def config_from_flags(
    kubernetes_version: str | None,
    grace: str | None,
    scheduler_names: list[str] | None,
    scheduler_config: Path | None,
    feature_gates: list[str] | None = None,
) -> Config:
    if kubernetes_version is not None and parse_version(kubernetes_version) is None:
        raise UserError(f"--kubernetes-version takes a version such as 1.32 or v1.32.3, not {kubernetes_version!r}")
    grace_seconds = None if grace is None else duration_seconds(grace, "--grace")
    if grace_seconds is not None and not 0 < grace_seconds <= _LONGEST_GRACE_SECONDS:
        raise UserError(f"--grace must be more than nothing and at most a day, not {grace}")
    scheduler = None
    if scheduler_config is not None:
        from pipeline.sources.scheduler_config import read_scheduler_config

        scheduler = read_scheduler_config(scheduler_config)
    names = tuple(scheduler_names) if scheduler_names else None
    return Config(kubernetes_version, None, grace_seconds, names, scheduler, feature_gates=_gates(feature_gates))


def _gates(lists: list[str] | None) -> dict[str, bool] | None:
    """An empty list takes back the gates that the history remembers."""
    if not lists:
        return None
    gates = {}
    for item in filter(None, map(str.strip, ",".join(lists).split(","))):
        match = _GATE.fullmatch(item)
        if not match:
            raise UserError(f"--feature-gates takes a list such as NodeDeclaredFeatures=false,Other=true, not {item!r}")
        gates[match["name"]] = match["on"] is not None
    spelling = {name.lower(): name for name in GATES}
    for name in gates:
        if spelling.get(name.lower(), name) != name:
            raise UserError(f"--feature-gates: {name} is spelt {spelling[name.lower()]}")
    return gates
