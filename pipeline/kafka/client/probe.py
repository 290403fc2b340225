"""What `doctor` says of the broker. It changes nothing."""

import dataclasses

from pipeline.kafka.client.connection import retry_until_available
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.topics import check_events_topic, connected, find_topic
from streams.wording import counted

_WAIT_SECONDS = 5


async def check_broker(settings: KafkaSettings) -> str:
    """A line that describes the broker. Raises UserError if it cannot be used."""

    async def look() -> str:
        async with connected(settings) as client:
            topic = await find_topic(client, settings.events_topic)
            brokers = len(client.cluster.brokers())
        if topic:
            await check_events_topic(settings, topic)
        state = f"has {topic.partitions} partitions" if topic else "will be created on first use"
        return (
            f"{counted(brokers, 'broker')} at {','.join(settings.addresses)} "
            f"over {settings.protocol}; {settings.events_topic} {state}"
        )

    wait_seconds = min(settings.wait_seconds, _WAIT_SECONDS)
    return await retry_until_available(dataclasses.replace(settings, wait_seconds=wait_seconds), look)
