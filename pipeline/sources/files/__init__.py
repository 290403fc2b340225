"""Reads the files that people have after an incident, as events.

`containers` turns bytes into records, `formats` turns records into events, and `merge` joins the files' events.
"""

from collections.abc import Sequence

from pipeline.sources.files.reading import FileImport
from pipeline.sources.files.times import ReadOptions

__all__ = ["FileImport", "ReadOptions", "read_files"]


def read_files(paths: Sequence[str], options: ReadOptions | None = None) -> FileImport:
    """Return the files' events in order of time, the same for the same bytes.

    Bad input raises UserError, now or while the events are read.
    """
    return FileImport([str(path) for path in paths], options or ReadOptions())
