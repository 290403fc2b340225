"""Tells a mistyped namespace from one in which nothing waits, since an empty page would pass for good news."""

from difflib import get_close_matches

from pipeline.replay.scope import NotInHistory
from pipeline.store.read.history import History
from pipeline.store.read.query import run_query

_NAMESPACES = "SELECT DISTINCT CASE kind WHEN 'Namespace' THEN name ELSE namespace END FROM internal.log"


def require_namespace(history: History, cluster: str, namespace: str | None) -> None:
    """Raise NotInHistory if no object of the cluster's history is that namespace, or is in it."""
    if namespace is None:
        return
    known = [name for (name,) in run_query(history.store, _NAMESPACES, cluster=cluster).rows if name]
    if namespace not in known:
        near = "".join(f". Did you mean {name}?" for name in get_close_matches(namespace, known, 1))
        raise NotInHistory(f"the history of cluster {cluster!r} has no namespace {namespace!r}{near}")
