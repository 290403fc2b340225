"""Whatever might keep the pod off a node and is not modelled. It makes a verdict unknown, and is never guessed."""

from streams.fit.filter import Filter, Subject
from streams.kinds.node import Node
from streams.policy import ENGINES
from streams.verdicts import Reason
from streams.versions import OLDEST

_ENGINE_RESOURCES = frozenset(engine.resource for engine in ENGINES)


def too_new(what: str) -> str:
    return f"the pod uses {what}, which is newer than this release"


def _doubts(subject: Subject) -> list[tuple[str, str]]:
    pod = subject.pod
    doubts = [("Unmodelled", too_new(what)) for what in pod.rules.unmodelled]
    if pod.rules.has_device_claims:
        doubts.append(("DynamicResources", "the pod has device claims, which are not modelled"))
    for name in subject.profile.unknown_filters:
        doubts.append((name, "the scheduler's profile has this plugin, which is not modelled"))
    for extender in subject.setup.scheduler.extenders:
        called = extender.is_called_for(pod.footprint.requests)
        if extender.filters and called and _ENGINE_RESOURCES.isdisjoint(extender.managed_resources):
            doubts.append(("Extender", "the scheduler asks an extender that is not modelled"))
    if subject.behaviour.version < OLDEST:
        doubts.append(("Unmodelled", f"Kubernetes {subject.setup.version_text} is older than the model"))
    return doubts


class Unmodelled(Filter[tuple[str, str]]):
    name = "Unmodelled"
    may_doubt = True
    objects_everywhere = True

    @classmethod
    def applies(cls, subject: Subject) -> bool:
        return bool(_doubts(subject))

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._doubts = _doubts(subject)

    def obstacles(self, node: Node) -> list[tuple[str, str]]:
        return self._doubts

    def describe(self, obstacle: tuple[str, str], node: Node) -> Reason:
        return Reason(obstacle[0], obstacle[1], doubt="unmodelled")
