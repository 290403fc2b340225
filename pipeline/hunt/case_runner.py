"""Carries out a reproducer's operations on the hunt's control plane, and follows the scheduler's attempts."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pipeline.export.reproducer.operations import LONG_GRACE_SECONDS, Operation, Sign
from pipeline.export.reproducer.procedure import Procedure
from pipeline.lab import manifests
from pipeline.lab.client import ApiError, path_of
from pipeline.lab.control_plane import SCHEDULER, ControlPlane
from pipeline.lab.manifests import Json, key_of
from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.formats.scheduler_log import ATTEMPT, parse_line

T = TypeVar("T")

ANSWER_SECONDS = 20  # for the scheduler to answer a new pod, on a machine that may be loaded
_NOMINATION_SECONDS = 3
_POLL_SECONDS = 0.02
_OUTLASTING = ("Namespace", "PriorityClass")  # with no controller, a namespace cannot be deleted


class Unplayable(Exception):
    """The cluster did not come to be as the case has it."""


class Answer(NamedTuple):
    """The scheduler's, to a pod."""

    is_placed: bool
    text: str  # the node, or what else shows that it was given one; or the rejection


class CaseRunner:
    """Holds one case at a time, so that no case can wake or block another."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._log_file, self._log_read = plane.programs.log_file(SCHEDULER), 0
        self._made: list[Json] = []

    def poll(self, probe: Callable[[], T], seconds: float) -> T:
        """The probe's first true result, or its last."""
        deadline, pause = time.monotonic() + seconds, _POLL_SECONDS
        while not (result := probe()) and time.monotonic() < deadline:
            self._plane.programs.check()
            time.sleep(pause)
            pause = min(1.3 * pause, 0.25)
        return result

    def new_attempts(self) -> list[str]:
        """The pods that the scheduler's log shows it to have tried since the last call, in order."""
        with self._log_file.open("rb") as log:
            log.seek(self._log_read)
            written = log.read().rpartition(b"\n")[0]
        self._log_read += len(written)
        lines = (parse_line(InputRecord(0, text)) for text in written.splitlines() if ATTEMPT.encode() in text)
        return [line.values["pod"] for line in lines if line and line.message == ATTEMPT]

    def await_attempt_of_a_new_pod(self, scheduler: str | None) -> list[str]:
        """Shows that the scheduler is at work, with a pod that fits nowhere. Returns the attempts meanwhile."""
        probe = manifests.pod("probe", nodeSelector={"probe": "nowhere"})
        probe["spec"] |= {"schedulerName": scheduler} if scheduler else {}
        self.create(probe)
        attempts: list[str] = []

        def is_tried() -> bool:
            attempts.extend(self.new_attempts())
            return key_of(probe) in attempts

        if not self.poll(is_tried, 2 * ANSWER_SECONDS):
            raise Unplayable(f"its log at -v=3 shows no attempt to schedule a new pod in {2 * ANSWER_SECONDS} s")
        return attempts

    def create(self, written: Json) -> None:
        if written["kind"] != "Binding":
            self._made.append(written)
        if written["kind"] not in _OUTLASTING or not (found := self._plane.find(written)):
            self._plane.create(written)
        elif written["kind"] == "Namespace":
            found["metadata"]["labels"] = written["metadata"].get("labels")
            self._plane.request("PUT", path_of(written), found)

    def carry_out(self, procedure: Procedure, operations: Iterable[Operation], settle: float) -> None:
        """Does not wait for the rejection, which `answer_to` tells from a placement."""
        plane = self._plane
        for operation in operations:
            written = procedure.manifests.get(operation.file, {})
            match operation.verb:
                case "create" | "apply":
                    self.create(written)
                case "patch":
                    form = "merge" if operation.is_merge_patch else "strategic-merge"
                    path = f"{path_of(written)}/{operation.subresource}".rstrip("/")
                    plane.request("PATCH", path, operation.patch, f"application/{form}-patch+json")
                case "delete" | "force-delete":
                    plane.delete(written)
                case "terminate":
                    plane.delete(written, LONG_GRACE_SECONDS)
                case "settle":
                    time.sleep(settle)
                case "await-nomination":
                    self._await_nomination(written)

    def placement(self, procedure: Procedure, pod: Json, before_change: bool = False) -> str:
        """What shows that the pod has been given a node, or nothing."""
        own, *on_volumes = procedure.signs_before if before_change else procedure.signs
        found = (
            self._read(each, sign)
            for each, sign in [(pod, own), *((procedure.manifests[s.file], s) for s in on_volumes)]
        )
        return next(filter(None, found), "")

    def answer_to(self, procedure: Procedure, pod: Json, before_change: bool = False) -> Answer:
        def answer() -> Answer | None:
            if where := self.placement(procedure, pod, before_change):
                return Answer(True, where)
            conditions = self._plane.get(pod)["status"].get("conditions", ())
            return next((Answer(False, each["message"]) for each in conditions if each["status"] == "False"), None)

        if found := self.poll(answer, ANSWER_SECONDS):
            return found
        raise Unplayable(f"the scheduler neither placed nor rejected {key_of(pod)} in {ANSWER_SECONDS} s")

    def clear(self) -> None:
        """Removes the case. Pods that wait go first, so that the room that the rest leave goes to nobody."""
        made, self._made = self._made[::-1], []
        if any(each["kind"] == "DeviceClass" for each in made):  # the scheduler makes claims for extended resources
            claims = "/apis/resource.k8s.io/v1/resourceclaims"
            self._remove(each for each in made if each["kind"] == "Pod")
            made = [*self._plane.items(claims), *made]
        self._remove(sorted(made, key=lambda each: each["kind"] != "Pod" or "nodeName" in each["spec"]))

    def _remove(self, objects: Iterable[Json]) -> None:
        for written in objects:
            if written["kind"] not in _OUTLASTING:
                try:
                    if self._plane.delete(written)["metadata"].get("finalizers"):
                        self._plane.patch(written, {"metadata": {"finalizers": None}})
                except ApiError as error:
                    if error.status != 404:
                        raise

    def _await_nomination(self, pod: Json) -> None:
        if not self.poll(lambda: self._plane.get(pod)["status"].get("nominatedNodeName"), _NOMINATION_SECONDS):
            raise Unplayable(f"{key_of(pod)} was not nominated")

    def _read(self, target: Json, sign: Sign) -> str:
        value: Any = self._plane.find(target) or {}  # it may be the change that adds it
        with suppress(KeyError):
            for name in sign.path:
                value = value[name]
            return str(value)
        return ""
