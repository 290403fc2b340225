"""TLS, mutual TLS and SASL, against a broker that demands them."""

import asyncio
import re

import pytest
import trustme
from aiokafka import AIOKafkaClient
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives import serialization

from tests.support.broker import Broker
from tests.support.command import RECORDINGS, ROOT, schedaudit, schedaudit_json
from tests.support.fleet import need_broker

pytestmark = pytest.mark.broker

FILE = RECORDINGS / "miss-blocker-deleted" / "watch.jsonl.gz"
PASSWORD = "s3cret-4d1f"
_SECURITY = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name, identity in ("broker", "127.0.0.1"), ("client", "client.test"):
        issued = authority.issue_cert(identity)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        lock = serialization.BestAvailableEncryption(PASSWORD.encode())
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            lock if name == "client" else serialization.NoEncryption(),
        )
        (folder / f"{name}.key").write_bytes(pem)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        (folder / f"{name}.pem").write_bytes(pem + issued.cert_chain_pems[0].bytes())
    (folder / "password").write_text(f"{PASSWORD}\r\n")
    return folder


@pytest.fixture(scope="module")
def guarded(files, tmp_path_factory):
    need_broker()
    users = " ".join(f'user_{name}="{PASSWORD}"' for name in ("auditor", "visitor", "watcher", "worker"))
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": f"{_SECURITY}.plain.PlainLoginModule required {users};",
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{_SECURITY}.scram.ScramLoginModule required;",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{_SECURITY}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:auditor;User:client",
        "ssl.principal.mapping.rules": "RULE:^.*$/client/",
    }
    scram = [f"SCRAM-SHA-{bits}=[name=auditor,password={PASSWORD}]" for bits in (256, 512)]
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    with Broker(tmp_path_factory.mktemp("guarded"), listeners=listeners, settings=settings, scram=scram) as broker:
        yield broker


def run(*arguments, **options):
    done = schedaudit(*arguments, **options)
    assert PASSWORD not in done.stdout + done.stderr
    return done


def through(flags, prefix, store, env=None):
    run("publish", FILE, *flags, "--topic-prefix", prefix, env=env)
    run("process", "--until-idle", "--store", store, *flags, "--topic-prefix", prefix, env=env)
    assert not [path for path in store.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
    return [finding["kind"] for finding in schedaudit_json("findings", "--store", store)]


def sasl(guarded, files, mechanism, user="auditor"):
    where = ["--kafka", guarded.listener("SASL"), "--kafka-ca", files / "ca.pem"]
    return [*where, "--kafka-sasl", mechanism, "--kafka-user", user]


def test_scram_over_tls_with_the_password_in_a_file(guarded, files, tmp_path):
    flags = [*sasl(guarded, files, "scram-sha-512"), "--kafka-password-file", files / "password"]
    assert "requeue-miss" in through(flags, "scram", tmp_path)


def test_mutual_tls_with_an_encrypted_key(guarded, files, tmp_path):
    flags = ["--kafka", guarded.listener("MUTUAL"), "--kafka-ca", files / "ca.pem"]
    assert "does it speak SSL" in run("publish", FILE, *flags, "--kafka-wait", "0", status=2).stderr
    flags += ["--kafka-cert", files / "client.crt", "--kafka-key", files / "client.key"]
    assert "SCHEDAUDIT_KAFKA_KEY_PASSWORD" in run("publish", FILE, *flags, status=2).stderr
    assert "requeue-miss" in through(flags, "mutual", tmp_path, {"SCHEDAUDIT_KAFKA_KEY_PASSWORD": PASSWORD})


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_the_password_may_come_from_the_environment_and_a_wrong_one_is_named(guarded, files, mechanism):
    command = ["publish", FILE, *sasl(guarded, files, mechanism)]
    assert "Published" in run(*command, env={"SCHEDAUDIT_KAFKA_PASSWORD": PASSWORD}).stderr
    (line,) = run(*command, env={"SCHEDAUDIT_KAFKA_PASSWORD": PASSWORD + "x"}, status=2).stderr.splitlines()
    assert "refuses the user or password" in line


def test_tls_checks_the_brokers_certificate(guarded, files):
    command = ["publish", FILE, "--kafka", guarded.listener("TLS")]
    assert "Published" in run(*command, "--kafka-ca", files / "ca.pem").stderr
    assert "is not trusted" in run(*command, "--kafka-ca", files / "other-ca.pem", status=2).stderr
    assert "does it speak PLAINTEXT" in run(*command, "--kafka-wait", "0", status=2).stderr


def test_a_user_with_no_rights_is_told_so(guarded, files):
    flags = [*sasl(guarded, files, "PLAIN", "visitor"), "--kafka-password-file", files / "password"]
    (line,) = run("publish", FILE, *flags, status=2).stderr.splitlines()
    assert "TopicAuthorizationFailed" in line


# Kafka's numbers for the words of kafka-acls.sh.
_CODES = {"topic": 2, "group": 3, "literal": 3, "prefixed": 4, "Read": 3, "Write": 4, "Create": 5, "allow": 3}


async def allow(broker, user, operation, resource, name, pattern="literal"):
    client = AIOKafkaClient(bootstrap_servers=broker.address)
    await client.bootstrap()
    try:
        request = CreateAclsRequest(
            _CODES[resource], name, _CODES[pattern], f"User:{user}", "*", _CODES[operation], _CODES["allow"]
        )
        response = await client.send(client.get_random_node(), request)
        assert [code for code, _ in response.creation_responses] == [0]
    finally:
        await client.close()


def test_the_manuals_acls_are_enough(guarded, files, tmp_path):
    command = r"allow (\w+) +--operation (\w+) +--(topic|group) (\S+)(?: +--resource-pattern-type (\w+))?"
    for user, operation, resource, name, pattern in re.findall(command, (ROOT / "docs" / "kafka.md").read_text()):
        name = name.replace("schedaudit.", "limited.")
        asyncio.run(allow(guarded, user, operation, resource, name, pattern or "literal"))
    common = ["--topic-prefix", "limited", "--kafka-password-file", files / "password"]

    publish = ["publish", FILE, *sasl(guarded, files, "PLAIN", "watcher"), *common]
    assert "Created the topic" in run(*publish).stderr
    assert "that needs Read on it" in run(*publish).stderr
    run("process", "--until-idle", "--store", tmp_path, *sasl(guarded, files, "PLAIN", "worker"), *common)
    assert "requeue-miss" in [finding["kind"] for finding in schedaudit_json("findings", "--store", tmp_path)]


def test_a_group_that_the_broker_refuses_ends_the_worker(guarded, tmp_path):
    """Faust alone would wait for partitions for ever."""
    done = run("process", "--kafka", guarded.address, "--store", tmp_path, "--session-timeout", "2s", status=2)
    assert "InvalidSessionTimeout" in done.stderr.splitlines()[-1]
