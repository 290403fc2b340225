"""What a pod's status tells of why its containers do not run."""

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

_ROUTINE_REASONS = ("ContainerCreating", "PodInitializing")


class ContainerWait(Struct, frozen=True, gc=False, array_like=True):
    """A container that holds its pod back."""

    container: str
    reason: str  # empty for an init container that is still running
    message: str = ""
    last_exit: str = ""  # such as "OOMKilled" or "code 1"


class _Detail(Struct, rename="camel", gc=False):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _State(Struct, gc=False):
    waiting: _Detail | None = None
    running: _Detail | None = None
    terminated: _Detail | None = None


class _Container(Struct, rename="camel", gc=False):
    name: str = ""
    ready: bool | None = None
    state: _State = field(default_factory=_State)
    last_state: _State = field(default_factory=_State)


class _Status(Struct, rename="camel", gc=False):
    init_container_statuses: list[_Container] | None = None
    container_statuses: list[_Container] | None = None


_decode = Decoder(_Status).decode


def container_wait(raw_status: Raw) -> ContainerWait | None:
    """Return the first container that waits for more than its creation, or else the init container that runs."""
    status = _decode(raw_status)
    initializers = status.init_container_statuses or ()
    for container in (*initializers, *(status.container_statuses or ())):
        waiting, ended = container.state.waiting, container.last_state.terminated
        if waiting and waiting.reason not in _ROUTINE_REASONS:
            last_exit = ended and (f"code {ended.exit_code}" if ended.reason in ("", "Error") else ended.reason)
            return ContainerWait(container.name, waiting.reason, waiting.message, last_exit or "")
    running = (container for container in initializers if container.state.running and not container.ready)
    return next((ContainerWait(container.name, "") for container in running), None)
