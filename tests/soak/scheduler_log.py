"""What the scheduler itself says that it saw and did, from its log at -v=4, written in UTC."""

import gzip
import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.formats import scheduler_log
from streams.timestamps import SECOND, to_datetime

ATTEMPT, REJECTED, BOUND, MOVED, PREEMPTED, SEEN = "attempt", "rejected", "bound", "moved", "preempted", "seen"
_TOPICS = {
    scheduler_log.ATTEMPT: ATTEMPT,
    scheduler_log.NO_FIT: REJECTED,
    "Error scheduling pod; retrying": REJECTED,
    scheduler_log.BOUND: BOUND,
    "Pod moved to an internal scheduling queue": MOVED,
    "Preemptor Pod preempted victim Pod": PREEMPTED,
}
_NAMES = re.compile(r' (node|preemptor|victim)="([^"]*)"')
_HANDLERS = ("Add event for ", "Update event for ", "Delete event for ")


class Said(NamedTuple):
    time: int
    topic: str
    message: str
    values: dict


class SchedulerLog:
    def __init__(self, path, near):
        """`near` is a time of the run, since klog writes no year."""
        self._about = defaultdict(list)
        near = to_datetime(near)
        with gzip.open(path) as file:
            for number, text in enumerate(file, 1):
                line = scheduler_log.parse_line(InputRecord(number, text.rstrip()))
                topic = line and (SEEN if line.message.startswith(_HANDLERS) else _TOPICS.get(line.message))
                if topic:
                    values = line.values or dict(_NAMES.findall(text.decode()))  # only lines with `pod` come parsed
                    moment = datetime(near.year + (line.wall[0] < near.month), *line.wall, tzinfo=UTC)
                    pod = values.get("pod") or values.get("preemptor")
                    subject = f"Pod/{pod}" if pod else f"Node/{values.get('node')}"
                    self._about[subject].append(Said(round(moment.timestamp() * SECOND), topic, line.message, values))

    def about(self, subject, *topics, after=0, until=float("inf")):
        """`subject` is `Pod/namespace/name` or `Node/name`."""
        return [said for said in self._about.get(subject, ()) if said.topic in topics and after < said.time <= until]

    def bound_to(self, node, after):
        """Its bindings to that node."""
        return [
            said
            for subject in self._about
            for said in self.about(subject, BOUND, after=after)
            if said.values["node"] == node
        ]
