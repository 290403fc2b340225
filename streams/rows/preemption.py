"""What is known of one victim's preemption. A victim gets a further row when more becomes known."""

from streams.rows.row import Row, Time


class PreemptionRow(Row, frozen=True):
    table = "preemption"

    preempted: Time
    node: str | None
    victim: str
    victim_uid: str
    victim_workload: str | None = None
    victim_priority: int | None = None
    preemptor: str | None = None
    preemptor_priority: int | None = None
    needed: str | None = None  # what the preemptor lacked on the node, such as "cpu"
    is_reported: bool = False  # the scheduler's Event named the preemptor; otherwise its nomination did

    @property
    def clause(self) -> str:
        """Follows the victim's name and "was preempted"."""
        if self.preemptor is None:
            return "by a pod of higher priority"
        text = f"by {self.preemptor}"
        if self.preemptor_priority is not None and self.victim_priority is not None:
            text += f" (priority {self.preemptor_priority} against its {self.victim_priority})"
        return f"{text}, which needed {self.needed}" if self.needed else text
