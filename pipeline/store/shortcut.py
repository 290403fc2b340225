"""Folds for the state alone, and leaves out the versions of a pod that a later one makes needless.

A pod that is bound or deleted is the same whatever came before, and most of a busy log is what came before.
"""

from collections.abc import Iterable, Mapping

from streams.events import DELETED, Event, object_key
from streams.processor import Processor


def fold_without_superseded(processor: Processor, events: Iterable[Event], settled: Mapping[str, int]) -> bool:
    """`settled` has, by uid, when a pod was last bound or deleted.

    Returns False, with the processor spoilt, where the versions that were left out turn out to matter.
    """
    context, pods, has_skipped = processor.context, processor.state.pods, False
    for event in events:
        if context.refusals.by_controller:  # whether a refusal is over goes by the pods that there are at the time
            if has_skipped:
                return False
        elif event.kind == "Pod" and event.type != DELETED and event.time < settled.get(event.uid, 0):
            key = object_key(event.namespace, event.name)
            ends_namesake = key in pods and pods[key].uid != event.uid
            if not (ends_namesake or key in context.failed or context.visibility.listing):
                has_skipped = True
                continue
        processor.apply(event)
    return True
