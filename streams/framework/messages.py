"""Reads which filters the scheduler's message blames. Its wording changes between versions."""

import re
from functools import lru_cache
from typing import NamedTuple

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.framework.registry import FILTERS

_NO_NODES = "no nodes available to schedule pods"
_PROFILE_AFFINITY = "node(s) didn't match scheduler-enforced node affinity"
_HEADING = re.compile(r"0/(\d{1,9}) nodes are available:? ?")
_SENTENCE_END = re.compile(r"\. |^preemption: ")
_CLAUSE_START = re.compile(r"(?:^|, )(\d{1,9}) ")
# The list has the plugins that narrowed the nodes in PreFilter, and any that refused the pod's nominated node.
_PLUGIN_LIST = re.compile(r"node\(s\) didn't satisfy plugin\(s\) \[([\w ]+)\]")
_NAMES = frozenset(plugin.name for plugin in FILTERS)
_PHRASES = [(plugin.name, re.compile("|".join(plugin.phrases))) for plugin in FILTERS if plugin.phrases]


class SchedulerMessage(NamedTuple):
    """What the message of a rejection says."""

    unschedulable_plugins: frozenset[str]
    unknown: tuple[str, ...]  # clauses that no modelled filter says
    nodes: int | None = None  # how many the scheduler knew
    is_short: bool = False  # it gives reasons for fewer nodes than that
    clauses: tuple[tuple[str, int | None], ...] = ()  # each with its count of nodes, if it has one
    preemption: str = ""  # what it says of preemption


@lru_cache(maxsize=4096)
def parse_message(message: str, knows_added_affinity: bool = False) -> SchedulerMessage:
    if message.startswith(_NO_NODES):
        return SchedulerMessage(frozenset(), (), 0, clauses=((_NO_NODES, None),))
    heading = _HEADING.match(message)
    nodes = int(heading[1]) if heading else None
    # What follows the first sentence is about preemption and device claims.
    sentence = _SENTENCE_END.split(message[heading.end() if heading else 0 : 8192])[0].rstrip(". ")
    parts = _CLAUSE_START.split(sentence)
    filters: set[str] = set()
    unknown = []
    counts = [None, *map(int, parts[1::2])]
    clauses = tuple((clause, count) for clause, count in zip(parts[::2], counts, strict=True) if clause)
    for clause, _ in clauses:
        name = next((name for name, phrase in _PHRASES if phrase.fullmatch(clause)), None)
        if clause == _PROFILE_AFFINITY and knows_added_affinity:
            name = "NodeAffinity"
        listed = match[1].split() if (match := _PLUGIN_LIST.match(clause)) else ()
        if name and _NAMES.issuperset(listed):
            filters.update((name, *listed))
        else:
            unknown.append(clause)
    is_short = not parts[0] and sum(map(int, parts[1::2])) < (nodes or 0)
    if not (filters or unknown or is_short):
        unknown = ["nothing"]
    return SchedulerMessage(
        frozenset(filters), tuple(unknown), nodes, is_short, clauses, message.partition("preemption: ")[2]
    )


def message_of(pod: Pod, cluster: ClusterState) -> SchedulerMessage:
    """Return what the scheduler said when it last rejected the pod."""
    return parse_message(pod.rejection or "", bool(cluster.setup.profile(pod.spec.scheduler).added_affinity))
