import time

import pytest

from pipeline.cli.kafka_options import buffer_bytes
from tests.support.command import RECORDINGS, free_port, schedaudit

FILE = RECORDINGS / "miss-blocker-deleted" / "watch.jsonl.gz"
NOWHERE = ["--kafka", f"127.0.0.1:{free_port()}"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["process"], "--kafka HOST:PORT is required"),
        (["process", "--kafka", "no-port"], "--kafka takes HOST:PORT"),
        (["process", "--kafka", "a..b:1"], "--kafka takes HOST:PORT"),
        (["process", "--kafka", "kafka://me:s3cret@127.0.0.1:1"], "no scheme, user or path"),
        (["process", *NOWHERE, "--topic-prefix", "a b"], "--topic-prefix"),
        (["process", *NOWHERE, "--topic-retention", "0"], "at least 1s"),
        (["process", *NOWHERE, "--partitions", "0"], "--partitions"),
        (["process", *NOWHERE, "--kafka-sasl", "GSSAPI"], "takes one of PLAIN"),
        (["process", *NOWHERE, "--kafka-sasl", "plain", "--kafka-user", "me"], "a password"),
        (["process", *NOWHERE, "--kafka-user", "me"], "need --kafka-sasl"),
        (["process", *NOWHERE, "--kafka-ca", FILE], "not a readable PEM"),
        (["process", *NOWHERE, "--kafka-key", FILE], "needs --kafka-cert"),
        (["process", *NOWHERE, "--alert-on-rebuild"], "needs --from-start"),
        (["watch", *NOWHERE], "a watcher needs --cluster"),
        (["publish", FILE, *NOWHERE, "--cluster", "../up"], "a cluster's name"),
    ],
)
def test_bad_flags_give_one_line(arguments, cause, tmp_path):
    (line,) = schedaudit(*arguments, status=2, cwd=tmp_path).stderr.splitlines()
    assert cause in line
    assert "s3cret" not in line


@pytest.mark.parametrize("command", [["process"], ["publish", FILE]], ids=["process", "publish"])
def test_the_wait_for_a_broker_is_bounded(command, tmp_path):
    started = time.monotonic()
    done = schedaudit(*command, *NOWHERE, "--kafka-wait", "1s", status=2, cwd=tmp_path)
    assert 1 < time.monotonic() - started < 30
    assert f"cannot use Kafka at {NOWHERE[1]} after 1 s" in done.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


def test_a_password_is_sent_in_the_clear_only_on_request(tmp_path):
    command = ["process", *NOWHERE, "--kafka-wait", "0", "--kafka-sasl", "plain", "--kafka-user", "me"]
    options = {"env": {"SCHEDAUDIT_KAFKA_PASSWORD": "s3cret"}, "status": 2, "cwd": tmp_path}
    (line,) = schedaudit(*command, **options).stderr.splitlines()
    assert "would send the password in the clear" in line
    assert "cannot use Kafka" in schedaudit(*command, "--kafka-allow-cleartext-password", **options).stderr


def test_sizes():
    assert [buffer_bytes(text) for text in ("64MB", "64Mi", "1 GiB", "5kB")] == [64e6, 64 << 20, 1 << 30, 5000]
    assert buffer_bytes("64M") == 64e6
