"""What a scheduler's log alone tells of each pod."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

import msgspec

from streams.events import Event, LogNote, object_key
from streams.model import DUMP_COMMAND
from streams.timestamps import format_time
from streams.wording import counted

DUMP_NEEDED: Final = f"to judge a pod a dump is needed: {DUMP_COMMAND}"


@dataclass
class LoggedPod:
    rejections: int = 0
    message: str = ""  # of the last rejection
    rejected_at: int = 0
    node: str = ""

    @property
    def outcome(self) -> str:
        if not self.rejections:
            return f"was bound to {self.node}"
        end = f"then bound to {self.node}" if self.node else "never bound"
        return f"was rejected {counted(self.rejections, 'time')}, last at {format_time(self.rejected_at)}, and {end}"


def logged_pods(log_events: Iterable[Event]) -> dict[str, LoggedPod]:
    """By key. A rejection after a binding is of a new pod with the same name."""
    pods: dict[str, LoggedPod] = {}
    for event in log_events:
        note, key = msgspec.json.decode(event.object, type=LogNote), object_key(event.namespace, event.name)
        if key and note.topic in ("rejected", "bound"):
            if key not in pods or pods[key].node:
                pods[key] = LoggedPod()
            pod = pods[key]
            if note.topic == "bound":
                pod.node = note.node or "a node"
            else:
                pod.rejections, pod.message, pod.rejected_at = pod.rejections + 1, note.text, event.time
    return pods
