"""Lists the fields of a pod in a release's OpenAPI that the model has not classed as read, harmless or unmodelled.

Give it the `swagger.json` of Kubernetes' source, or what `kubectl get --raw /openapi/v2` prints. It exits 1 if there is
such a field.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streams.api.pod.unknown_fields import KNOWN_FIELDS, UNMODELLED_FIELDS

_POD = "io.k8s.api.core.v1.Pod"


def unclassed_fields(document: dict[str, Any]) -> dict[str, str]:
    """Each one's path, with its description."""
    definitions = document["definitions"]

    def fields_of(schema: dict[str, Any]) -> dict[str, Any]:
        name = schema.get("items", schema).get("$ref", "").rpartition("/")[2]
        fields: dict[str, Any] = definitions.get(name, {}).get("properties", {})
        return fields

    def walk(schema: dict[str, Any], known: object, path: str) -> Iterator[tuple[str, str]]:
        if not isinstance(known, dict):
            return
        for name, inner in fields_of(schema).items():
            if name in known:
                yield from walk(inner, known[name], f"{path}.{name}")
            elif f"{path}.{name}" not in UNMODELLED_FIELDS:
                yield f"{path}.{name}", inner.get("description", "")

    pod = definitions[_POD]["properties"]
    return dict(found for part, known in KNOWN_FIELDS.items() for found in walk(pod[part], known, part))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.support.openapi", description=__doc__)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    try:
        fields = unclassed_fields(json.loads(path.read_bytes()))
    except OSError as error:
        parser.error(f"cannot read {path}: {error.strerror}")
    except (ValueError, LookupError, TypeError, AttributeError):
        parser.error(f"{path} is no OpenAPI v2 document, in JSON, that defines {_POD}")
    for field, description in fields.items():
        print(f"{field}\t{' '.join(description.split()).partition('. ')[0]}")
    print(f"{len(fields)} fields are not classed", file=sys.stderr)
    return int(bool(fields))


if __name__ == "__main__":
    sys.exit(main())
