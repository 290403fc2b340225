"""LimitRanges, which give a new pod default requests. Kueue applies them to a Workload's templates too."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import AMOUNTS
from streams.api.kind import Kind
from streams.api.record import Record
from streams.quantity import Quantity, parse_quantity


class Limit(Struct, frozen=True, rename="camel"):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        for quantities in (self.min, self.max, self.default, self.default_request):
            for quantity in quantities.values():
                parse_quantity(quantity)


class LimitRange(Record, frozen=True):
    limits: tuple[Limit, ...]

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]


class _Spec(Struct):
    limits: tuple[Limit, ...] | None = None


class _LimitRange(Struct):
    spec: _Spec = field(default_factory=_Spec)


def _read(key: str, uid: str, raw: Raw) -> LimitRange:
    return LimitRange(key, uid, msgspec.json.decode(raw, type=_LimitRange).spec.limits or ())


LIMIT_RANGE: Final = Kind(
    name="LimitRange",
    plural="limitranges",
    namespaced=True,
    record=LimitRange,
    read=_read,
    edits=lambda _old, _new: ["had its limits changed"],
    affects_fit=False,
    is_admission_policy=True,
    loss="what-if gives new pods no default requests, and Kueue's admissions cannot be judged",
    name_category="limit-range",
    fields={
        "spec": {
            "limits": [{"type": "constant", **dict.fromkeys(("min", "max", "default", "defaultRequest"), AMOUNTS)}]
        }
    },
    constants="Container",
    is_needed_for=lambda limit_range, selection: (
        bool(selection.keys["Workload"]) and limit_range.namespace in selection.keys["Namespace"]
    ),
)
