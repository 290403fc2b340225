"""Answers `why` for a pod of which the history has only the scheduler's log lines."""

from pipeline.sources.logged_pods import DUMP_NEEDED, LoggedPod
from streams.timestamps import format_time
from streams.verdicts import UNKNOWN, Explanation


def explain_from_log(key: str, pod: LoggedPod, time: int) -> Explanation:
    diagnosis = f"{key} {pod.outcome}. Only the scheduler's log shows it; {DUMP_NEEDED}"
    return Explanation(key, format_time(time), UNKNOWN, (), pod.message or None, diagnosis=diagnosis)
