"""A short diagnosis, for when so many kinds of pod are stranded that a full one for each would take minutes."""

from collections.abc import Hashable

from streams.detection.context import Context
from streams.fit import Subject, filters_for
from streams.fit.shape import shape_key
from streams.fit.sieve import Sieve
from streams.kinds.pod import Pod
from streams.queries import standing
from streams.verdicts import FITS, NO_FIT, Verdict


class BriefDiagnoser:
    """For one state, which must not change while it is in use."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._names = sorted(context.state.nodes)
        self._by_shape: dict[Hashable, tuple[Verdict, str]] = {}

    def diagnose(self, pod: Pod) -> tuple[Verdict, str]:
        alike = (shape_key(pod), pod.key in self._context.failed)
        if alike not in self._by_shape:
            self._by_shape[alike] = self._judge(pod)
        verdict, text = self._by_shape[alike]
        return verdict, f"{pod.key} {text}."

    def _judge(self, pod: Pod) -> tuple[Verdict, str]:
        verdict, doubt = standing(self._context, pod)
        if doubt:
            return verdict, f"cannot be judged: {doubt.message}"
        if verdict == FITS:
            return verdict, "fits a node, but is not placed"
        return NO_FIT, f"fits no node: {self._obstacle(Subject(pod, self._context.state, self._context.setup))}"

    def _obstacle(self, subject: Subject) -> str:
        filters = filters_for(subject)
        sieve = Sieve(subject, filters)
        if not sieve.eligible:
            return "selectors, taints or cordons keep it off every node"
        roomy = next(sieve.with_room(filter(sieve.eligible.__contains__, self._names)), None)
        node = roomy or subject.state.nodes[next(filter(sieve.eligible.__contains__, self._names))]
        reason = next(reason for each in filters for reason in each.reasons(node))
        rest = "even those with room are ruled out" if roomy else "none has room"
        return f"it may use {len(sieve.eligible):,} of {len(self._names):,}, and {rest} ({node.key}: {reason.message})"
