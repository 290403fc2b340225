"""The files that people have after an incident, as events.

archives and content (bytes) -> framing (records) -> detect (format) -> a reader per format -> merge and overlap.
"""

from collections.abc import Sequence

from pipeline.sources.files.reading import FileImport
from pipeline.sources.files.times import ReadOptions

__all__ = ["FileImport", "ReadOptions", "read_files"]


def read_files(paths: Sequence[str], options: ReadOptions | None = None) -> FileImport:
    """Events in order of time, the same for the same bytes. Bad input raises UserError, now or while reading."""
    return FileImport([str(path) for path in paths], options or ReadOptions())
