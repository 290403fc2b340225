"""Each pod mounts a token volume with a random name, which is often all that tells replicas' specs apart."""

import re
from typing import Final

# The API server draws the suffix from these characters, so it never spells a word.
_NAME: Final = re.compile(rb'"name":"kube-api-access-[b-df-hj-np-tv-xz24-9]{5}"(?=,"(?:projected|readOnly)")')
COMMON_NAME: Final = b'"name":"kube-api-access-00000"'


def with_common_name(text: bytes) -> tuple[bytes, bytes]:
    """JSON that replicas have alike, and what stood in the place of COMMON_NAME. That is empty if nothing did."""
    found = _NAME.search(text)
    if found is None or COMMON_NAME in text:
        return text, b""
    name = found[0]
    return _NAME.sub(lambda each: COMMON_NAME if each[0] == name else each[0], text), name
