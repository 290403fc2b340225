"""The description of one kind. Watching, file readers, export, replay and `doctor` all derive from it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from msgspec import Raw

from streams.api.fields import METADATA, Fields
from streams.api.record import Record
from streams.api.selection import Selection
from streams.versions import Version

R = TypeVar("R", bound=Record)
Reference = tuple[str, str]  # a kind and a key


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind(Generic[R]):
    name: str
    group: str = ""
    plural: str
    namespaced: bool = False
    # Best first, each with the first Kubernetes release that serves it. `read` must take them all.
    versions: Mapping[str, Version] = field(default_factory=lambda: {"v1": (1, 0)})
    other_groups: tuple[str, ...] = ()  # in which files may hold it too
    # For the objects of one name that are set apart from another kind, with a watch of their own: that kind and name.
    part_of: tuple[str, str] | None = None

    # Reading. A kind with no record is logged, and has no table in the cluster.
    record: type[R] | None = None
    read: Callable[[str, str, Raw], R] | None = None  # takes the key, the uid and the JSON
    affects_fit: bool = True  # false if no filter reads it, so that its changes alter no verdict
    edits: Callable[[R, R], Iterable[str]] = lambda _old, _new: ()  # what an update did, such as "lost the taint x"
    is_admission_policy: bool = False  # its versions are in `policy_versions`

    # Watching.
    loss: str  # what a blind watch costs
    field_selector: str = ""
    only_with_group: str = ""  # it matters, and is watched, only where this other API group is served
    bookmarks: bool = True  # false where the server has no watch cache
    # Not among the first release's kinds, so old roles, watchers and histories lack it. That is no fault to report,
    # and no mark of every kind brings it into view.
    optional: bool = True
    blind_if_not_dumped: bool = False  # a dump with no such object more likely left the kind out than found none

    # Exporting.
    name_category: str  # the kind of text of its objects' names
    fields: Fields = field(default_factory=dict)  # beside `metadata`
    annotations: Fields = field(default_factory=dict)
    constants: str = ""  # Kubernetes' own words, which pass the anonymizer in fields of the category "constant"
    refers_to: Callable[[R], Iterable[Reference]] = lambda _record: ()  # what an export needs along with an object
    # Whether an export needs an object to which nothing refers.
    is_needed_for: Callable[[R, Selection], bool] = lambda _record, _selection: False
    reproduced: bool = False  # reproducers create it, in the registry's order

    @property
    def groups(self) -> tuple[str, ...]:
        return self.group, *self.other_groups

    @cached_property
    def schema(self) -> Fields:
        """The fields of a whole object."""
        return {"metadata": {"name": self.name_category, **METADATA, "annotations": self.annotations}, **self.fields}

    def api_version(self, release: Version) -> str:
        """Return the best that a Kubernetes release serves."""
        served = (name for name, since in self.versions.items() if since <= release)
        return f"{self.group}/{next(served, list(self.versions)[-1])}".removeprefix("/")
