"""The waits that have not ended. Each change of cause becomes a row, and the seconds are summed for a metric."""

from collections import Counter

from msgspec import Struct

from streams.findings import CauseName
from streams.projections.context import Context
from streams.projections.waits.causes import WaitCause
from streams.rows import WaitRow
from streams.timestamps import SECOND


class Wait(Struct, array_like=True, gc=False):
    uid: str
    namespace: str
    cause: WaitCause
    began: int  # the present cause
    earliest: int  # to when a cause can be dated back: the pod's first sight, or the removal of its last gate
    changed: int  # when the pod itself last changed in a way that bears on its cause
    rows: int = 0
    workload: str | None = None  # only for what is no pod


class WaitRecorder:
    def __init__(self, context: Context, waits: dict[str, Wait]) -> None:
        """Start from the waits that are open. `waits` is by the pod's key, or by Kind/namespace/name."""
        self._context = context
        self._waits = waits
        self._spent: Counter[tuple[str, CauseName]] = Counter()
        self._taken_at = 0

    def set_cause(self, wait: Wait, cause: WaitCause, began: int) -> None:
        """Set the cause of a pod's wait, in place of whatever was said of the time from `began` on."""
        self._count(wait, began)
        wait.cause, wait.began = cause, max(began, wait.began)
        self.write(wait, cause, began)

    def write(self, wait: Wait, cause: WaitCause | None, began: int) -> None:
        wait.rows += 1
        name, detail = cause or (None, "")
        self._context.rows.append(WaitRow(wait.uid, wait.rows, began, name, detail, wait.workload))

    def end(self, key: str) -> Wait:
        wait = self._waits.pop(key)
        self._count(wait, self._context.now)
        return wait

    def set_workload_cause(self, workload: str, uid: str, cause: WaitCause | None, began: int = 0) -> None:
        """Set the cause for what waits before it has pods, such as a Workload that Kueue has yet to admit.

        None ends its wait.

        `began` dates a new wait back.
        """
        now, wait = self._context.now, self._waits.get(workload)
        if wait and (cause is None or wait.uid != uid):
            self.write(self.end(workload), None, now)
            wait = None
        if cause and wait is None:
            # An earlier wait of the same object may have rows, so the numbers go on from the time.
            wait = Wait(uid, workload.split("/")[1], cause, now, now, now, rows=now, workload=workload)
            self._waits[workload] = wait
            self.write(wait, cause, min(began or now, now))
        elif cause and wait and cause != wait.cause:
            self.set_cause(wait, cause, now)

    def take_seconds(self) -> dict[tuple[str, CauseName], float]:
        """Return the seconds waited since the last call, by namespace and cause.

        A second that was taken keeps its cause.
        """
        for wait in self._waits.values():
            self._count(wait, self._context.now)
        spent, self._spent, self._taken_at = self._spent, Counter(), self._context.now
        return {key: amount / SECOND for key, amount in spent.items()}

    def _count(self, wait: Wait, until: int) -> None:
        if (amount := until - max(wait.began, self._taken_at)) > 0:
            self._spent[wait.namespace, wait.cause.name] += amount
