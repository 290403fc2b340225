"""Checks that the store can be read and written, and that it is this cluster's."""

import os
import shutil
import tempfile
from pathlib import Path

from pipeline.doctor.check import Check
from pipeline.errors import UserError
from pipeline.store.format.disk import Damaged, verify
from pipeline.store.format.manifest import Manifest, cluster_folder, is_store, read_manifests
from streams.timestamps import format_time

LOW_SPACE_BYTES = 1 << 30
_NOT_RECORDED = "nothing can be recorded, and `run` exits"


def check_store(store: Path, cluster: str, cluster_uid: str | None) -> Check:
    """`cluster_uid` is that of the cluster that would be watched, if there is one."""
    try:
        exists = is_store(store)
        manifests = read_manifests(store) if exists else []
        for manifest in manifests:
            _verify_sizes(store, manifest)
    except Damaged as damage:
        fix = "Restore it from a backup, or run `schedaudit store repair`. `schedaudit store check` reads every file."
        return Check("store", "failed", f"{damage.path} is damaged: {damage.cause}", "its history cannot be read", fix)
    except (UserError, OSError) as error:
        fix = "Use the version of schedaudit that wrote it, restore it, or choose another --store."
        return Check("store", "failed", str(error), "its history can be neither read nor added to", fix)

    nearest = next(path for path in (store.absolute(), *store.absolute().parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        fix = "Choose a --store that this user can write, on a disk with room."
        return Check("store", "failed", f"cannot write in {nearest}: {error.strerror}", _NOT_RECORDED, fix)

    own = next((manifest for manifest in manifests if manifest.cluster == cluster), None)
    if own and cluster_uid and (own.origin != "live" or own.cluster_uid not in (None, cluster_uid)):
        holds = "another cluster's history" if own.origin == "live" else "audited files"
        detail = f"the name {cluster!r} in {store} holds {holds}"
        return Check("store", "failed", detail, _NOT_RECORDED, "Choose another --cluster name, or another --store.")

    free = shutil.disk_usage(nearest).free
    detail = f"{store} holds {len(manifests)} cluster(s)" if exists else f"{store} will be created"
    if own:
        detail += f"; {cluster!r} ends at {format_time(own.end_time)}"
    detail += f"; {free / 1e9:.1f} GB free"
    if free < LOW_SPACE_BYTES:
        return Check("store", "warning", detail, "`run` exits when the disk is full", "Make room, or set --retention.")
    return Check("store", "ok", detail)


def _verify_sizes(store: Path, manifest: Manifest) -> None:
    for file in manifest.files():
        if file is not manifest.outbox.entries:  # a writer removes a delivered outbox at once, even while we look
            verify(cluster_folder(store, manifest.cluster) / file.name, file.size, size_only=True)
