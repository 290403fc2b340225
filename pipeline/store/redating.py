"""Takes a file's events out of an audited history, so that the file can be read again with other dates."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from pipeline.errors import UserError
from pipeline.sources.files.detect import InputFormat
from pipeline.store.manifest import Manifest
from streams.events import Event

MERGE_EPOCH = "merge-"  # begins the epoch of the marks that join one file's events to another's


def redated_files(stored: Manifest, date_flags: Mapping[str, str]) -> set[str]:
    """The epochs of the files that the history holds, and that flags now date otherwise."""
    earlier = {epoch: dating.flags for epoch, dating in stored.datings.items()}
    return {epoch for epoch, flags in date_flags.items() if epoch in stored.epochs and flags != earlier.get(epoch)}


def event_epochs(stored: Manifest, files: Collection[str]) -> set[str]:
    """Of these files' events. Raises UserError where those cannot be told from another file's."""
    epochs = {stored.datings[file].event_epoch if file in stored.datings else file for file in files}
    is_unknown = any(file.startswith(InputFormat.DUMP) and file not in stored.datings for file in files)
    if is_unknown or any(dating.event_epoch in epochs for file, dating in stored.datings.items() if file not in files):
        raise UserError(
            f"a dump is in the history of cluster {stored.cluster!r} with another time, and cannot be taken out alone; "
            "give all of the history's files in one command, or choose another name with --cluster"
        )
    return epochs


def without(events: Iterable[Event], epochs: Collection[str]) -> Iterator[Event]:
    """Also leaves out the merge's marks that are then at either end, since no file's events lie beyond them."""
    marks: list[Event] = []
    has_begun = False
    for event in events:
        if event.epoch.startswith(MERGE_EPOCH):
            marks += [event] if has_begun else []
        elif event.epoch not in epochs:
            yield from marks
            yield event
            marks, has_begun = [], True
