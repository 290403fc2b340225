"""A file as people really save it gives the events of a clean one, and a file that is none is refused."""

import gzip
import io
import json
import os
import pty
import random
import subprocess
import zipfile

import pytest
import yaml
import zstandard

from pipeline.errors import UserError
from pipeline.sources.files.containers import content as file_content
from pipeline.sources.files.containers import scratch
from tests.support.command import COMMAND, RECORDINGS, environment, schedaudit, schedaudit_json
from tests.support.files import content, json_lines, obj, read, recorded, recorded_lines

CASE = "policy-deleted-labels-remain"
DUMP = yaml.safe_load(recorded(CASE, "dump.yaml"))
SAMPLES = {name: recorded(CASE, name).decode() for name in ("watch.jsonl", "audit.log", "dump.yaml", "scheduler.log")}
SAMPLES["dump.json"] = json.dumps(DUMP, indent=4)
SAMPLES["scheduler.json"] = recorded("miss-nominee-deleted", "scheduler.log").decode()
KLOG_WARNING = "E0301 12:00:00.000000    4242 memcache.go:287] couldn't get resource list for metrics.k8s.io/v1beta1\n"

SAVED = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip files joined": lambda text: gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode()),
    "zstd": lambda text: zstandard.compress(text[:999].encode()) + zstandard.compress(text[999:].encode()),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark, compressed": lambda text: gzip.compress(text.encode("utf-16-be")),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("}\n{", "}\n\n{").replace("\n- ", "\n\n- ") + "\n\n",
    "no last newline": str.rstrip,
    "in a code fence": lambda text: f"```\n{text.rstrip()}\n```\n",
    "prompt": lambda text: "[me@host ~]$ kubectl get pods -o json | jq '{items}'\n" + text,
    "PowerShell prompt": lambda text: "PS C:\\Users\\me> Get-Content log\n" + text,
    "warnings": lambda text: f"Warning: v1 ComponentStatus is deprecated\nerror: one: two\n{KLOG_WARNING}{text}",
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_saved_forms(save, caplog, sample):
    clean = content(read(save(SAMPLES[sample]), log_year=2026))
    assert len(clean) > 4
    for form, saved in SAVED.items():
        assert content(read(save(saved(SAMPLES[sample])), log_year=2026)) == clean, form
        assert not caplog.text, form


LAYOUTS = {
    "pretty": lambda values: "".join(json.dumps(value, indent=2) + "\n" for value in values),
    "an array": json.dumps,
    "a pretty array": lambda values: json.dumps(values, indent=4, sort_keys=True),
    "an array, a value per line": lambda values: "[\n" + ",\n".join(map(json.dumps, values)) + "\n]",
    "joined": lambda values: "".join(map(json.dumps, values)),
    "lines": json_lines,
    "YAML documents": lambda values: yaml.dump_all(values, Dumper=yaml.CSafeDumper),
    "a YAML array": lambda values: yaml.dump(values, Dumper=yaml.CSafeDumper),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sample", ["watch.jsonl", "audit.log", "dump.yaml"])
def test_layouts(save, caplog, monkeypatch, sample, layout):
    clean = content(read(save(SAMPLES[sample])))
    values = DUMP["items"] if sample == "dump.yaml" else recorded_lines(CASE, sample)
    # Small buffers put every kind of token across a buffer's end, and send the sort buffer to disk.
    monkeypatch.setattr(file_content, "_CHUNK", 97)
    monkeypatch.setattr("pipeline.sources.files.containers.json_documents._LOOKAHEAD", 64)
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 20_000)
    assert content(read(save(LAYOUTS[layout](values)))) == clean
    assert not caplog.text


@pytest.mark.parametrize("layout", ["pretty", "a pretty array", "YAML documents", "a YAML array"])
def test_damage_in_a_document_costs_only_that_document(save, caplog, layout):
    lines = recorded_lines(CASE, "watch.jsonl")
    text = LAYOUTS[layout](lines)
    cut = text.index(lines[40]["object"]["metadata"]["uid"], len(LAYOUTS[layout](lines[:40])))
    events = read(save(text[:cut] + '"{[' + text[cut + 20 :]))
    assert "1 bad line" in caplog.text
    assert sum(event.type == "GAP" for event in events) == 1
    assert sum(bool(event.uid) for event in events) == sum(bool(event.uid) for event in read(save(lines))) - 1


@pytest.mark.parametrize("sample", SAMPLES)
def test_any_damage_is_survived(save, sample):
    chance = random.Random(sample)
    for _ in range(25):
        data = bytearray(SAMPLES[sample].encode()[:60_000])
        for _ in range(8):
            start = chance.randrange(len(data))
            junk = chance.choice([b"", b"\0\0", b"\n", b'"', b"}", b"[", b"\xff", b"null", b"9" * 30, b"*a", b"- "])
            data[start : start + chance.choice([0, 1, 9, 300])] = junk
        try:
            events = read(save(bytes(data)), log_year=2026)
        except UserError:
            continue
        assert all(isinstance(json.loads(bytes(event.object)), dict | None) for event in events)


def test_a_cut_archive_gives_what_it_holds(save, caplog):
    whole = gzip.compress(SAMPLES["watch.jsonl"].encode())
    events, clean = content(read(save(whole[: len(whole) * 3 // 4]))), content(read(save(whole)))
    assert 40 < len(events) < len(clean)
    assert events == clean[: len(events)]
    assert "cut off" in caplog.text


def zipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a", "b")
    return buffer.getvalue()


def alias_bomb():
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(12))
    return f"kind: Pod\nmetadata:\n  name: p\nl0: &l0 [text]\n{levels}"


def deep_pod(depth):
    return json.dumps(obj("Pod", "p", status="DEEP")).replace('"DEEP"', "[" * depth + "]" * depth)


FIRST_LINE = SAMPLES["watch.jsonl"].splitlines(keepends=True)[0]
REFUSED = {
    "it is empty": lambda: "\n",
    "plain text": lambda: "Dear diary\n",
    "kubectl's table": lambda: "NAME   READY   STATUS\nweb    0/1     Pending\n",
    "kubectl describe": lambda: "Name:         web\nNamespace:    default\n",
    "no recording, audit log": zipped,
    "binary data": lambda: bytes(range(256)),
    "compressed twice": lambda: gzip.compress(gzip.compress(FIRST_LINE.encode())),
    "HTML": lambda: "<!doctype html>",
    "looks like JSON, with no": lambda: '{"name": "package"}',
    "JSON that is not valid, from line 1": lambda: '{"kind": "List", "items": [{"kind": NaN}]}',
    "a kubeconfig": lambda: "apiVersion: v1\nkind: Config\nclusters: []\n",
    "--scheduler-config": lambda: "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n",
    "not like kube-scheduler's": lambda: KLOG_WARNING,
    "cannot be decompressed": lambda: gzip.compress(FIRST_LINE.encode())[:20] + b"\xff" * 400,
    "aliases expand": alias_bomb,
    ":1: an object is nested deeper": lambda: deep_pod(300),
    ":2: an object is nested deeper": lambda: FIRST_LINE + f'{{"object":{deep_pod(100_000)}}}\n',
    ":1: an object is nested": lambda: "kind: Pod\nmetadata: " + "[" * 100_000,
    "larger than 16 MiB": lambda: json.dumps(obj("Pod", "p", status="x" * (17 << 20))),
    ":2: a record is larger than 64 MiB": lambda: FIRST_LINE + "x" * (65 << 20),
    "expands more than": lambda: zstandard.compress(FIRST_LINE.encode()) + zstandard.compress(b"\n" * (1 << 20)) * 2000,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(save, cause):
    path = save(REFUSED[cause]())
    with pytest.raises(UserError, match=cause) as refusal:
        read(path)
    assert str(path) in str(refusal.value)
    path.unlink()


def test_a_deep_object_within_the_limit_is_read(save):
    assert [event.name for event in read(save(deep_pod(150))) if event.name] == ["p"]


def test_an_unknown_file_is_exit_2_and_leaves_no_history(save, tmp_path):
    done = schedaudit("audit", save("NAME   READY\n"), "--store", tmp_path / "store", status=2)
    assert len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.glob("store/**/*.parquet"))
    assert "no such file" in schedaudit("audit", tmp_path / "absent", "--store", tmp_path / "store", status=2).stderr


def test_standard_input_and_a_second_import(tmp_path):
    recording, store = RECORDINGS / CASE / "watch.jsonl.gz", ("--store", tmp_path / "store")
    count = ("sql", "SELECT count(*) AS n FROM events", *store)
    with recording.open("rb") as piped:
        found = schedaudit_json("audit", "-", *store, stdin=piped)
    events = schedaudit_json(*count)
    assert len(found) >= 3
    assert schedaudit_json("audit", recording, *store) == found
    assert schedaudit_json(*count) == events


def test_progress_shows_only_on_a_terminal(tmp_path):
    command = [*COMMAND, "audit", RECORDINGS / CASE / "audit.log.gz", "--store", tmp_path / "store", "-o", "json"]
    screen, terminal = pty.openpty()
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment(TERM="xterm"), timeout=120)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"Reading" in shown
    assert json.loads(done.stdout)
    assert "Reading" not in schedaudit(*command[len(COMMAND) :]).stderr
