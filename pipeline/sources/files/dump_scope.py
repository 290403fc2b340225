"""Tells whether a dump holds the pods of every namespace. It never says so itself, and missing pods look like room."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from streams.events import Event

_BUILT_IN = frozenset({"default", "kube-system", "kube-public", "kube-node-lease"})
_KUBELET = re.compile(rb'"containerRuntimeVersion": ?"\w')


@dataclass
class DumpScope:
    """What one file shows of the requests that made it."""

    pod_lists: int = 0  # empty ones too
    spans_namespaces: bool = False  # a list with pods in it holds objects of several namespaces
    pod_namespaces: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)  # that any object lies in
    listed_namespaces: set[str] = field(default_factory=set)  # as Namespace objects
    has_kubelets: bool = False
    _list_namespaces: set[str] = field(default_factory=set)
    _list_has_pods: bool = False

    def add(self, event: Event) -> None:
        if event.namespace:
            self._list_namespaces.add(event.namespace)
            self.namespaces.add(event.namespace)
        if event.kind == "Pod":
            self.pod_namespaces.add(event.namespace)
            self._list_has_pods = True
        elif event.kind == "Namespace":
            self.listed_namespaces.add(event.name)
        elif event.kind == "Node" and not self.has_kubelets:
            self.has_kubelets = bool(_KUBELET.search(bytes(event.object)))

    def end_list(self, kind: str = "") -> None:
        if self._list_has_pods or kind == "PodList":
            self.pod_lists += 1
            self.spans_namespaces |= len(self._list_namespaces) > 1
        self._list_namespaces, self._list_has_pods = set(), False


def partial_namespaces(files: Sequence[DumpScope]) -> list[str]:
    """The namespaces of the dump's pods, if it probably lacks others'. Empty if it is whole."""
    if any(file.spans_namespaces for file in files):
        return []
    lists = sum(file.pod_lists for file in files)
    used = set().union(*(file.namespaces for file in files))
    listed = set().union(*(file.listed_namespaces for file in files))
    if lists >= len(_BUILT_IN | used | listed):
        return []
    # Where no kubelet runs there are no system pods, so the only namespace in use may well hold them all.
    if (
        lists == 1
        and "kube-system" in listed
        and listed <= _BUILT_IN | used
        and not any(file.has_kubelets for file in files)
    ):
        return []
    return sorted(set().union(*(file.pod_namespaces for file in files)))
