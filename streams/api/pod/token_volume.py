"""Each pod mounts a token volume with a random name, which is often all that tells replicas' specs apart."""

import re
from typing import Final

_PREFIX: Final = b'"name":"kube-api-access-'
# The API server draws the suffix from these characters, so it never spells a word.
_SUFFIX: Final = re.compile(rb'[b-df-hj-np-tv-xz24-9]{5}"')
_COMMON_SUFFIX: Final = b'00000"'
COMMON_NAME: Final = _PREFIX + _COMMON_SUFFIX


def with_common_name(text: bytes) -> tuple[bytes, bytes]:
    """Return the pod's JSON with COMMON_NAME for its token volume's name, and the real name.

    That is empty if it has none.
    """
    pieces = text.split(_PREFIX)  # the only pass over the text
    if len(pieces) == 1 or not (found := _SUFFIX.match(pieces[1])):
        return text, b""
    suffix = found[0]
    uses = (suffix + b',"projected"', suffix + b',"readOnly"')  # in the volume and in its mounts, and nowhere else
    for position in range(1, len(pieces)):
        if pieces[position].startswith(uses):
            pieces[position] = _COMMON_SUFFIX + pieces[position][len(suffix) :]
        elif pieces[position].startswith(_COMMON_SUFFIX):
            return text, b""
    return _PREFIX.join(pieces), _PREFIX + suffix
