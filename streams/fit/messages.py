"""Reads which filters the scheduler's message blames. Its wording changes between versions."""

import re
from functools import lru_cache
from typing import NamedTuple

from streams.fit import FILTERS

_NO_NODES = "no nodes available to schedule pods"
_PROFILE_AFFINITY = "node(s) didn't match scheduler-enforced node affinity"
_HEADING = re.compile(r"0/(\d{1,9}) nodes are available:? ?")
_SENTENCE_END = re.compile(r"\. |^preemption: ")
_CLAUSE_START = re.compile(r"(?:^|, )(\d{1,9}) ")
# The list has the plugins that narrowed the nodes in PreFilter, and any that refused the pod's nominated node.
_PLUGIN_LIST = re.compile(r"node\(s\) didn't satisfy plugin\(s\) \[([\w ]+)\]")
_NAMES = frozenset(plugin.name for plugin in FILTERS)
_PHRASES = [(plugin.name, re.compile("|".join(plugin.phrases))) for plugin in FILTERS if plugin.phrases]


class Blame(NamedTuple):
    """What a rejection's message says."""

    filters: frozenset[str]
    unknown: tuple[str, ...]  # clauses that no modelled filter says
    nodes: int | None = None  # how many the scheduler knew
    is_short: bool = False  # it gives reasons for fewer nodes than that


@lru_cache(maxsize=4096)
def blame(message: str, knows_added_affinity: bool = False) -> Blame:
    if message.startswith(_NO_NODES):
        return Blame(frozenset(), (), 0)
    heading = _HEADING.match(message)
    nodes = int(heading[1]) if heading else None
    # What follows the first sentence is about preemption and device claims.
    sentence = _SENTENCE_END.split(message[heading.end() if heading else 0 : 8192])[0].rstrip(". ")
    parts = _CLAUSE_START.split(sentence)
    filters: set[str] = set()
    unknown = []
    for clause in filter(None, parts[::2]):
        name = next((name for name, phrase in _PHRASES if phrase.fullmatch(clause)), None)
        if clause == _PROFILE_AFFINITY and knows_added_affinity:
            name = "NodeAffinity"
        listed = match[1].split() if (match := _PLUGIN_LIST.match(clause)) else ()
        if name and _NAMES.issuperset(listed):
            filters.update((name, *listed))
        else:
            unknown.append(clause)
    is_short = not parts[0] and sum(map(int, parts[1::2])) < (nodes or 0)
    return Blame(
        frozenset(filters), tuple(unknown) if filters or unknown or is_short else ("nothing",), nodes, is_short
    )
