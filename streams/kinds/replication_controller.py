"""ReplicationControllers. The scheduler spreads the pods of one, unless they have spread constraints of their own."""

from typing import Final

from streams.kinds.fields import LABELS
from streams.kinds.kind import Kind
from streams.kinds.record import Record
from streams.kinds.service import SPREAD_UNSCORED, read_plain_selector
from streams.selectors import Selector


class ReplicationController(Record, frozen=True):
    selector: Selector = ()


REPLICATION_CONTROLLER: Final = Kind(
    name="ReplicationController",
    plural="replicationcontrollers",
    namespaced=True,
    record=ReplicationController,
    read=lambda key, uid, raw: ReplicationController(key, uid, read_plain_selector(raw)),
    bears_on_fit=False,
    loss=SPREAD_UNSCORED,
    name_sort="owner",
    fields={"spec": {"selector": LABELS}},
)
