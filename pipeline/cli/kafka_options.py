"""The flags of the commands that speak to Kafka."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pipeline.cli.option_groups import OptionGroup
from pipeline.errors import UserError
from pipeline.values import address, decode_text, duration_seconds, size_bytes

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings, Login

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help)


@dataclass(frozen=True)
class KafkaOptions(OptionGroup):
    kafka: Annotated[str | None, _text("--kafka", "HOST:PORT", "The Kafka brokers, separated by commas.")] = None
    kafka_wait: Annotated[str, _text("--kafka-wait", "DURATION", "How long to wait for the broker.")] = "30s"
    topic_prefix: Annotated[str, _text("--topic-prefix", "NAME", "What the topics' names begin with.")] = "schedaudit"
    partitions: Annotated[
        int, Option("--partitions", metavar="N", min=1, max=10_000, help="Partitions of a topic that is created.")
    ] = 6
    replication: Annotated[
        int | None,
        Option(
            "--replication", metavar="N", min=1, max=100, help="Its replicas. By default 3, or all brokers if fewer."
        ),
    ] = None
    topic_retention: Annotated[str, _text("--topic-retention", "DURATION", "How long it keeps records.")] = "7d"
    kafka_tls: Annotated[bool, Option("--kafka-tls", help="Use TLS, trusting the system's authorities.")] = False
    kafka_ca: Annotated[Path | None, _text("--kafka-ca", "FILE", "Use TLS, trusting this authority.")] = None
    kafka_cert: Annotated[Path | None, _text("--kafka-cert", "FILE", "Use TLS with this client certificate.")] = None
    kafka_key: Annotated[Path | None, _text("--kafka-key", "FILE", "The client certificate's key.")] = None
    kafka_sasl: Annotated[str | None, _text("--kafka-sasl", "MECHANISM", f"One of {', '.join(_MECHANISMS)}.")] = None
    kafka_user: Annotated[str | None, _text("--kafka-user", "NAME", "The SASL user.")] = None
    kafka_password_file: Annotated[
        Path | None,
        _text("--kafka-password-file", "FILE", "Holds the SASL password. Or set SCHEDAUDIT_KAFKA_PASSWORD."),
    ] = None
    kafka_allow_cleartext_password: Annotated[
        bool, Option("--kafka-allow-cleartext-password", help="Allow SASL PLAIN without TLS.")
    ] = False

    def settings(self) -> "KafkaSettings":
        if not self.kafka:
            raise UserError("--kafka HOST:PORT is required")
        from pipeline.kafka.client.settings import KafkaSettings, tls_context

        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.topic_prefix):
            raise UserError(
                f"--topic-prefix takes up to 200 letters, digits, dots, dashes and underscores: {self.topic_prefix!r}"
            )
        retention = duration_seconds(self.topic_retention, "--topic-retention")
        if retention < 1:
            raise UserError("--topic-retention must be at least 1s")
        if self.kafka_key and not self.kafka_cert:
            raise UserError("--kafka-key needs --kafka-cert")
        key_password = os.environ.get("SCHEDAUDIT_KAFKA_KEY_PASSWORD", "")
        use_tls = self.kafka_tls or self.kafka_ca or self.kafka_cert
        login = _login(self.kafka_sasl, self.kafka_user, self.kafka_password_file)
        if login and login.mechanism == "PLAIN" and not (use_tls or self.kafka_allow_cleartext_password):
            raise UserError(
                "SASL PLAIN would send the password in the clear: add --kafka-tls or --kafka-ca, or "
                "--kafka-allow-cleartext-password if something else encrypts the connection"
            )
        return KafkaSettings(
            servers=tuple(_server(text.strip()) for text in self.kafka.split(",")),
            prefix=self.topic_prefix,
            partitions=self.partitions,
            replication=self.replication,
            retention_seconds=retention,
            wait_seconds=duration_seconds(self.kafka_wait, "--kafka-wait"),
            tls=tls_context(self.kafka_ca, self.kafka_cert, self.kafka_key, key_password) if use_tls else None,
            login=login,
        )


def _server(text: str) -> tuple[str, int]:
    if "@" in text or "/" in text:  # not echoed, as a URL may hold a password
        raise UserError("--kafka takes HOST:PORT, with no scheme, user or path")
    host, port = address(text, "--kafka")
    if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9A-Fa-f:.]*:[0-9A-Fa-f:.]*", host, re.ASCII):
        raise UserError(f"--kafka takes HOST:PORT, not {text!r}")
    return host, port


def _login(mechanism: str | None, user: str | None, password_file: Path | None) -> "Login | None":
    from pipeline.kafka.client.settings import Login

    if not mechanism:
        if user or password_file:
            raise UserError("--kafka-user and --kafka-password-file need --kafka-sasl")
        return None
    if mechanism.upper() not in _MECHANISMS:
        raise UserError(f"--kafka-sasl takes one of {', '.join(_MECHANISMS)}, not {mechanism!r}")
    password = os.environ.get("SCHEDAUDIT_KAFKA_PASSWORD", "")
    if password_file:
        data = password_file.read_bytes()
        try:
            text = decode_text(data)
        except UnicodeDecodeError:
            raise UserError(f"{password_file} is not UTF-8 text") from None
        password = re.split("[\r\n]", text)[0]
    if not (user and password):
        raise UserError(
            "--kafka-sasl needs --kafka-user, and a password in --kafka-password-file or SCHEDAUDIT_KAFKA_PASSWORD"
        )
    return Login(mechanism.upper(), user, password)


def buffer_bytes(text: str) -> int:
    size = size_bytes(text)
    if not size:
        raise UserError(f"--buffer takes a size such as 64MB, not {text!r}")
    return size
