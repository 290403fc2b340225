"""The base of every kind's record, and the parts of an object that all kinds have."""

from typing import ClassVar, Final

from msgspec import Raw, Struct
from msgspec.structs import replace

NULL = Raw(b"null")
# What a malformed object or payload raises. msgspec's errors are ValueErrors.
UNREADABLE: Final = (ValueError, TypeError, AttributeError, OverflowError, RecursionError)


class Record(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True, tag=True):
    """The part of an object that scheduling reads, so two equal records mean an update that changed nothing.

    Snapshots store the class's name, which must be unique, and the fields by position: a new one goes last and has a
    default.
    """

    key: str  # "namespace/name", or the name alone
    uid: str

    # Only scores, the choice of victims and diagnoses read these, and all are worked out on demand.
    fields_ignored_by_filters: ClassVar[tuple[str, ...]] = ()

    def is_alike_to_filters(self, other: "Record") -> bool:
        fields = self.fields_ignored_by_filters
        return bool(fields) and replace(self, **{name: getattr(other, name) for name in fields}) == other


class Owner(Struct, frozen=True, gc=False):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class ObjectReference(Struct, gc=False):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Metadata(Struct, rename="camel", gc=False):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    owner_references: list[Owner] | None = None
    generation: int | None = None

    def annotation(self, name: str) -> str:
        return self.annotations.get(name, "") if self.annotations else ""


class Condition(Struct, frozen=True, gc=False, rename={"since": "lastTransitionTime"}):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    since: str | None = None


def controller_of(owners: list[Owner] | None) -> Owner | None:
    for owner in owners or ():
        if owner.controller:
            return owner
    return None


def is_muted(annotation: str | None) -> bool:
    return annotation is not None and annotation.lower() == "true"
