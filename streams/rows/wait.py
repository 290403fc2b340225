"""What the view `waits` is made from."""

from streams.rows.row import Row, Time


class WaitRow(Row, frozen=True):
    """From `began` on, the wait has this cause, whatever the rows with lower numbers said of that time.

    A pod that was watched from its creation starts in `queue` with no row, and its binding or deletion ends its wait.
    So most pods have no row at all. What waits without being a pod has a `workload`, and its rows say everything.
    """

    table = "wait"

    uid: str
    number: int  # counts the rows of one uid
    began: Time
    cause: str | None  # None where the wait is over
    detail: str = ""
    workload: str | None = None


class ScaleUpRow(Row, frozen=True):
    """An autoscaler has said that it is adding a node for the pod."""

    table = "scale_up"

    uid: str
    began: Time
