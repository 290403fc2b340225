import bz2
import gzip
import io
import json
import lzma
import tarfile
import tempfile
import zipfile

import pytest
import zstandard

from pipeline.errors import UserError
from pipeline.sources.files import read_files
from pipeline.sources.files.containers import archives, scratch
from tests.support.files import at, content, json_lines, obj, read

FILES = {
    "bundle/nodes.json": json.dumps({"kind": "NodeList", "items": [obj("Node", "n1")]}).encode(),
    "bundle/pods/shop.json.gz": gzip.compress(json.dumps({"kind": "PodList", "items": [obj("Pod", "web")]}).encode()),
    "bundle/version.txt": b"1.2.3\n",
}


def tarred(files=FILES):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def zipped(files=FILES):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


PACKED = {
    "tar": tarred,
    "tar.gz": lambda: gzip.compress(tarred()),
    "tar.xz": lambda: lzma.compress(tarred()),
    "tar.bz2": lambda: bz2.compress(tarred()),
    "tar.zst": lambda: zstandard.compress(tarred()),
    "zip": zipped,
    "a tar.gz in a zip": lambda: zipped({"inner.tgz": gzip.compress(tarred())}),
    "with macOS's own files": lambda: zipped(FILES | {"__MACOSX/._a": json.dumps(obj("Pod", "hidden"))}),
}


@pytest.mark.parametrize("form", PACKED)
def test_an_archive_reads_as_its_folder(save, tmp_path, form):
    for name, data in FILES.items():
        save(data, name)
    events = read(save(PACKED[form]()))
    assert sorted(event.name for event in events if event.name) == ["n1", "web"]
    assert content(events) == content(read(tmp_path / "bundle"))


def test_no_member_touches_the_disk(save, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    outside = save([obj("Pod", "outside")])
    path = save(tarred({"../escaped.json": FILES["bundle/nodes.json"], "link.json": str(outside)}))
    assert [event.name for event in read(path) if event.name] == ["n1"]
    assert not list(tmp_path.rglob("escaped.json"))


REFUSED = {
    "a tar cut between members": (lambda: tarred()[:1024], "damaged or cut off"),
    "a tar cut in a member": (lambda: tarred()[:600], "damaged or cut off"),
    "a tar with a damaged header": (lambda: tarred().replace(b"pods/shop", b"pods/shoq"), "damaged or cut off"),
    "a cut tar.gz": (lambda: gzip.compress(tarred())[:-40], "damaged or cut off"),
    "a cut zip": (lambda: zipped()[:-30], "damaged or cut off"),
    "a huge header": (lambda: gzip.compress(tarred({"a" * (5 << 20): b""})), "a header is too large"),
    "too many members": (lambda: tarred({str(n): b"" for n in range(11)}), "more than 10 members"),
    "too many bytes": (lambda: zipped({"a": b"x" * (3 << 20)}), "unpacks to more than 2 MiB"),
    "too deep": (lambda: zipped({"a": zipped({"b": zipped({"c": zipped()})})}), "nested more than 3 deep"),
}


@pytest.mark.parametrize(("make", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals(save, monkeypatch, make, cause):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 10)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 2 << 20)
    with pytest.raises(UserError, match=cause):
        read(save(make()))


def test_temporary_files_show_nothing_of_the_input(save, tmp_path, monkeypatch):
    kept = tmp_path / "kept"
    kept.mkdir()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: tempfile.NamedTemporaryFile(dir=kept, delete=False))  # noqa: SIM115
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    patch = {"spec": {"containers": [{"name": "a", "args": ["hunter2"]}]}}
    entry = {"verb": "patch", "stage": "ResponseComplete", "stageTimestamp": at(1), "requestObject": patch}
    log = json_lines([entry | {"objectRef": {"resource": "pods", "namespace": "default", "name": "web"}}])
    assert list(read_files([save(tarred({"audit.log": log.encode()}))]))
    member, sorted_writes = sorted(
        (path.read_bytes() for path in kept.iterdir()), key=lambda data: len(data) != len(log)
    )
    assert len(member) == len(log)
    assert b"hunter2" not in member
    assert sorted_writes
    assert not sorted_writes.startswith(zstandard.FRAME_HEADER)
