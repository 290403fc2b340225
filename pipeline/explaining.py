"""Finds the moment in the history at which a pod is to be explained."""

from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.store.history import History
from streams import events
from streams.kinds.pod import read_pod
from streams.kinds.record import UNREADABLE
from streams.processor import Processor
from streams.settings import Config
from streams.timestamps import format_time
from streams.verdicts import Explanation


class Inquiry:
    def __init__(self, history: History, cluster: str, time: int | None, config: Config) -> None:
        self._history = history
        self._cluster = cluster
        self._time = time
        self._config = config
        start, self._end = history.span(cluster)
        if time is not None and time < start:
            raise UserError(f"the history of {cluster} begins at {format_time(start)}, after {format_time(time)}")

    def unbound_pods(self, namespace: str | None) -> Iterator[Explanation]:
        processor = self._processor_at(self._time)
        for key in processor.unbound_pods():
            if namespace in (None, key.partition("/")[0]) and (found := self._explain(processor, key, self._time)):
                yield found

    def one_pod(self, key: str) -> Explanation:
        time = self._time if self._time is not None else self._last_moment_unbound(key)
        explanation = self._explain(self._processor_at(time), key, time)
        if explanation is None:
            when = "" if self._time is None else f" at {format_time(self._time)}"
            raise UserError(f"the history of {self._cluster} has no pod {key}{when}")
        return explanation

    def _explain(self, processor: Processor, key: str, time: int | None) -> Explanation | None:
        explanation = processor.explain(key)
        # Past the end of the history, the answer is for its end, and says so.
        return explanation and replace(explanation, at=format_time(self._end if time is None else min(time, self._end)))

    def _processor_at(self, time: int | None) -> Processor:
        processor = self._history.processor_at(self._cluster, time, detect=False)
        if self._config != Config():
            processor.apply(events.with_payload(processor.time, events.CONFIG, self._config))
        return processor

    def _last_moment_unbound(self, key: str) -> int | None:
        """For the latest pod of that name: its binding, or just before it was deleted. None while it is pending."""
        namespace, _, name = key.partition("/")
        uid, moment = None, None
        for event in self._history.events(
            self._cluster, kinds=["Pod"], types=events.OBJECT_TYPES, namespace=namespace, name=name
        ):
            if event.uid != uid:
                uid, moment = event.uid, None
            if moment is None and event.type == events.DELETED:
                moment = event.time - 1
            elif moment is None and _is_bound(key, event):
                # A pod that was first listed with its node has no binding on record.
                moment = self._end if event.type == events.LISTED and self._still_exists(event) else event.time
        return moment and max(moment, self._history.span(self._cluster)[0])

    def _still_exists(self, event: events.Event) -> bool:
        latest = self._history.latest(self._cluster, [("Pod", event.namespace, event.name)], self._end)
        return all(each.type != events.DELETED for each in latest)


def _is_bound(key: str, event: events.Event) -> bool:
    try:
        return bool(read_pod(key, event.uid, event.object).node)
    except UNREADABLE:
        return False
