"""The version of everything that the fold derives from events: records, states, `inert` marks and rows."""

from typing import Final

# Raise it once in each release that changes any of those. What another version derived is then folded again.
VERSION: Final = 3
