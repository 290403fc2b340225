"""The projections that detectors read."""

from collections.abc import Mapping
from typing import Any

from streams.autoscalers.projection import ScaleUps
from streams.projections.context import Context
from streams.projections.evictions import Evictions
from streams.projections.lease import SchedulerLease
from streams.projections.pending_pods.projection import PendingPods
from streams.projections.preemptions import Preemptions
from streams.projections.queue.projection import SchedulingQueue
from streams.projections.waits.projection import Waits


class Projections:
    """The projections of one cluster. They hear of everything before any detector does, and in the order of `all`."""

    def __init__(self, context: Context, saved: Mapping[str, Any]) -> None:
        self.lease = SchedulerLease(context, saved)
        self.queue = SchedulingQueue(context, saved, self.lease)
        self.pending_pods = PendingPods(context, saved, self.queue)
        self.preemptions = Preemptions(context, saved)
        self.evictions = Evictions(context, saved)
        self.scale_ups = ScaleUps(context, saved, self.pending_pods)
        self.waits = Waits(context, saved, self.pending_pods, self.lease, self.scale_ups.state.causes)
        # The queue comes last, since `pending_pods` times an attempt by the queue as it was before the outcome.
        self.all = (
            self.lease,
            self.pending_pods,
            self.preemptions,
            self.evictions,
            self.scale_ups,
            self.waits,
            self.queue,
        )
