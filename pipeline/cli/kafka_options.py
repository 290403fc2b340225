"""The flags of the commands that speak to Kafka.

@with_kafka_flags
def command(kafka: "KafkaSettings", ...)                  # --kafka is required
def command(..., kafka: "KafkaSettings | None" = None)    # --kafka is optional
"""

import functools
import inspect
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings, Login

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help)


def _settings(
    kafka: Annotated[str | None, _text("--kafka", "HOST:PORT", "The Kafka brokers, separated by commas.")] = None,
    kafka_wait: Annotated[str, _text("--kafka-wait", "DURATION", "How long to wait for the broker.")] = "30s",
    topic_prefix: Annotated[str, _text("--topic-prefix", "NAME", "What the topics' names begin with.")] = "schedaudit",
    partitions: Annotated[
        int, Option("--partitions", metavar="N", min=1, max=10_000, help="Partitions of a topic that is created.")
    ] = 6,
    replication: Annotated[
        int | None,
        Option(
            "--replication", metavar="N", min=1, max=100, help="Its replicas. By default 3, or all brokers if fewer."
        ),
    ] = None,
    topic_retention: Annotated[str, _text("--topic-retention", "DURATION", "How long it keeps records.")] = "7d",
    kafka_tls: Annotated[bool, Option("--kafka-tls", help="Use TLS, trusting the system's authorities.")] = False,
    kafka_ca: Annotated[Path | None, _text("--kafka-ca", "FILE", "Use TLS, trusting this authority.")] = None,
    kafka_cert: Annotated[Path | None, _text("--kafka-cert", "FILE", "Use TLS with this client certificate.")] = None,
    kafka_key: Annotated[Path | None, _text("--kafka-key", "FILE", "The client certificate's key.")] = None,
    kafka_sasl: Annotated[str | None, _text("--kafka-sasl", "MECHANISM", f"One of {', '.join(_MECHANISMS)}.")] = None,
    kafka_user: Annotated[str | None, _text("--kafka-user", "NAME", "The SASL user.")] = None,
    kafka_password_file: Annotated[
        Path | None,
        _text("--kafka-password-file", "FILE", "Holds the SASL password. Or set SCHEDAUDIT_KAFKA_PASSWORD."),
    ] = None,
) -> "KafkaSettings | None":
    if not kafka:
        return None
    from pipeline.kafka.client.settings import KafkaSettings, tls_context
    from pipeline.values import duration_seconds

    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", topic_prefix):
        raise UserError(
            f"--topic-prefix takes up to 200 letters, digits, dots, dashes and underscores: {topic_prefix!r}"
        )
    retention = duration_seconds(topic_retention, "--topic-retention")
    if retention < 1:
        raise UserError("--topic-retention must be at least 1s")
    if kafka_key and not kafka_cert:
        raise UserError("--kafka-key needs --kafka-cert")
    key_password = os.environ.get("SCHEDAUDIT_KAFKA_KEY_PASSWORD", "")
    use_tls = kafka_tls or kafka_ca or kafka_cert
    login = _login(kafka_sasl, kafka_user, kafka_password_file)
    if login and login.mechanism == "PLAIN" and not use_tls:
        logging.getLogger(__name__).warning("Without --kafka-tls or --kafka-ca, PLAIN sends the password in the clear")
    return KafkaSettings(
        servers=tuple(_server(text.strip()) for text in kafka.split(",")),
        prefix=topic_prefix,
        partitions=partitions,
        replication=replication,
        retention_seconds=retention,
        wait_seconds=duration_seconds(kafka_wait, "--kafka-wait"),
        tls=tls_context(kafka_ca, kafka_cert, kafka_key, key_password) if use_tls else None,
        login=login,
    )


def _server(text: str) -> tuple[str, int]:
    from pipeline.values import address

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
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeDecodeError:
            raise UserError(f"{password_file} is not UTF-8 text") from None
        password = re.split("[\r\n]", text)[0]
    if not (user and password):
        raise UserError(
            "--kafka-sasl needs --kafka-user, and a password in --kafka-password-file or SCHEDAUDIT_KAFKA_PASSWORD"
        )
    return Login(mechanism.upper(), user, password)


def buffer_bytes(text: str) -> int:
    size = re.fullmatch(r"([1-9][0-9]{0,8}) ?([kKMG])(i?)B?", text)
    if not size:
        raise UserError(f"--buffer takes a size such as 64MB, not {text!r}")
    return int(int(size[1]) * (1024 if size[3] else 1000) ** ("KMG".index(size[2].upper()) + 1))


def with_kafka_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replaces the command's `kafka` parameter by the flags that it is made from."""
    own = dict(inspect.signature(command).parameters)
    required = own.pop("kafka").default is inspect.Parameter.empty
    flags = inspect.signature(_settings).parameters

    @functools.wraps(command)
    def run(**values: Any) -> Any:
        settings = _settings(**{name: values.pop(name) for name in flags})
        if required and settings is None:
            raise UserError("--kafka HOST:PORT is required")
        return command(kafka=settings, **values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own.values(), *flags.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
