"""Works out the causes of waits from the cluster alone, for a dump or a live cluster, which have no rows yet."""

from streams.autoscalers.forecast import Forecast
from streams.autoscalers.projection import cause_from
from streams.projections.context import Context
from streams.projections.pending_pods.tracker import FitTracker
from streams.projections.waits.causes import BLIND, NOT_YET_SEEN, QUEUE, WaitCause, own_cause
from streams.projections.waits.class_causes import ClassCauses


def current_causes(context: Context) -> dict[str, WaitCause]:
    """Return the cause for each pending pod."""
    cluster = context.cluster
    own = {key: own_cause(context, pod) for key, pod in cluster.pending.items()}
    tracker = FitTracker(cluster, context.fail)
    classes = {key: tracker.track(cluster.pending[key]) for key, cause in own.items() if cause is None}
    class_causes, forecast = ClassCauses(context, tracker), Forecast(context)
    class_causes.update(set(), set())

    def by_nodes(key: str) -> WaitCause:
        cause = class_causes.cause(classes[key], NOT_YET_SEEN)
        return cause if cause in (QUEUE, BLIND) else cause_from(forecast.scale_up(cluster.pending[key])) or cause

    return {key: cause or by_nodes(key) for key, cause in own.items()}
