"""Puts one case to the real scheduler."""

import time
from enum import Enum
from typing import NamedTuple

from pipeline.export.reproducer.procedure import Procedure
from pipeline.hunt.case_runner import ANSWER_SECONDS, CaseRunner, Unplayable
from pipeline.hunt.cases import Case
from pipeline.lab.client import ApiError
from pipeline.lab.manifests import Json, key_of
from streams.model import parse_message

BACKOFF_SECONDS = 1  # the hunt's scheduler has the shortest there is
_UNBINDING_SECONDS = 1.3  # the scheduler looks once a second whether a pod that waits for its volume is still there


class Outcome(Enum):
    RETRIED = "retried"
    MISSED = "missed"
    DISAGREED = "disagreed"  # the model and the scheduler, about where the pod fits
    VOID = "void"  # the case could not be played, or proves nothing


class Result(NamedTuple):
    outcome: Outcome
    text: str = ""  # the proof of a miss, or else what went wrong
    rejection: str = ""  # the scheduler's message before the change


class Pace(NamedTuple):
    """In seconds."""

    settle: float  # for the scheduler to see what was written
    idle: float  # for which it must try no pod, to count as idle


QUICK = Pace(settle=0.08, idle=0.15)
# The backoff queue is flushed once a second.
THOROUGH = Pace(settle=0.6, idle=BACKOFF_SECONDS + 1.5)


class Trial:
    def __init__(self, runner: CaseRunner, case: Case, pace: Pace) -> None:
        self._runner, self._case, self._pace = runner, case, pace
        self._procedure = Procedure(case.scenario)
        self._pod = self._procedure.manifests[self._procedure.pod_file]
        self._attempts: list[str] = []

    def run(self) -> Result:
        try:
            return self._result()
        except (Unplayable, ApiError) as error:
            return Result(Outcome.VOID, str(error))
        finally:
            self._runner.clear()
            if len(self._procedure.signs) > 1:
                time.sleep(_UNBINDING_SECONDS)

    def _result(self) -> Result:
        runner, procedure = self._runner, self._procedure
        self._act(slice(procedure.first_change))
        is_placed, rejection = runner.answer_to(procedure, self._pod, before_change=True)
        if is_placed:
            return Result(
                Outcome.DISAGREED, f"The model has it fit nowhere, and the scheduler placed it ({rejection})."
            )
        blamed = parse_message(rejection, knows_added_affinity=True)
        if self._case.pattern.plugin not in blamed.unschedulable_plugins:
            # The scheduler may have stopped at a plugin of its own, or at an earlier one.
            return Result(Outcome.VOID, f"it was not {self._case.pattern.plugin} that rejected the pod: {rejection}")
        self._await_idleness(self._pace.settle / 2)
        self._attempts.clear()
        self._act(slice(procedure.first_change, None))
        where = (
            runner.poll(lambda: runner.placement(procedure, self._pod), self._pace.idle) or self._placement_once_idle()
        )
        return (self._placed(where, Result(Outcome.RETRIED)) if where else self._ask_a_twin())._replace(
            rejection=rejection
        )

    def _act(self, which: slice) -> None:
        operations = (operation for action in self._procedure.actions[which] for operation in action.operations)
        self._runner.carry_out(self._procedure, operations, self._pace.settle)

    def _note_attempts(self) -> list[str]:
        new = self._runner.new_attempts()
        self._attempts += new
        return new

    def _await_idleness(self, seconds: float) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        self._note_attempts()
        while self._runner.poll(self._note_attempts, seconds):
            if time.monotonic() > deadline:
                raise Unplayable("the scheduler did not go idle")

    def _placement_once_idle(self) -> str:
        """A scheduler that is starved of cpu is silent too. So it must first try a newer pod, which fits nowhere."""
        self._attempts += self._runner.await_attempt_of_a_new_pod(self._pod["spec"].get("schedulerName"))
        self._await_idleness(self._pace.idle)
        return self._runner.placement(self._procedure, self._pod)

    def _ask_a_twin(self) -> Result:
        last = self._procedure.manifests[self._procedure.proof_file]
        twin: Json = last | {"metadata": last["metadata"] | {"name": "twin"}}
        self._runner.create(twin)
        is_placed, text = self._runner.answer_to(self._procedure, twin)
        self._note_attempts()
        pod, tried = key_of(self._pod), self._attempts
        # The twin's own binding may well wake the pod.
        if pod in tried[: tried.index(key_of(twin))] if key_of(twin) in tried else tried:
            if self._runner.placement(self._procedure, self._pod):
                return Result(Outcome.RETRIED)
            if is_placed:
                return Result(Outcome.VOID, "the pod was tried in the middle of the change")
        if not is_placed:
            fits = ", ".join(self._case.nodes)
            return Result(Outcome.DISAGREED, f"The model has it fit {fits}, and the scheduler said: {text}")
        placed = f"was bound to {text}" if len(self._procedure.signs) == 1 else "was given a node"
        proof = (
            f"After the change the scheduler tried a newer pod, and then no pod for {self._pace.idle:g} s, with a "
            f"backoff of {BACKOFF_SECONDS} s. Its log has no attempt for the waiting pod. A twin of it then {placed}."
        )
        return self._placed(text, Result(Outcome.MISSED, proof))

    def _placed(self, where: str, result: Result) -> Result:
        """A claim or a volume may not tell on which node."""
        if len(self._procedure.signs) > 1 or where in self._case.nodes:
            return result
        fits = ", ".join(self._case.nodes)
        return Result(Outcome.DISAGREED, f"The model has it fit only {fits}, and the scheduler bound it to {where}.")
