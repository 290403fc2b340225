from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options
from pipeline.cli.options import DEFAULT_STORE


def command(
    finding_id: Annotated[str, Argument(metavar="ID", help="A finding's id, or the start of it.")],
    file: Annotated[
        Path | None, Option("--file", "-f", metavar="FILE", help="Write the incident here, for `audit` to read.")
    ] = None,
    reproducer: Annotated[
        Path | None,
        Option("--reproducer", metavar="DIR", help="Write a requeue miss here as manifests, a script and a report."),
    ] = None,
    anonymize: Annotated[
        bool, Option("--anonymize", help="Replace every name, label, image and address, and drop free text.")
    ] = False,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
) -> None:
    """Write one incident as a small file, or as the fewest steps that give it again."""
    import sys

    from pipeline.errors import UserError
    from pipeline.export.anonymize import anonymized
    from pipeline.export.incident import extract
    from pipeline.export.reproducer import check_folder, check_reproducible, write_reproducer
    from pipeline.sources.files.formats.incident import IncidentHeader, write_incident
    from pipeline.store.read.history import open_history
    from pipeline.terminal import printable
    from streams.wording import counted

    if not (file or reproducer):
        raise UserError("say what to write: -f FILE, --reproducer DIR, or both")
    history = open_history(store)
    finding = history.finding(finding_id, cluster)
    if file:
        _check_file(file, history.store)
    if reproducer:
        check_reproducible(finding)
        check_folder(reproducer)

    incident = extract(history, finding)
    if anonymize:
        incident = anonymized(incident)
    shared, said = incident.finding, []
    if reproducer:
        procedure = write_reproducer(reproducer, incident)
        size = f"{counted(len(procedure.manifests), 'manifest')} and {counted(len(procedure.actions), 'step')}"
        said.append(f"Wrote {reproducer}: {size}. Run it on a throwaway cluster with `reproduce.sh --context NAME`.")
    if file:
        write_incident(file, IncidentHeader(shared.cluster, shared.id, shared.summary, anonymize), incident.events)
        size = f"{counted(len(incident.events), 'event')} in {file.stat().st_size:,} bytes"
        said.append(f"Wrote {file}: {size}. `schedaudit audit` on it gives finding {shared.id}.")
    said.append(
        f"As shared: {shared.summary}" if anonymize else "The cluster's names are in it; --anonymize replaces them."
    )
    print("\n".join(map(printable, said)), file=sys.stderr)


def _check_file(file: Path, store: Path) -> None:
    from pipeline.errors import UserError

    if str(file) == "-" or (file.exists() and not file.is_file()):
        raise UserError(f"-f needs a regular file, which {file} is not")
    if store in file.resolve().parents or not file.parent.is_dir():
        raise UserError(f"-f needs a file outside the store, in a folder that exists, which {file} is not")
