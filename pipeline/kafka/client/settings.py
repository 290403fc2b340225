"""How to reach the broker, and what the topics are called."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.errors import UserError


@dataclass(frozen=True)
class Login:
    mechanism: str
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class KafkaSettings:
    servers: tuple[tuple[str, int], ...]
    prefix: str = "schedaudit"
    partitions: int = 6
    replication: int | None = None  # None is three, or every broker, up or down, where there are fewer
    retention_seconds: float = 7 * 86400
    wait_seconds: float = 30
    tls: ssl.SSLContext | None = None
    login: Login | None = None

    @property
    def events_topic(self) -> str:
        return f"{self.prefix}.events"

    @property
    def findings_topic(self) -> str:
        return f"{self.prefix}.findings"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def addresses(self) -> list[str]:
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.servers]

    @property
    def protocol(self) -> str:
        if self.login:
            return "SASL_SSL" if self.tls else "SASL_PLAINTEXT"
        return "SSL" if self.tls else "PLAINTEXT"

    def connection_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "client_id": "schedaudit",
            "security_protocol": self.protocol,
            "ssl_context": self.tls,
        }
        if self.login:
            options["sasl_mechanism"] = self.login.mechanism
            options["sasl_plain_username"] = self.login.user
            options["sasl_plain_password"] = self.login.password
        return options

    def client_options(self) -> dict[str, Any]:
        return {"bootstrap_servers": self.addresses, "request_timeout_ms": 20_000, **self.connection_options()}


def tls_context(ca: Path | None, certificate: Path | None, key: Path | None, key_password: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise UserError(f"--kafka-ca {ca} is not a readable PEM certificate: {error.strerror}") from None
    if certificate:
        try:
            # A callable, so that OpenSSL never prompts on the terminal.
            context.load_cert_chain(certificate, key, password=lambda: key_password)
        except OSError as error:
            raise UserError(
                f"--kafka-cert {certificate} and its key cannot be loaded: they must be matching PEM files, and an "
                f"encrypted key needs SCHEDAUDIT_KAFKA_KEY_PASSWORD ({error.strerror})"
            ) from None
    return context
