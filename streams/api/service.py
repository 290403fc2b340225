"""Services. The scheduler spreads the pods of one, unless they have spread constraints of their own."""

from typing import Final

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import LABELS
from streams.api.kind import Kind
from streams.api.record import Record
from streams.selectors import Selector, from_labels

SPREAD_UNSCORED: Final = "the scores that `why` gives leave out its part in the default spreading"


class Service(Record, frozen=True):
    selector: Selector = ()  # an empty one selects nothing


class _Spec(Struct):
    selector: dict[str, str] | None = None


class _Selecting(Struct):
    spec: _Spec = field(default_factory=_Spec)


_decode = Decoder(_Selecting).decode


def read_plain_selector(raw: Raw) -> Selector:
    """Read a `spec.selector` that is only a map of labels."""
    return from_labels(_decode(raw).spec.selector)


SERVICE: Final = Kind(
    name="Service",
    plural="services",
    namespaced=True,
    record=Service,
    read=lambda key, uid, raw: Service(key, uid, read_plain_selector(raw)),
    affects_fit=False,
    loss=SPREAD_UNSCORED,
    name_category="service",
    fields={"spec": {"selector": LABELS}},
)
