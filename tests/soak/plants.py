"""Real requeue misses of schedulers with queueing hints, each on a node and in a namespace of its own."""

from collections.abc import Callable
from typing import NamedTuple

from pipeline.lab import manifests
from pipeline.lab.manifests import HOSTNAME, REQUIRED

NODES = ("plant-0", "plant-1", "plant-2", "plant-3")


class Plant(NamedTuple):
    bound: list  # pods that are in place first
    waiter: dict
    trigger: Callable  # given the control plane, makes the waiter fit


def _pod(name, namespace, app, **spec):
    # The highest priority keeps a planted pod from waiting behind a burst.
    tolerant = {"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-cluster-critical"}
    return manifests.pod(name, {"app": app}, namespace=namespace, **tolerant, **spec)


def _waiter(namespace, node, app, **affinity):
    """Pinned by name, so that the other nodes' filters do not count among those that rejected it."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    pinned = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    return _pod("waiter", namespace, app, affinity=pinned | affinity)


def _terms(app, **fields):
    return {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME, **fields}]}


def guard_deleted(namespace):
    guard = _pod("guard", namespace, "guard", nodeName=NODES[0], affinity={"podAntiAffinity": _terms("web")})
    return Plant([guard], _waiter(namespace, NODES[0], "web"), lambda plane: plane.delete(guard))


def namespace_labelled(namespace):
    label = {"open": namespace}
    affinity = _terms("db", namespaceSelector={"matchLabels": label})
    return Plant(
        [_pod("db", namespace, "db", nodeName=NODES[1])],
        _waiter(namespace, NODES[1], "web", podAffinity=affinity),
        lambda plane: plane.patch(manifests.namespace(namespace), {"metadata": {"labels": label}}),
    )


def last_of_group_deleted(namespace):
    last = _pod("last", namespace, "group", nodeName=NODES[3])
    waiter = _waiter(namespace, NODES[2], "group", podAffinity=_terms("group"))
    return Plant([last], waiter, lambda plane: plane.delete(last))


PLANTS = (guard_deleted, namespace_labelled, last_of_group_deleted)
