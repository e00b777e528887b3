"""Reads Kafka with confluent-kafka, outside any consumer group, so Takt's own are undisturbed."""

from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from harness.process import PATIENCE_S, wait_until
from harness.servers import Kafka


@dataclass(frozen=True)
class Record:
    partition: int | None
    offset: int | None
    key: bytes | None
    value: bytes | None
    headers: dict[str, str | bytes | None]


def topics(kafka: Kafka) -> list[str]:
    with closing(_consumer(kafka)) as consumer:
        return sorted(consumer.list_topics(timeout=PATIENCE_S).topics)


def read_topic(kafka: Kafka, topic: str) -> list[Record]:
    """All that the topic holds, in order within each partition. Waits for the topic to exist."""
    with closing(_consumer(kafka)) as consumer:
        found = wait_until(
            lambda: consumer.list_topics(topic, PATIENCE_S).topics[topic].partitions,
            f"the topic {topic}",
        )
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in found])
        unfinished: set[int | None] = set(found)
        records = []
        while unfinished:
            message = consumer.poll(PATIENCE_S)
            if message is None:
                raise TimeoutError(f"{topic}: partitions {unfinished} do not answer")
            error, partition = message.error(), message.partition()
            if error is None:
                headers = dict(message.headers() or [])
                records.append(
                    Record(partition, message.offset(), message.key(), message.value(), headers)
                )
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(partition)
            else:
                raise KafkaException(error)
        return records


def _consumer(kafka: Kafka) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": kafka.brokers,
            # The library insists on a name, but the group is never joined.
            "group.id": "test-reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
