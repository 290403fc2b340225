"""The lanes of a policy's revisions, and of its metrics against their thresholds."""

from collections.abc import Collection, Iterator
from fractions import Fraction

from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import FieldChange, Lane, Series, ThresholdLine
from pipeline.replay.tracks import Track, end_of
from streams.events import METRIC
from streams.model import ClusterState
from streams.objects import ENGINES, Metric, Node, Policy, parse_quantity
from streams.objects import Threshold as PolicyThreshold
from streams.timestamps import format_time, parse_time

_MAX_POINTS = 400
_MAX_LINES = 4
_LARGEST = Fraction(10**300)  # a quantity can be too large for a float


def _thresholds(policy: Policy | None) -> set[PolicyThreshold]:
    conditions = [policy.forbids, *(rule.condition for rule in policy.labels)] if policy else []
    return {threshold for condition in conditions if condition for threshold in condition.thresholds}


def _number(quantity: str) -> float:
    return float(max(-_LARGEST, min(parse_quantity(quantity), _LARGEST)))


class PolicyLanes:
    def __init__(self, key: str) -> None:
        self.key = key
        self.metrics: set[str] = set()
        self._kind = ENGINES[0].kind  # until the policy is seen
        self._revisions: list[tuple[int, Policy | None]] = []
        self._points: dict[str, dict[str, list[tuple[int, float]]]] = {}  # by metric and node

    def marks(self, node: object) -> dict[str, str]:
        """The labels on the node that this policy would have put there."""
        name = self.key.rpartition("/")[2]
        labels = node.labels.items() if isinstance(node, Node) else ()
        return {key: value for key, value in labels if any(each.policy_behind(key, value) == name for each in ENGINES)}

    def see(self, time: int, state: ClusterState, nodes: Collection[str]) -> None:
        self._kind = next((each.kind for each in ENGINES if self.key in state.tables[each.kind]), self._kind)
        policy = state.policies.get(self.key)
        if not self._revisions or self._revisions[-1][1] != policy:
            self._revisions.append((time, policy))
            self.metrics |= {threshold.metric for threshold in _thresholds(policy)}
        for metric in self.metrics & state.metrics.keys():
            for node in nodes:
                if (value := state.metrics[metric].values.get(node)) is not None:
                    points = self._points.setdefault(metric, {}).setdefault(node, [])
                    if not points or points[-1][1] != _number(value):
                        points.append((time, _number(value)))

    def crossings(self, old: Metric | None, new: Metric, nodes: Collection[str]) -> tuple[FieldChange, ...]:
        """The nodes whose value crossed a threshold of any revision so far."""
        limits = {each for _, policy in self._revisions for each in _thresholds(policy) if each.metric == new.key}
        pairs = {node: (old.values.get(node) if old else None, new.values.get(node)) for node in nodes}
        return tuple(
            FieldChange(node, *(None if value is None else f"{_number(value):g}" for value in pair))
            for node, pair in pairs.items()
            if any(limit.is_crossed(pair[0]) != limit.is_crossed(pair[1]) for limit in limits)
        )

    def lanes(self, scope: TimelineScope) -> Iterator[Lane]:
        track, existed = Track(), False
        for time, policy in self._revisions:
            text = str(policy) if policy else "deleted" if existed else "does not exist"
            track.turn(time, "present" if policy else "absent", text[0].upper() + text[1:])
            existed |= policy is not None
        for finding in scope.findings:
            if finding.kind == "stale-policy" and finding.policy == self.key:
                since = parse_time(finding.since)
                now = next((policy for time, policy in reversed(self._revisions) if time <= since), None)
                text = "Edited, yet its old rules still apply" if now else "Gone, yet it still steers pods"
                later = (time for time, _ in self._revisions if time > parse_time(finding.detected_at))
                track.cover(since, min(end_of(finding, scope.until), next(later, scope.until)), "stale", text)
        yield Lane("policy", self.key, f"{self._kind}/{self.key}", track.spans(scope.since, scope.until))
        for metric, by_node in sorted(self._points.items()):
            series = tuple(Series(node, _thinned(points)) for node, points in list(by_node.items())[:_MAX_LINES])
            limits = tuple(self._limits(metric, scope.until))
            yield Lane("metric", metric, f"{METRIC}/{metric}", series=series, thresholds=limits)

    def _limits(self, metric: str, until: int) -> Iterator[ThresholdLine]:
        ends = [*(time for time, _ in self._revisions[1:]), until]
        for (since, policy), end in zip(self._revisions, ends, strict=True):
            for each in sorted(_thresholds(policy), key=str):
                if each.metric == metric:
                    yield ThresholdLine(format_time(since), format_time(end), each.target, f"violates at {each}")


def _thinned(points: list[tuple[int, float]]) -> tuple[tuple[str, float], ...]:
    """Keeps the lowest and the highest of each run, so that no crossing disappears."""
    size = -(-2 * len(points) // _MAX_POINTS)
    runs = (points[start : start + size] for start in range(0, len(points), size))
    kept = {points[0], points[-1], *(pick(run, key=lambda point: point[1]) for run in runs for pick in (min, max))}
    return tuple((format_time(time), value) for time, value in sorted(kept))
