"""The changes that a command makes to a store before it reads it."""

import contextlib
import logging
from pathlib import Path

from pipeline.errors import UserError
from pipeline.store.format.disk import Damaged
from pipeline.store.format.folder import is_own_store, remove_overdue_files
from pipeline.store.format.manifest import cluster_folder, cluster_names, is_outdated, read_manifest
from pipeline.store.write.publisher import DATABASE, is_published_here, publisher_of
from pipeline.store.write.refold import current_log

logger = logging.getLogger(__name__)


def prepare_store(store: Path) -> None:
    """Delete overdue files, and bring history.duckdb up to date: the store may have been moved, or its writer killed.

    Outdated clusters are converted now only if the database has to be built again.
    """
    remove_overdue_files(store)
    outdated = []
    for name in cluster_names(store):
        with contextlib.suppress(Damaged):  # whoever reads that cluster is told
            manifest = read_manifest(cluster_folder(store, name))
            if manifest and is_outdated(manifest):
                outdated.append(manifest)
    # The views that another release published still serve, and listing findings should not wait for a conversion.
    if outdated and is_published_here(store):
        return
    for manifest in outdated:
        with contextlib.suppress(Damaged):
            current_log(store, manifest)
    republish(store)


def republish(store: Path) -> None:
    """Bring history.duckdb up to date, unless the store is another user's or cannot be written."""
    try:
        if is_own_store(store):
            publisher_of(store).publish()
    except (OSError, UserError) as error:
        logger.debug("%s stays as it is: %s", DATABASE, error)
