"""A version of a pod, as the views `pods`, `pods_at` and `attempts` read it."""

from functools import lru_cache
from typing import Annotated

from streams.events import Event
from streams.kinds.pod import Pod, decode_pod
from streams.kinds.pod_footprint import Footprint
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


@lru_cache(maxsize=4096)
def _requested(footprint: Footprint) -> dict[str, float]:
    return {name: amount / 1000 if name == "cpu" else amount for name, amount in footprint.requests.items()}


def pod_rows(event: Event, pod: Pod, state: ClusterState) -> list[Row]:
    shown = decode_pod(event.object)  # what the views show beyond the record, where a change to it would count
    owners, requested, policy = shown.metadata.owner_references, _requested(pod.footprint), named_policy(pod)
    condition = message = since = None
    for each in shown.status.conditions or ():
        if each.type == "PodScheduled":
            condition = "Scheduled" if each.status == "True" else each.reason
            message, since = each.message, each.last_transition_time
            break
    row = PodRow(
        owner=f"{owners[0].kind}/{owners[0].name}" if owners else None,
        created=shown.metadata.creation_timestamp,
        policy=policy[1].rpartition("/")[2] if policy else None,
        node=shown.node or None,
        scheduler=shown.spec.scheduler_name,
        priority=shown.spec.priority,
        phase=shown.status.phase or None,
        requested=requested,
        cpu=requested.get("cpu", 0),
        memory=pod.footprint.requests.get("memory", 0),
        condition=condition,
        condition_message=message,
        condition_since=since,
        workload=workload_of(state, pod),
    )
    return [row]
