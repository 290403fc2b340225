"""Takes changes back, to ask what the filters would have said earlier, or to a scheduler that missed one."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, takewhile
from typing import Any

from msgspec.structs import replace

from streams.detection.context import Context
from streams.fit import Filters, kinds_read
from streams.fit.beginnings import nodes_touched
from streams.fit.filter import Filter
from streams.kinds.pod import Pod
from streams.selectors import matches
from streams.state import Change, ClusterState
from streams.state.cluster import ASSUMPTION


def changes_since(context: Context, since: int, kinds: Collection[str]) -> Iterator[Change]:
    """Newest first, for `ClusterState.rewind`. `known_since` says how far back none is missing."""
    kinds, recent = {*kinds, ASSUMPTION}, context.state.recent
    oldest = recent[0].time if recent else context.now + 1
    older = dropwhile(lambda change: change.time >= oldest, context.change_log.newest_first(*sorted(kinds)))
    changes = takewhile(lambda change: change.time >= since, chain(reversed(recent), older))
    named = {kind.partition("/")[0] for kind in kinds}  # a metric is read as "Metric/NAME"
    return (change for change in changes if change.kind in named)


def known_since(context: Context, kinds: Collection[str]) -> int | None:
    """From when on every change to these kinds was seen and is remembered. None while one of them is blind."""
    watched = context.visibility.clear_since(kinds)
    return None if watched is None else max(watched, context.change_log.complete_since({*kinds, ASSUMPTION}))


def looks_afar(filters: Iterable[Filter[Any]]) -> bool:
    """Whether what is on other nodes can matter to one of the filters."""
    return any(not (each.static or each.local) for each in filters)


def bearing_on(changes: Iterable[Change], pod: Pod, filters: Filters, node: str) -> Iterator[Change]:
    """Leaves out those that cannot alter whether the pod fits that node, which in a large cluster is nearly all."""
    is_afar, is_static = looks_afar(filters), all(each.static for each in filters)
    selectors = [selector for each in filters for selector in each.pod_selectors()]
    reads = kinds_read(filters)

    def is_related(other: object) -> bool:
        if not (isinstance(other, Pod) and (selectors or pod.claims or other.rules.anti_affinity)):
            return False
        return (
            any(matches(selector, other.labels) for selector in selectors)
            or any(matches(term.selector, pod.labels) for term in other.rules.anti_affinity)
            or not set(pod.claims).isdisjoint(other.claims)
        )

    for change in changes:
        if change.kind == "Pod":
            bears = change.key == pod.key or (
                not is_static and (node in nodes_touched(change) or is_related(change.old) or is_related(change.new))
            )
        elif change.kind == "Node":
            bears = is_afar or change.key == node
        else:
            bears = change.kind in reads or change.kind == ASSUMPTION
        if bears:
            yield change


@contextmanager
def unseen(state: ClusterState, change: Change) -> Iterator[None]:
    """The state as one sees it who has missed this change to an object, and every later one."""
    key, old = change.key, change.old
    current = state.tables[change.kind].get(key)
    if isinstance(old, Pod) and current is not None and current.uid != old.uid:
        # The scheduler holds pods by uid, so a StatefulSet's pod can be kept out by its own predecessor.
        key, current = f"{key} (earlier)", state.pods.get(f"{key} (earlier)")
        old = replace(old, key=key)
    state.put(change.kind, key, old)
    try:
        yield
    finally:
        state.put(change.kind, key, current)


def is_binding(change: Change) -> bool:
    old, new = change.old, change.new
    return isinstance(old, Pod) and isinstance(new, Pod) and not old.node and bool(new.node)
