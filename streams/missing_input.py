"""Says what the audited files lack, and which command supplies it."""

from collections.abc import Iterable, Iterator
from typing import Final

from streams.kinds.registry import WATCHED_KINDS
from streams.state import ClusterState
from streams.state.visibility import Visibility

DUMP_COMMAND: Final = "kubectl get pods,nodes,ns,pv,pvc,sc,csinodes --all-namespaces -o yaml"


def command_for(kinds: Iterable[str]) -> str:
    watched = [WATCHED_KINDS[kind] for kind in kinds]
    scope = " --all-namespaces" if any(kind.namespaced for kind in watched) else ""
    return f"kubectl get {','.join(kind.plural for kind in watched)}{scope} -o yaml"


def missing_input_notes(state: ClusterState, visibility: Visibility, kinds_read: Iterable[str]) -> Iterator[str]:
    """For a pod that cannot be judged. A live source's blind spots have other causes, which `doctor` explains."""
    if visibility.is_live:
        return
    absent = {kind for kind in kinds_read if kind in WATCHED_KINDS and kind not in visibility.seen_since}
    if not state.nodes:
        absent.add("Node")
    if kinds := sorted(absent):
        yield f"The files hold no {' or '.join(kinds)}. Audit them again with the output of: {command_for(kinds)}"
    if kinds := sorted(visibility.partial.intersection({"Pod", "Node", *kinds_read}) - absent):
        yield (
            f"The files may not show every {' and '.join(kinds)}. "
            f"Audit them again with the output of: {command_for(kinds)}"
        )
