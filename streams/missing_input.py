"""Says what the audited files lack, and which command supplies it."""

from collections.abc import Collection, Iterable
from typing import Final

from streams.kinds.registry import WATCHED_KINDS
from streams.state import ClusterState
from streams.state.visibility import Visibility

DUMP_COMMAND: Final = "kubectl get pods,nodes,ns,pv,pvc,sc,csinodes --all-namespaces -o yaml"


def command_for(kinds: Iterable[str]) -> str:
    watched = [WATCHED_KINDS[kind] for kind in kinds]
    scope = " --all-namespaces" if any(kind.namespaced for kind in watched) else ""
    return f"kubectl get {','.join(kind.plural for kind in watched)}{scope} -o yaml"


def missing_input(state: ClusterState, visibility: Visibility, kinds_read: Collection[str]) -> str | None:
    """For a pod that cannot be judged. A live source's blind spots have other causes, which `doctor` explains."""
    absent = {kind for kind in kinds_read if kind in WATCHED_KINDS and kind not in visibility.seen_since}
    if not state.nodes:
        absent.add("Node")
    partial = visibility.partial.intersection({"Pod", "Node", *kinds_read}) - absent
    if visibility.is_live or not (absent or partial):
        return None
    lacks = [f"hold no {' or '.join(sorted(absent))}"] if absent else []
    lacks += [f"may not show every {' and '.join(sorted(partial))}"] if partial else []
    command = command_for(sorted(absent | partial))
    return f"the files {', and '.join(lacks)}. Audit them again with the output of `{command}`."
