"""What a reproducer does, as data: the script prints these as kubectl commands, and the hunt carries them out."""

import json
import shlex
from typing import Literal, NamedTuple

from pipeline.export.reproducer.scenario import Json

LONG_GRACE_SECONDS = 3600
Verb = Literal[
    "create", "apply", "patch", "delete", "force-delete", "terminate", "settle", "await-nomination", "await-rejection"
]
_COMMANDS: dict[Verb, str] = {
    "create": "k create -f FILE",
    "apply": "k apply -f FILE",
    "patch": "k patch -f FILE",
    "delete": "k delete -f FILE --wait=false",
    "force-delete": "k delete -f FILE --wait=false --grace-period=0 --force",
    "terminate": f"k delete -f FILE --grace-period={LONG_GRACE_SECONDS} --wait=false",
    "settle": "settle",
    "await-nomination": "await FILE '{.status.nominatedNodeName}' nominated",
    "await-rejection": """await FILE '{.status.conditions[?(@.reason=="Unschedulable")].message}' rejected""",
}


class Operation(NamedTuple):
    verb: Verb
    file: str = ""  # of the object's manifest
    patch: Json | None = None
    subresource: str = ""

    @property
    def is_merge_patch(self) -> bool:
        """A resize must be a strategic merge patch."""
        return self.subresource != "resize"

    @property
    def command(self) -> str:
        command = _COMMANDS[self.verb].replace("FILE", self.file)
        if self.patch:
            command += f" --subresource={self.subresource}" if self.subresource else ""
            command += f"{' --type=merge' * self.is_merge_patch} -p {shlex.quote(json.dumps(self.patch))}"
        return command


class Action(NamedTuple):
    words: str
    operations: list[Operation]

    @property
    def commands(self) -> list[str]:
        return [operation.command for operation in self.operations]


class Sign(NamedTuple):
    """A field that is set once the scheduler has given the pod a node."""

    file: str
    path: tuple[str, ...]

    @property
    def jsonpath(self) -> str:
        return "{." + ".".join(name.replace(".", r"\.") for name in self.path) + "}"
