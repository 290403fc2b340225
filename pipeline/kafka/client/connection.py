"""Waits for the broker, and says in one line why it cannot be used."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.conn import create_conn

from pipeline.errors import UserError
from pipeline.kafka.client.settings import KafkaSettings

log = logging.getLogger(__name__)
T = TypeVar("T")

# What a broker that is away, starting or electing can cause. TimeoutError is an OSError.
BROKER_ERRORS = (errors.KafkaError, OSError)

_REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidTopicError,
    errors.UnsupportedVersionError,
)

# The libraries log every retry, ten times a second. What matters reaches us as an exception, and is logged once.
for _library in ("aiokafka", "faust", "mode"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)


def _is_not_aiokafkas(record: logging.LogRecord) -> bool:
    """An abandoned request leaves a task behind, whose end asyncio would report with a traceback."""
    failed_request = record.exc_info and isinstance(record.exc_info[1], errors.KafkaError)
    return not failed_request and "/aiokafka/" not in record.getMessage()


logging.getLogger("asyncio").addFilter(_is_not_aiokafkas)


def describe(error: BaseException) -> str:
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)


def raise_if_refused(error: BaseException) -> None:
    """Raises UserError for an error that no retry can fix, such as a missing right."""
    if isinstance(error, _REFUSALS):
        raise UserError(f"Kafka refuses the request: {describe(error)}") from None


async def check_connection(settings: KafkaSettings) -> None:
    """Connects to any one broker. aiokafka's clients do that too, but keep the cause of a failure to themselves."""
    failure: Exception = ConnectionError()
    for (host, port), address in zip(settings.servers, settings.addresses, strict=True):
        try:
            connection = await create_conn(host, port, request_timeout_ms=10_000, **settings.connection_options())
        except ssl.SSLCertVerificationError as error:
            raise UserError(f"the certificate of Kafka at {address} is not trusted: {error.verify_message}") from None
        except (errors.SaslAuthenticationFailed, errors.AuthenticationFailedError) as error:
            raise UserError(f"Kafka at {address} refuses the user or password: {error}") from None
        except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
            raise UserError(f"Kafka at {address} does not offer the mechanism that --kafka-sasl names") from None
        except BROKER_ERRORS as error:
            failure = error
        else:
            connection.close()
            return
    raise failure


async def stop_consumer(consumer: Any) -> None:
    """With the broker away, aiokafka's stop() may wait long, or break off with the cancellation of its own tasks."""
    stopping = asyncio.create_task(consumer.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
    await consumer._client.close()


async def retry_until_available(settings: KafkaSettings, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeats the attempt for up to --kafka-wait, then raises UserError."""
    where = ",".join(settings.addresses)
    deadline = time.monotonic() + settings.wait_seconds
    failure: Exception | None = None
    while True:
        try:
            async with asyncio.timeout(max(deadline - time.monotonic(), 5)):
                await check_connection(settings)
                return await attempt()
        except BROKER_ERRORS as error:
            raise_if_refused(error)
            if failure is None and time.monotonic() < deadline:
                log.info("Waiting up to %g s for Kafka at %s", settings.wait_seconds, where)
            failure = error
        if time.monotonic() >= deadline:
            hint = "is it running?"
            if not isinstance(failure, ConnectionRefusedError):
                hint = f"is it running, does it speak {settings.protocol}, and is the address it advertises in reach?"
            raise UserError(
                f"cannot use Kafka at {where} after {settings.wait_seconds:g} s: {describe(failure)}; {hint}"
            )
        await asyncio.sleep(0.25)
