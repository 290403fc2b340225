"""A version of a pod, as the views `pods`, `pods_at` and `attempts` read it."""

from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Struct, field

from streams.events import Event
from streams.kinds.pod import Pod
from streams.kinds.pod_footprint import Footprint
from streams.kinds.record import Owner
from streams.policy import named_policy
from streams.rows.row import Row
from streams.state import ClusterState
from streams.state.workloads import workload_of

_StatedTime = Annotated[str | None, "TIMESTAMP"]  # as the API server wrote it


class PodRow(Row, frozen=True):
    table = "pod"

    owner: str | None
    created: _StatedTime
    policy: str | None
    node: str | None
    scheduler: str | None
    priority: int | None
    phase: str | None
    requested: Annotated[dict[str, float], "MAP(VARCHAR, DOUBLE)"]
    cpu: float
    memory: int
    condition: str | None  # "Scheduled", or the reason why it is not
    condition_message: str | None
    condition_since: _StatedTime
    workload: str | None


# What the views show beyond the projection. It is not in the record, where a change to it would count as a change.
class _Metadata(Struct, rename="camel", gc=False):
    creation_timestamp: str | None = None
    owner_references: list[Owner] | None = None


class _Spec(Struct, rename="camel", gc=False):
    node_name: str | None = None
    scheduler_name: str | None = None
    priority: int | None = None


class _Condition(Struct, rename="camel", gc=False):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class _Status(Struct, gc=False):
    phase: str | None = None
    conditions: list[_Condition] | None = None


class _Pod(Struct, gc=False):
    metadata: _Metadata
    spec: _Spec
    status: _Status = field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Pod).decode
_NO_CONDITION = _Condition()


@lru_cache(maxsize=4096)
def _requested(footprint: Footprint) -> dict[str, float]:
    return {name: amount / 1000 if name == "cpu" else amount for name, amount in footprint.requests.items()}


def pod_rows(event: Event, pod: Pod, state: ClusterState) -> list[Row]:
    shown = _decode(event.object)
    owners, requested, policy = shown.metadata.owner_references, _requested(pod.footprint), named_policy(pod)
    scheduled = _NO_CONDITION
    for condition in shown.status.conditions or ():
        if condition.type == "PodScheduled":
            scheduled = condition
            break
    row = PodRow(
        owner=f"{owners[0].kind}/{owners[0].name}" if owners else None,
        created=shown.metadata.creation_timestamp,
        policy=policy[1].rpartition("/")[2] if policy else None,
        node=shown.spec.node_name or None,
        scheduler=shown.spec.scheduler_name,
        priority=shown.spec.priority,
        phase=shown.status.phase,
        requested=requested,
        cpu=requested.get("cpu", 0),
        memory=pod.footprint.requests.get("memory", 0),
        condition="Scheduled" if scheduled.status == "True" else scheduled.reason,
        condition_message=scheduled.message,
        condition_since=scheduled.last_transition_time,
        workload=workload_of(state, pod),
    )
    return [row]
