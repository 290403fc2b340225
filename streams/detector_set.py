"""Tells the detectors what happens, and keeps one's exception from stopping the others."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from streams.detection.context import EXPIRY, Context
from streams.detection.detector import Detector
from streams.detectors import DETECTORS
from streams.state import Change

_log = logging.getLogger(__name__)
_HOOKS = (
    "on_decision",
    "on_rejection",
    "on_report",
    "on_notice",
    "on_refusal",
    "on_log",
    "on_visible",
    "on_blind",
    "on_finding",
    "before_discontinuity",
    "on_setup",
)
_TRACEBACKS_LOGGED = 5


class DetectorSet:
    def __init__(self, context: Context, memories: Mapping[str, Struct]) -> None:
        self._context = context
        self.is_dismissed = False
        self.by_name: dict[str, Detector[Any]] = {
            each.name: each(context, memories.get(each.name)) for each in DETECTORS
        }
        everyone = self.by_name.values()
        for each in everyone:
            each.connect(self.by_name)
        self._on_change: dict[str, list[Callable[[Change], None]]] = {
            kind: [each.on_change for each in everyone if kind in each.kinds] for kind in context.state.tables
        }
        self._hooks: dict[str, list[Callable[..., None]]] = {
            hook: [getattr(each, hook) for each in everyone if getattr(type(each), hook) is not getattr(Detector, hook)]
            for hook in _HOOKS
        }
        context.on_finding = lambda finding: self.tell("on_finding", finding.pod or "", finding)

    def add_listener(self, listener: Callable[[Change], None]) -> None:
        for hooks in self._on_change.values():
            hooks.append(listener)

    def dismiss(self) -> None:
        self._on_change = {kind: [] for kind in self._on_change}
        self._hooks = {hook: [] for hook in self._hooks}
        self.is_dismissed = True

    def tell_change(self, change: Change) -> None:
        for hook in self._on_change[change.kind]:
            try:
                hook(change)
            except Exception:
                self._failed(change.key if change.kind == "Pod" else "")

    def tell(self, hook: str, pod: str, *arguments: object) -> None:
        """`pod` is the one whose verdict becomes unknown if a detector fails."""
        for call in self._hooks[hook]:
            try:
                call(*arguments)
            except Exception:
                self._failed(pod)

    def wake(self, owner: str, key: str) -> None:
        if self.is_dismissed:
            return
        try:
            if owner == EXPIRY:
                self._context.expire(key)
            else:
                self.by_name[owner].on_deadline(key)
        except Exception:
            self._failed(key)

    def _failed(self, pod: str) -> None:
        self._context.fail(pod)
        if self._context.errors <= _TRACEBACKS_LOGGED:
            _log.exception("A detector failed%s. This is a bug in schedaudit.", f" on pod {pod!r}" if pod else "")
