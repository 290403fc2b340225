"""A small notation for the fields of an object that scheduling depends on, and the parts that several kinds share.

A kind's fields are an allow-list: what they do not name reaches neither an anonymized export nor a reproducer. Each
text has a sort, such as "node" or "quantity", which tells the anonymizer how to replace it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final


@dataclass(frozen=True)
class Keyed:
    """A map whose keys are the user's."""

    keys: str
    values: "Schema"


# A dict names fields, a list gives the schema of its items, a type stands for itself, and a string is a kind of text.
Schema = dict[str, "Schema"] | list["Schema"] | Keyed | type | str
Fields = dict[str, Schema]
# Takes a sort and a text of that sort. None drops the field.
Rewrite = Callable[[str, str], str | None]

LABELS: Final = Keyed("key", "value")
AMOUNTS: Final = Keyed("resource", "quantity")
REQUESTS: Final[Fields] = {"requests": AMOUNTS}
REQUIREMENTS: Final[Schema] = [{"key": "key", "operator": "constant", "values": ["value"]}]
LABEL_SELECTOR: Final[Fields] = {"matchLabels": LABELS, "matchExpressions": REQUIREMENTS}
NODE_SELECTOR_TERM: Final[Fields] = {"matchExpressions": REQUIREMENTS, "matchFields": REQUIREMENTS}
NODE_SELECTOR: Final[Fields] = {"nodeSelectorTerms": [NODE_SELECTOR_TERM]}
TAINT: Final[Fields] = {"key": "key", "value": "value", "effect": "constant"}
VOLUME_TERMS: Final[Fields] = {
    "storageClassName": "class",
    "volumeAttributesClassName": "class",
    "accessModes": ["constant"],
    "volumeMode": "constant",
}
METADATA: Final[Fields] = {
    "namespace": "namespace",
    "uid": "uid",
    "resourceVersion": "version",
    "generation": int,
    "creationTimestamp": "time",
    "deletionTimestamp": "time",
    "labels": LABELS,
    "ownerReferences": [{"kind": "constant", "name": "owner", "uid": "uid", "controller": bool}],
}


def project(value: Any, schema: Schema, rewrite: Rewrite = lambda _sort, text: text) -> Any:
    """Return the part of decoded JSON that the schema names. None for a value of another type."""
    if isinstance(schema, str):
        is_amount = schema == "quantity" and type(value) in (int, float)
        return rewrite(schema, str(value)) if isinstance(value, str) or is_amount else None
    if isinstance(schema, type):
        return value if type(value) is schema else None
    if isinstance(schema, list):
        items = (project(item, schema[0], rewrite) for item in value) if isinstance(value, list) else None
        return None if items is None else [item for item in items if item is not None]
    if not isinstance(value, dict):
        return None
    if isinstance(schema, Keyed):
        pairs = ((rewrite(schema.keys, key), project(item, schema.values, rewrite)) for key, item in value.items())
    else:
        pairs = ((key, project(value[key], inner, rewrite)) for key, inner in schema.items() if key in value)
    return {key: item for key, item in pairs if key is not None and item is not None}
