"""Remembers, across restarts, which alerts are firing at a sink. The file is guarded by the cluster's lock."""

import logging
from pathlib import Path

import msgspec

from pipeline.alerts.grouping import Alert, FiringAlerts
from pipeline.store.format.disk import Damaged, encode_checked, replace_durably, verify_json

log = logging.getLogger(__name__)


class _File(msgspec.Struct):
    alerts: list[Alert]
    version: int = 1


class FiringFile:
    def __init__(self, cluster_folder: Path, sink: str) -> None:
        self._path = cluster_folder / "alerts" / f"{sink}.json"

    def load(self) -> FiringAlerts | None:
        """None if what the sink was told cannot be known."""
        try:
            verify_json(self._path, data := self._path.read_bytes())
            return FiringAlerts(msgspec.json.decode(data, type=_File).alerts)
        except FileNotFoundError:
            return FiringAlerts()
        except (OSError, ValueError, RecursionError, Damaged) as error:
            log.warning("alerts: cannot read %s: %s", self._path, error)
            return None

    def save(self, firing: FiringAlerts) -> None:
        """Raises OSError."""
        self._path.parent.mkdir(exist_ok=True)
        replace_durably(self._path, encode_checked(_File(list(firing.alerts.values()))))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
